package platform_test

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/leasegate/leasegate/internal/authn/authntest"
	"github.com/leasegate/leasegate/internal/gatewaytest"
	"github.com/leasegate/leasegate/internal/idptest"
	"github.com/leasegate/leasegate/internal/redistest"
	"github.com/leasegate/leasegate/internal/testenv"
)

const (
	tenant    = "00000000-0000-0000-0000-000000000001"
	blueprint = "00000000-0000-0000-0000-000000000002"

	blueprintSecret = "the-secret-of-the-blueprint"
	modelsKey       = "the-shared-key-of-the-model-api"
	controllerToken = "the-token-of-the-controller-0123456789"
	operatorToken   = "the-token-of-the-operator-0123456789"
)

// world is all that a platform has before it has agents.
type world struct {
	url            string
	replicas       []*gatewaytest.Process
	cluster, users *authntest.Issuer
	entra          *idptest.Server
	// finishStreams lets the model API end the answers that it has begun.
	finishStreams chan struct{}
}

func startWorld(t *testing.T) *world {
	identities := map[string]string{}
	for n := range agent(agents) {
		identities[n.clientID()] = ""
	}
	redis, balancer := redistest.Start(t), gatewaytest.NewBalancer(t)
	w := &world{
		url: balancer.URL, cluster: authntest.NewIssuer(t), users: authntest.NewIssuer(t), finishStreams: make(chan struct{}),
		entra: idptest.Entra(t, idptest.Tenant{ID: tenant, Blueprint: blueprint, Secret: blueprintSecret, Agents: identities}),
	}
	graphURL, modelsURL := serve(t, w.graph), serve(t, w.models)
	for range 2 {
		listen, admin := testenv.FreeAddr(t), testenv.FreeAddr(t)
		local := strings.NewReplacer(
			"127.0.0.1:7700", listen, "127.0.0.1:7701", admin, "127.0.0.1:6379", redis.Addr,
			"https://leasegate.example.com", w.url, "https://login.microsoftonline.com", w.entra.URL,
			"https://oidc.cluster.example.com", w.cluster.URL, "https://users.example.com", w.users.URL,
			"upstream: https://graph.microsoft.com", "upstream: "+graphURL, "https://api.anthropic.com", modelsURL,
		)
		replica := gatewaytest.Prepare(t, local.Replace(read(t, "leasegate.yaml")),
			gatewaytest.WithFile("blueprint.secret", blueprintSecret), gatewaytest.WithFile("models.key", modelsKey),
			gatewaytest.WithFile("controller.token", controllerToken), gatewaytest.WithFile("operator.token", operatorToken),
		).Serve(t)
		replica.URL = "http://" + listen
		w.replicas = append(w.replicas, replica.AwaitReady(t))
		balancer.Add(listen)
	}
	w.leasegate(t, 0, "check")
	return w
}

func serve(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

// graph answers with the Entra identity behind a token, and the user whom it acts for.
func (w *world) graph(reply http.ResponseWriter, r *http.Request) {
	issued, known := w.entra.Lookup(strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "))
	if !known {
		http.Error(reply, "unknown token", http.StatusUnauthorized)
		return
	}
	fmt.Fprint(reply, issued.Client, " for ", cmp.Or(issued.User, "itself"))
}

const firstEvent, lastEvent = "data: hello\n\n", "data: done\n\n"

func (w *world) models(reply http.ResponseWriter, r *http.Request) {
	if r.Header.Get("X-Api-Key") != modelsKey {
		http.Error(reply, "wrong key", http.StatusUnauthorized)
		return
	}
	reply.Header().Set("Content-Type", "text/event-stream")
	_, _ = io.WriteString(reply, firstEvent)
	_ = http.NewResponseController(reply).Flush()
	select {
	case <-w.finishStreams:
		_, _ = io.WriteString(reply, lastEvent)
	case <-r.Context().Done():
	}
}

// leasegate runs the command beside a replica's configuration, where it finds all that it needs.
func (w *world) leasegate(t *testing.T, replica int, args ...string) string {
	t.Helper()
	return output(t, w.replicas[replica].Command(t, args...))
}

// inPod runs the command as an agent, which has a URL and its workload token.
func (w *world) inPod(t *testing.T, n agent, args ...string) string {
	t.Helper()
	command := exec.Command(gatewaytest.Binary(t), args...)
	command.Dir = t.TempDir()
	must(t, os.WriteFile(filepath.Join(command.Dir, "token"), []byte(w.cluster.Token(n.subject())), 0o600))
	return output(t, command, "LEASEGATE_URL="+w.url, "LEASEGATE_TOKEN_FILE=token")
}

func output(t *testing.T, command *exec.Cmd, environment ...string) string {
	t.Helper()
	var stderr strings.Builder
	command.Stderr, command.Env = &stderr, append(environment, "PATH="+os.Getenv("PATH"))
	out, err := command.Output()
	if err != nil {
		t.Fatalf("leasegate %s: %v\n%s%s", command.Args[1], err, out, &stderr)
	}
	return string(out)
}

func read(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	must(t, err)
	return string(content)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

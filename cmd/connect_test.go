package cmd_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"

	"github.com/leasegate/leasegate/cmd"
	"github.com/leasegate/leasegate/crp"
	"github.com/leasegate/leasegate/exchangers/builtin"
	"github.com/leasegate/leasegate/internal/authn/authntest"
	"github.com/leasegate/leasegate/internal/gatewaytest"
)

// consumerRun is a command that a consumer runs, and how it ended.
type consumerRun struct {
	t              *testing.T
	status         int
	stdout, stderr gatewaytest.Buffer
}

func runAsConsumer(t *testing.T, args ...string) *consumerRun {
	run := &consumerRun{t: t}
	run.await(strings.NewReader(""), args)
	return run
}

func (r *consumerRun) await(stdin io.Reader, args []string) {
	r.status = cmd.Run(r.t.Context(), builtin.Kinds(), args, stdin, &r.stdout, &r.stderr)
}

// expect checks the exit status, and that each text is on standard output or, after a failure, standard error.
func (r *consumerRun) expect(status int, texts ...string) *consumerRun {
	r.t.Helper()
	output, ok := r.stdout.String(), r.status == status
	if status != 0 {
		output = r.stderr.String()
	}
	for _, text := range texts {
		ok = ok && strings.Contains(output, text)
	}
	if !ok {
		r.t.Fatalf("want status %d and %q, got %d\n%s%s", status, texts, r.status, r.stdout.String(), r.stderr.String())
	}
	return r
}

func printedAs[T any](r *consumerRun) (value T) {
	r.t.Helper()
	if err := json.Unmarshal([]byte(r.expect(0).stdout.String()), &value); err != nil {
		r.t.Fatal(err)
	}
	return value
}

const crmKey = "the-real-key-of-the-crm"

// startCRM runs a gateway whose service "crm" reaches an upstream that demands
// crmKey, and points the environment at it. More YAML follows that service.
func startCRM(t *testing.T, more string) *gatewaytest.Gateway {
	t.Helper()
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("X-Api-Key") != crmKey {
			w.WriteHeader(http.StatusTeapot)
		}
	}))
	t.Cleanup(upstream.Close)
	t.Setenv("CRM_KEY", crmKey)
	g := gatewaytest.Start(t, `
services:
  - name: crm
    upstream: `+upstream.URL+`
    credential: {type: api_key, secret: "env:CRM_KEY", header: x-api-key, shared: true}
`+more)
	t.Setenv("LEASEGATE_URL", g.URL())
	t.Setenv("LEASEGATE_TOKEN", gatewaytest.Token)
	t.Setenv("LEASEGATE_TOKEN_FILE", "")
	return g
}

func TestConnectFindsTheGateway(t *testing.T) {
	g := startCRM(t, "")
	runAsConsumer(t, "use", "crm").expect(0, g.URL())

	t.Setenv("LEASEGATE_URL", "gateway")
	runAsConsumer(t, "use", "crm").expect(2, "must begin with http")
	runAsConsumer(t, "use", "crm", "--url", g.URL()).expect(0, g.URL())

	t.Setenv("LEASEGATE_URL", "")
	runAsConsumer(t, "use", "crm").expect(1, "leasegate.yaml does not exist", "--url")
	g.WriteConfig(t, "listen: "+g.Addr("main"))
	runAsConsumer(t, "use", "crm", "--config", g.ConfigPath).expect(0, g.URL())
}

func TestConnectFindsTheToken(t *testing.T) {
	g := startCRM(t, "")
	t.Setenv("LEASEGATE_TOKEN", "wrong")
	runAsConsumer(t, "use", "crm", "--config", g.ConfigPath).expect(1, "401", "check LEASEGATE_TOKEN")

	t.Setenv("LEASEGATE_TOKEN", "")
	runAsConsumer(t, "use", "crm").expect(1, "no consumer token")
	g.WriteConfig(t, `consumers: [{name: absent, token: "file:absent"}, {name: test, token: "file:token"}]`)
	runAsConsumer(t, "use", "crm", "--config", g.ConfigPath).expect(0)
	g.WriteFile(t, "absent", "a-second-consumers-token-0123456789")
	runAsConsumer(t, "use", "crm", "--config", g.ConfigPath).expect(1, "no consumer token")

	t.Setenv("LEASEGATE_TOKEN_FILE", filepath.Join(g.Dir, "token"))
	runAsConsumer(t, "use", "crm").expect(0)
}

func TestConnectWithCertificates(t *testing.T) {
	ca := authntest.NewCA(t)
	server, agent := ca.Server(), ca.Client("spiffe://example.org/agent")
	g := startCRM(t, fmt.Sprintf(`
tls: {cert_file: %q, key: %q, client_ca_file: %q}
consumers: [{name: test, token: "file:token"}, {name: mesh, mtls: {subjects: ["spiffe://example.org/*"]}}]
grants: [{consumer: test, services: [crm]}, {consumer: mesh, services: [crm], identities: [self]}]
`, server.CertFile, "file:"+server.KeyFile, ca.File))

	runAsConsumer(t, "use", "crm").expect(1, "unknown authority", "--ca-file")
	runAsConsumer(t, "use", "crm", "--ca-file", server.KeyFile).expect(1, "holds no PEM certificate")
	runAsConsumer(t, "use", "crm", "--ca-file", ca.File).expect(0, "https://")
	runAsConsumer(t, "use", "crm", "--cert-file", agent.CertFile).expect(2, "key-file")

	t.Setenv("LEASEGATE_TOKEN", "")
	runAsConsumer(t, "use", "crm", "--config", g.ConfigPath).expect(0, "https://")
	// Only the certificate's consumer may name itself, so the configuration's token has not stood in.
	handle := printedAs[crp.Handle](runAsConsumer(t, "use", "crm", "--json", "--identity", "self", "--config", g.ConfigPath,
		"--ca-file", ca.File, "--cert-file", agent.CertFile, "--key-file", agent.KeyFile))
	if handle.Lease.ID == "" {
		t.Error("no lease")
	}
}

func TestHintsNameWhatIsAtFault(t *testing.T) {
	g := startCRM(t, "")
	runAsConsumer(t, "use", "crm", "--url", g.URL()+"/mcp").expect(1, "404", "without /mcp")

	g.WriteFile(t, "stale", "a-token-that-is-no-longer-good")
	t.Setenv("LEASEGATE_TOKEN", "")
	t.Setenv("LEASEGATE_TOKEN_FILE", filepath.Join(g.Dir, "stale"))
	runAsConsumer(t, "use", "crm").expect(1, "401", "check LEASEGATE_TOKEN_FILE")
}

package sdktest

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"
)

const (
	root          = "../.."
	consumerToken = "token-of-the-test-consumer-0123456789"
	// apiKey is what upstreams demand, and only the gateway has. It is in the file "key".
	apiKey = "sk-real/key+7Hq2Zx9Lm4Vb"
	// placeholder is what clients are given instead.
	placeholder = "placeholder"
)

var maskedKey = strings.Repeat("*", len(apiKey))

// binary builds the command as a tool of the product's module, which keeps it in the build cache.
var binary = sync.OnceValues(func() (path string, _ error) {
	for _, args := range [][]string{{"tool", "leasegate", "version"}, {"tool", "-n", "leasegate"}} {
		command := exec.Command("go", args...)
		command.Dir = root
		out, err := command.CombinedOutput()
		if err != nil {
			return "", fmt.Errorf("building leasegate: %w\n%s", err, out)
		}
		path = strings.TrimSpace(string(out))
	}
	return path, nil
})

// gateway is a running "leasegate serve".
type gateway struct{ url, logPath string }

var serving = regexp.MustCompile(`"msg":"serving","url":"([^"]+)"`)

// serve runs a configuration until the test ends, with files beside it.
func serve(t *testing.T, config string, files map[string]string) *gateway {
	t.Helper()
	dir := t.TempDir()
	for name, content := range files {
		writeFile(t, filepath.Join(dir, name), content)
	}
	writeFile(t, filepath.Join(dir, "leasegate.yaml"), config+"\nlisten: 127.0.0.1:0\n")
	path, err := binary()
	must(t, err)
	g := &gateway{logPath: filepath.Join(dir, "log")}
	log, err := os.Create(g.logPath)
	must(t, err)
	defer log.Close()

	command := exec.Command(path, "serve")
	command.Dir, command.Stdout, command.Stderr = dir, log, log
	command.Env = []string{"PLATFORM_TOKEN=" + consumerToken}
	must(t, command.Start())
	t.Cleanup(func() {
		_ = command.Process.Kill()
		_ = command.Wait()
		if strings.Contains(g.log(t), apiKey) {
			t.Error("the key is in the gateway's log")
		}
	})
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		if match := serving.FindStringSubmatch(g.log(t)); match != nil {
			g.url = match[1]
			return g
		}
	}
	t.Fatalf("the gateway did not start:\n%s", g.log(t))
	return nil
}

// serveOne runs a gateway whose one service, "api", has a credential with these members in flow YAML.
func serveOne(t *testing.T, upstream, credential string) *gateway {
	t.Helper()
	return serve(t, fmt.Sprintf(`
consumers: [{name: platform, token: "env:PLATFORM_TOKEN"}]
grants: [{consumer: platform, services: [api]}]
services: [{name: api, upstream: %q, credential: {secret: "file:key", %s}}]`, upstream, credential), map[string]string{"key": apiKey})
}

func (g *gateway) log(t *testing.T) string {
	content, err := os.ReadFile(g.logPath)
	must(t, err)
	return string(content)
}

type handle struct {
	Lease        struct{ ID string }
	ProxyBaseURL string
}

// use takes a lease, with crp/use's params in JSON.
func (g *gateway) use(t *testing.T, params string) handle {
	t.Helper()
	req, err := http.NewRequestWithContext(t.Context(), http.MethodPost, g.url+"/mcp",
		strings.NewReader(`{"jsonrpc": "2.0", "id": 1, "method": "crp/use", "params": `+params+`}`))
	must(t, err)
	req.Header = http.Header{"Authorization": {"Bearer " + consumerToken}, "Content-Type": {"application/json"}}
	reply, err := http.DefaultClient.Do(req)
	must(t, err)
	defer reply.Body.Close()
	var answer struct {
		Result handle
		Error  json.RawMessage
	}
	must(t, json.NewDecoder(reply.Body).Decode(&answer))
	if answer.Result.ProxyBaseURL == "" {
		t.Fatalf("no lease: %s %s", reply.Status, answer.Error)
	}
	return answer.Result
}

// useRoutes takes a lease on "api" that is limited to some routes.
func (g *gateway) useRoutes(t *testing.T, routes ...string) handle {
	t.Helper()
	list, err := json.Marshal(routes)
	must(t, err)
	return g.use(t, `{"service": "api", "limits": {"routes": `+string(list)+`}}`)
}

// upstream starts a server that demands one header, and fails the test if it sees what is the client's alone.
func upstream(t *testing.T, header, value string, handler http.Handler) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if head := fmt.Sprint(r.RequestURI, r.Header); strings.Contains(head, placeholder) || strings.Contains(head, "lease-") {
			t.Errorf("the upstream saw %s", head)
		}
		if r.Header.Get(header) != value {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		handler.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	return server.URL
}

func replyJSON(w http.ResponseWriter, status int, format string, args ...any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	fmt.Fprintf(w, format, args...)
}

// program returns a program's path. Without it the test is skipped, except in CI.
func program(t *testing.T, name string) string {
	path, err := exec.LookPath(name)
	if err != nil && os.Getenv("CI") == "" {
		t.Skipf("%s is not installed", name)
	}
	must(t, err)
	return path
}

func writeFile(t *testing.T, path, content string) {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(path), 0o700))
	must(t, os.WriteFile(path, []byte(content), 0o600))
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func same[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %.300s, want %.300s", what, fmt.Sprint(got), fmt.Sprint(want))
	}
}

func mentions(t *testing.T, what, got, want string) {
	t.Helper()
	if !strings.Contains(got, want) {
		t.Errorf("%s: %q is not in %.600s", what, want, got)
	}
}

// Package gatewaytest runs real gateways for tests, on loopback.
package gatewaytest

import (
	"bytes"
	"context"
	"io"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/leasegate/leasegate/crp"
	"github.com/leasegate/leasegate/exchangers"
	"github.com/leasegate/leasegate/exchangers/builtin"
	"github.com/leasegate/leasegate/internal/audit"
	"github.com/leasegate/leasegate/internal/config"
	"github.com/leasegate/leasegate/internal/gateway"
	"github.com/leasegate/leasegate/internal/testenv"
	"github.com/leasegate/leasegate/lease"
)

// What every test gateway is given, in the files token and master.key beside its configuration.
const (
	Token     = "token-of-the-test-consumer-0123456789"
	MasterKey = "dGVzdC1tYXN0ZXIta2V5LW9mLXRoaXJ0eS10d28tYnk="
)

// defaults are added to a configuration that lacks their top-level key.
var defaults = [][2]string{
	{"listen", "127.0.0.1:0"},
	{"master_key", "file:master.key"},
	{"drain_delay", "0s"},
	{"drain_timeout", "2s"},
	{"consumers", `[{name: test, token: "file:token"}]`},
	{"grants", `[{consumer: test, services: ["*"], identities: ["*"]}]`},
}

// Setup is a folder with a configuration, from which a gateway can run.
type Setup struct {
	Dir        string
	ConfigPath string

	files map[string]string
	extra string
	kinds exchangers.Kinds
	wrap  func(lease.Store) lease.Store
}

// An Option changes a [Setup].
type Option func(*Setup)

// WithFile puts a file beside the configuration, for "file:NAME".
func WithFile(name, content string) Option { return func(s *Setup) { s.files[name] = content } }

// WithRedis uses the Redis at a URL. Gateways that share one are a fleet.
func WithRedis(url string) Option {
	return func(s *Setup) { s.extra += "redis: {url: \"" + url + "\"}\n" }
}

// WithKind adds a credential type.
func WithKind(name string, kind func() exchangers.Exchanger) Option {
	return func(s *Setup) { s.kinds[name] = kind }
}

// WithStore stands between the broker and its store.
func WithStore(wrap func(lease.Store) lease.Store) Option { return func(s *Setup) { s.wrap = wrap } }

// Prepare writes a configuration, in block-style YAML, to a new folder. Unless it
// says otherwise it listens on a free port, and the consumer "test" may use
// every service under any identity.
func Prepare(t testing.TB, yaml string, options ...Option) *Setup {
	t.Helper()
	s := &Setup{Dir: t.TempDir(), kinds: builtin.Kinds(), files: map[string]string{"token": Token, "master.key": MasterKey}}
	s.ConfigPath = filepath.Join(s.Dir, "leasegate.yaml")
	for _, option := range options {
		option(s)
	}
	for name, content := range s.files {
		s.WriteFile(t, name, content)
	}
	s.WriteConfig(t, yaml)
	return s
}

// WriteFile replaces a file beside the configuration, atomically.
func (s *Setup) WriteFile(t testing.TB, name, content string) {
	t.Helper()
	path := filepath.Join(s.Dir, name)
	must(t, os.MkdirAll(filepath.Dir(path), 0o700))
	must(t, os.WriteFile(path+".new", []byte(content), 0o600))
	must(t, os.Rename(path+".new", path))
}

// WriteConfig replaces the configuration file, with the same defaults.
func (s *Setup) WriteConfig(t testing.TB, yaml string) {
	t.Helper()
	yaml = strings.TrimRight(yaml, "\n\t ") + "\n" + s.extra
	for _, d := range defaults {
		if !strings.Contains("\n"+yaml, "\n"+d[0]+":") {
			yaml += d[0] + ": " + d[1] + "\n"
		}
	}
	s.WriteFile(t, "leasegate.yaml", yaml)
}

// Audit returns the records that have reached the log. Outcomes get there a moment after their reply.
func (s *Setup) Audit(t testing.TB) (records []audit.Record) {
	t.Helper()
	for record, err := range audit.Read([]string{filepath.Join(s.Dir, "data", "audit")}, audit.Filter{}) {
		must(t, err)
		records = append(records, record)
	}
	return records
}

func (s *Setup) load() (*config.Config, error) { return config.Load(s.ConfigPath, s.kinds) }

// Gateway is a gateway in the test's own process.
type Gateway struct {
	*gateway.Gateway
	*Setup
	log Buffer
}

// Start runs a gateway until the test ends, and waits until it is ready. See [Prepare].
func Start(t testing.TB, yaml string, options ...Option) *Gateway {
	t.Helper()
	g := Prepare(t, yaml, options...).Start(t)
	g.AwaitReady(t)
	return g
}

// Start runs a gateway from the folder until the test ends, ready or not.
func (s *Setup) Start(t testing.TB) *Gateway {
	t.Helper()
	g := &Gateway{Setup: s}
	logger := slog.New(slog.NewTextHandler(&g.log, &slog.HandlerOptions{Level: slog.LevelDebug}))
	cfg, err := s.load()
	must(t, err)
	g.Gateway, err = gateway.Start(cfg, gateway.Options{Logger: logger, Stdout: &g.log, WrapStore: s.wrap})
	must(t, err)
	t.Cleanup(func() {
		if g.Stop(t); t.Failed() {
			t.Logf("the gateway's log:\n%.8000s", g.Log())
		}
	})
	return g
}

// AwaitReady waits until the gateway is ready.
func (g *Gateway) AwaitReady(t testing.TB) {
	t.Helper()
	testenv.Eventually(t, "the gateway is ready", func() bool { return g.Ready(context.Background()) == nil })
}

// Stop shuts the gateway down, without waiting for calls in flight. Its [Setup] can start another.
func (g *Gateway) Stop(t testing.TB) {
	t.Helper()
	ended, cancel := context.WithCancel(context.Background())
	cancel()
	must(t, g.Shutdown(ended))
}

// Reconfigure reloads the gateway with another configuration.
func (g *Gateway) Reconfigure(t testing.TB, yaml string) {
	t.Helper()
	g.WriteConfig(t, yaml)
	must(t, g.Reload(g.load))
}

// Log returns what the gateway has logged.
func (g *Gateway) Log() string { return g.log.String() }

// Client returns a client that calls as the consumer "test".
func (g *Gateway) Client() *crp.Client { return g.ClientWith(Token) }

// ClientWith returns a client that calls with a bearer.
func (g *Gateway) ClientWith(bearer string) *crp.Client {
	return &crp.Client{URL: "http://" + g.Addr("main"), Token: crp.StaticToken(bearer)}
}

// Use returns a lease of the consumer "test".
func (g *Gateway) Use(t testing.TB, params crp.UseParams) crp.Handle {
	t.Helper()
	handle, err := g.Client().Use(t.Context(), params)
	must(t, err)
	return handle
}

// Get returns the status and body of a GET.
func Get(t testing.TB, url string) (status int, body string) {
	t.Helper()
	reply, err := http.Get(url)
	must(t, err)
	defer reply.Body.Close()
	content, err := io.ReadAll(reply.Body)
	must(t, err)
	return reply.StatusCode, string(content)
}

// Buffer collects output that is read while it is being written.
type Buffer struct {
	mu      sync.Mutex
	written bytes.Buffer
}

func (b *Buffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.written.Write(p)
}

func (b *Buffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.written.String()
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

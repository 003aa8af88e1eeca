package gatewaytest

import (
	"crypto/rand"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/leasegate/leasegate/lease"
)

// The root secrets that a [World] accepts.
const (
	ClientSecret = "canary/client+secret=4f1c9a7e"
	APIKey       = "canary-api-key-b27d03e6a9"
)

// World is a token endpoint and an upstream that knows its tokens.
//
// The endpoint, at /token, takes any client with [ClientSecret] in the form. The
// upstream, under /api, answers "CLIENT SERIAL" for a live token, "shared" for
// [APIKey] and 401 otherwise. Paths ending in /stream stay open, and those ending
// in /echo return the credential.
type World struct {
	URL string
	// Clock moves the gateways that were started with [World.Options], and the world with them.
	Clock Clock

	mu       sync.Mutex
	lifetime time.Duration
	onMint   func(http.ResponseWriter, *http.Request) bool
	tokens   map[string]issued
	asks     map[string]int
	requests int
	stale    int
}

type issued struct {
	client   string
	serial   int
	expires  time.Time
	disowned bool
}

// NewWorld starts a world whose tokens last an hour.
func NewWorld(t testing.TB) *World {
	w := &World{lifetime: time.Hour, tokens: map[string]issued{}, asks: map[string]int{}}
	routes := http.NewServeMux()
	routes.HandleFunc("POST /token", w.mint)
	routes.HandleFunc("/api/", w.serve)
	server := httptest.NewServer(routes)
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	w.URL = server.URL
	return w
}

// Services is a block of configuration with two services: "crm", which has the
// scopes read and write and a client for each identity, and "models", which has a shared key.
func (w *World) Services() string {
	return strings.ReplaceAll(`
services:
  - name: crm
    upstream: WORLD/api
    scopes:
      read: {routes: ["GET /**"], request: [crm.read]}
      write: {routes: ["POST /**"], request: [crm.write]}
    credential: {type: client_credentials, token_url: WORLD/token, auth_style: body, client_id: "${identity}", client_secret: "file:client.secret"}
  - name: models
    upstream: WORLD/api
    credential: {type: api_key, secret: "file:api.key", shared: true}
`, "WORLD", w.URL)
}

// Options gives a gateway the world's secrets, as client.secret and api.key, and its clock.
func (w *World) Options(more ...Option) []Option {
	return append([]Option{
		WithFile("client.secret", ClientSecret+"\n"), WithFile("api.key", APIKey+"\n"),
		WithStore(func(s lease.Store) lease.Store { return shiftedStore{s, &w.Clock} }),
	}, more...)
}

// SetLifetime sets how long new tokens last.
func (w *World) SetLifetime(d time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.lifetime = d
}

// OnMint runs before each mint, and returns true if it has answered instead. Nil removes it.
func (w *World) OnMint(hook func(http.ResponseWriter, *http.Request) bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.onMint = hook
}

// Disown makes the upstream reject all tokens minted so far.
func (w *World) Disown() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for value, token := range w.tokens {
		token.disowned = true
		w.tokens[value] = token
	}
}

// Asks returns how often the token endpoint was called for a client.
func (w *World) Asks(client string) int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.asks[client]
}

// Tokens returns every token minted.
func (w *World) Tokens() []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Collect(maps.Keys(w.tokens))
}

// Requests returns how many requests reached the upstream, and how many of them with an expired token.
func (w *World) Requests() (all, expired int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.requests, w.stale
}

func (w *World) mint(reply http.ResponseWriter, r *http.Request) {
	client := r.PostFormValue("client_id")
	w.mu.Lock()
	w.asks[client]++
	hook := w.onMint
	w.mu.Unlock()
	if hook != nil && hook(reply, r) {
		return
	}
	reply.Header().Set("Content-Type", "application/json")
	if r.PostFormValue("client_secret") != ClientSecret {
		reply.WriteHeader(http.StatusUnauthorized)
		_, _ = io.WriteString(reply, `{"error":"invalid_client"}`)
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	value := "canary-token-" + rand.Text()
	w.tokens[value] = issued{client: client, serial: len(w.tokens) + 1, expires: w.Clock.Now().Add(w.lifetime)}
	fmt.Fprintf(reply, `{"access_token":%q,"token_type":"Bearer","issued_token_type":"urn:ietf:params:oauth:token-type:access_token","expires_in":%d}`,
		value, int(w.lifetime.Seconds()))
}

func (w *World) serve(reply http.ResponseWriter, r *http.Request) {
	bearer := strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
	w.mu.Lock()
	token, known := w.tokens[bearer]
	expired := known && w.Clock.Now().After(token.expires)
	if w.requests++; expired {
		w.stale++
	}
	w.mu.Unlock()

	switch {
	case bearer != APIKey && (!known || expired || token.disowned):
		http.Error(reply, "rejected", http.StatusUnauthorized)
	case strings.HasSuffix(r.URL.Path, "/echo"):
		_, _ = io.WriteString(reply, bearer)
	case strings.HasSuffix(r.URL.Path, "/stream"):
		reply.Header().Set("Content-Type", "text/event-stream")
		_, _ = io.WriteString(reply, "data: open\n\n")
		_ = http.NewResponseController(reply).Flush()
		<-r.Context().Done()
	case known:
		fmt.Fprint(reply, token.client, " ", token.serial)
	default:
		_, _ = io.WriteString(reply, "shared")
	}
}

// Clock is the real time, plus however far it has been advanced.
type Clock struct{ ahead atomic.Int64 }

// Advance jumps forward. Timers and a store's own expiry do not notice.
func (c *Clock) Advance(d time.Duration) { c.ahead.Add(int64(d)) }

// Now returns the clock's time.
func (c *Clock) Now() time.Time { return time.Now().Add(time.Duration(c.ahead.Load())) }

type shiftedStore struct {
	lease.Store
	clock *Clock
}

func (s shiftedStore) Now() time.Time { return s.Store.Now().Add(time.Duration(s.clock.ahead.Load())) }

package conformance

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"path"
	"strings"
	"sync"
	"time"
)

// The services that a provider is set up with.
const (
	staticService     = "crp-conformance-static"
	brokeredService   = "crp-conformance-brokered"
	deniedService     = "crp-conformance-denied"
	approvalService   = "crp-conformance-approval"
	quarantineService = "crp-conformance-quarantine"
	unknownService    = "crp-conformance-unknown" // never set up
)

// The token endpoint treats an identity by how its name begins.
const (
	identityPrefix  = "crp-conformance-"
	briefIdentity   = identityPrefix + "brief-"
	refusedIdentity = identityPrefix + "refused-"
)

const briefTokenLife = 2 * time.Second

// newIdentity is fresh each time, so that no earlier run's token or quarantine applies to it.
func newIdentity(prefix string) string { return prefix + unique() }

func unique() string { return strings.ToLower(rand.Text()) }

// fixture is the suite's upstream and token endpoint.
type fixture struct {
	server *http.Server

	mu     sync.Mutex
	visits map[string]string   // the headers of each request, by the last segment of its path
	minted map[string][]string // by identity
}

func startFixture(listen func() (net.Listener, error)) (*fixture, error) {
	listener, err := listen()
	if err != nil {
		return nil, fmt.Errorf("starting the suite's upstream: %w", err)
	}
	f := &fixture{visits: map[string]string{}, minted: map[string][]string{}}
	mux := http.NewServeMux()
	mux.HandleFunc("POST /token", f.mint)
	mux.HandleFunc("GET /api/", f.serve)
	f.server = &http.Server{Handler: mux, ReadHeaderTimeout: callTimeout}
	go func() { _ = f.server.Serve(listener) }() // ends with Close
	return f, nil
}

// serve answers with the name that was asked for, and under /echo with the credential too.
func (f *fixture) serve(w http.ResponseWriter, r *http.Request) {
	name := path.Base(r.URL.Path)
	f.mu.Lock()
	f.visits[name] = fmt.Sprint(r.Header)
	f.mu.Unlock()
	w.Header().Set("Content-Type", "text/plain")
	fmt.Fprintln(w, answerTo(name))
	if strings.HasPrefix(r.URL.Path, "/api/echo/") {
		fmt.Fprintln(w, r.Header.Get("Authorization"))
	}
}

func answerTo(name string) string { return "the upstream saw " + name }

// mint is the client credentials grant of RFC 6749, with the client's secret in a header or in the form.
func (f *fixture) mint(w http.ResponseWriter, r *http.Request) {
	identity, secret, basic := r.BasicAuth()
	if !basic {
		identity, secret = r.PostFormValue("client_id"), r.PostFormValue("client_secret")
	}
	decoded, _ := url.QueryUnescape(secret) // what is malformed is no match
	w.Header().Set("Content-Type", "application/json")
	if r.PostFormValue("grant_type") != "client_credentials" || secret != CanaryClientSecret && decoded != CanaryClientSecret ||
		!strings.HasPrefix(identity, identityPrefix) || strings.HasPrefix(identity, refusedIdentity) {
		w.WriteHeader(http.StatusUnauthorized)
		// Some real endpoints quote the secret too.
		_ = json.NewEncoder(w).Encode(object{"error": "invalid_client", "error_description": "no client has the secret " + secret})
		return
	}
	token, life := mintedPrefix+unique(), time.Hour
	if strings.HasPrefix(identity, briefIdentity) {
		life = briefTokenLife
	}
	f.mu.Lock()
	f.minted[identity] = append(f.minted[identity], token)
	f.mu.Unlock()
	_ = json.NewEncoder(w).Encode(object{"access_token": token, "token_type": "Bearer", "expires_in": life.Seconds()})
}

func (f *fixture) visit(name string) (headers string, arrived bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	headers, arrived = f.visits[name]
	return headers, arrived
}

func (f *fixture) tokens(identity string) []string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.minted[identity]
}

package credattest

import (
	"crypto/x509"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
)

// Host is an HTTPS server on loopback for DID documents and status lists. An owner
// reaches it with AllowPrivateAddresses and RootCAs.
type Host struct {
	*httptest.Server
	handlers sync.Map // path to http.HandlerFunc
	requests atomic.Int64
}

// NewHost starts a host, which stops with the test.
func NewHost(t testing.TB) *Host {
	h := &Host{}
	h.Server = httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h.requests.Add(1)
		handler, _ := h.handlers.LoadOrStore(r.URL.Path, http.HandlerFunc(http.NotFound))
		handler.(http.HandlerFunc)(w, r)
	}))
	t.Cleanup(h.Close)
	return h
}

// RootCAs trusts the host.
func (h *Host) RootCAs() *x509.CertPool {
	pool := x509.NewCertPool()
	pool.AddCert(h.Certificate())
	return pool
}

// Requests returns how many requests the host has had.
func (h *Host) Requests() int { return int(h.requests.Load()) }

// Handle sets what answers at a path.
func (h *Host) Handle(path string, handler http.HandlerFunc) { h.handlers.Store(path, handler) }

// Serve sets the text at a path.
func (h *Host) Serve(path, text string) {
	h.Handle(path, func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, text) })
}

// Publish gives an identity a did:web on the host, with its document at /NAME/did.json.
func (h *Host) Publish(name string, id *Identity) *Identity {
	id.DID = "did:web:" + strings.ReplaceAll(h.Listener.Addr().String(), ":", "%3A") + ":" + name
	h.Serve("/"+name+"/did.json", string(must(json.Marshal(id.Document()))))
	return id
}

// PublishStatus serves an owner's status list with some entries revoked, and returns its URL.
func (h *Host) PublishStatus(owner *Identity, revoked ...int) string {
	const path = "/status"
	h.Serve(path, owner.StatusList(List{URL: h.URL + path, Revoked: revoked}))
	return h.URL + path
}

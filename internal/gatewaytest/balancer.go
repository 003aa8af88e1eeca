package gatewaytest

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"sync"
	"testing"
)

// Balancer stands in front of replicas, and gives each request to the next in turn.
type Balancer struct {
	// URL is what the replicas take as their public_url.
	URL string

	mu       sync.Mutex
	replicas []string
	turn     int
}

// NewBalancer starts a balancer that has no replicas yet.
func NewBalancer(t testing.TB) *Balancer {
	b := new(Balancer)
	server := httptest.NewServer(&httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) { Direct(r, &url.URL{Scheme: "http", Host: b.next()}) },
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			http.Error(w, err.Error(), http.StatusBadGateway)
		},
	})
	t.Cleanup(server.Close)
	b.URL = server.URL
	return b
}

// Direct sends a balancer's request to a replica, with its body in memory. The server
// closes a streamed body when the reply begins, and a transport that has yet to see
// the body's end then drops the connection in the middle of that reply.
func Direct(r *httputil.ProxyRequest, replica *url.URL) {
	if r.SetURL(replica); r.Out.Body != nil {
		body, _ := io.ReadAll(r.Out.Body) // the transport refuses one that is short
		r.Out.Body = io.NopCloser(bytes.NewReader(body))
	}
}

// Add puts the replica at HOST:PORT into the rotation.
func (b *Balancer) Add(addr string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.replicas = append(b.replicas, addr)
}

func (b *Balancer) next() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.turn++
	return b.replicas[b.turn%len(b.replicas)]
}

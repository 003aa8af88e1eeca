package gatewaytest

import (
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
		Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(&url.URL{Scheme: "http", Host: b.next()}) },
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			http.Error(w, err.Error(), http.StatusBadGateway)
		},
	})
	t.Cleanup(server.Close)
	b.URL = server.URL
	return b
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

package fleettest

import (
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"sync/atomic"
	"testing"
	"time"

	"github.com/leasegate/leasegate/internal/gatewaytest"
)

// balancer sends requests in turn to the replicas whose last /readyz passed. It
// tries each request once, so it hides no failure.
type balancer struct {
	replica
	backends [3]backend
	turn     atomic.Uint64
}

type backend struct {
	url   atomic.Pointer[url.URL]
	ready atomic.Bool
}

func startBalancer(t *testing.T, replicas []replica) *balancer {
	b := &balancer{}
	for i, r := range replicas {
		b.point(i, r)
		repeat(t, 50*time.Millisecond, func() {
			backend := &b.backends[i]
			backend.ready.Store(replica(backend.url.Load().String()).readiness().status == http.StatusOK)
		})
	}
	server := httptest.NewServer(&httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) { gatewaytest.Direct(r, b.next()) },
		// On a kept connection, Go would repeat a GET that a closing replica dropped.
		Transport: &http.Transport{DisableKeepAlives: true},
	})
	t.Cleanup(server.Close)
	b.replica = replica(server.URL)
	return b
}

func (b *balancer) point(i int, r replica) {
	b.backends[i].url.Store(&url.URL{Scheme: "http", Host: string(r[len("http://"):])})
}

// next waits while no replica is ready.
func (b *balancer) next() *url.URL {
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(time.Millisecond) {
		if backend := &b.backends[b.turn.Add(1)%uint64(len(b.backends))]; backend.ready.Load() || time.Now().After(deadline) {
			return backend.url.Load()
		}
	}
}

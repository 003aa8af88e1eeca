package gateway

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/gorilla/mux"

	"github.com/leasegate/leasegate/broker"
)

const (
	readyPatience = time.Second
	// closingShare is the part of drain_timeout that is kept for closing up.
	closingShare = 10
	drainPoll    = 10 * time.Millisecond
)

var errDraining = errors.New("the replica is shutting down")

// Ready says why the replica should get no traffic, or nil.
func (g *Gateway) Ready(ctx context.Context) error {
	if g.draining.Load() {
		return errDraining
	}
	ctx, cancel := context.WithTimeout(ctx, readyPatience)
	defer cancel()
	return g.broker.Ready(ctx)
}

func (g *Gateway) mountHealth(router *mux.Router) {
	router.Path("/healthz").HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	router.Path("/readyz").HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch err := g.Ready(r.Context()); {
		case err == nil:
			fmt.Fprintln(w, "ready")
		case errors.Is(err, errDraining), errors.Is(err, broker.ErrWrongKey), errors.Is(err, broker.ErrLaterLayout):
			http.Error(w, "not ready: "+err.Error(), http.StatusServiceUnavailable)
		default: // anyone may ask, so addresses and paths stay in the log
			http.Error(w, "not ready: "+broker.Refuse(err).Detail, http.StatusServiceUnavailable)
		}
	})
}

// Shutdown drains the replica within drain_timeout, or until ctx ends. Readiness
// fails at once, new calls are served for drain_delay, and then the rest finish.
func (g *Gateway) Shutdown(ctx context.Context) error {
	cfg := g.broker.Config()
	g.draining.Store(true)
	ctx, cancel := context.WithTimeout(ctx, cfg.DrainTimeout-min(cfg.DrainTimeout/closingShare, time.Second))
	defer cancel()

	select {
	case <-ctx.Done():
	case <-time.After(min(cfg.DrainDelay, cfg.DrainTimeout/2)):
	}
	var servers sync.WaitGroup
	for _, l := range g.listeners {
		servers.Go(func() { _ = l.server.Shutdown(ctx) }) // running out of time is handled below
	}
	servers.Wait()
	g.awaitCalls(ctx) // servers do not wait for the connections that they have handed over

	g.broker.AbortAll()
	for _, l := range g.listeners {
		_ = l.server.Close()
	}
	ctx, cancel = context.WithTimeout(context.Background(), cfg.DrainTimeout/closingShare/2)
	defer cancel()
	g.awaitCalls(ctx) // so that their outcomes are audited
	return g.close()
}

func (g *Gateway) awaitCalls(ctx context.Context) {
	for g.broker.InFlight() > 0 && ctx.Err() == nil {
		time.Sleep(drainPoll)
	}
}

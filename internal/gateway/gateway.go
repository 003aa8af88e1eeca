// Package gateway puts a replica together from its configuration, and takes it
// apart again: the store, the audit log, the broker and the listeners.
package gateway

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"os"
	"slices"
	"sync/atomic"

	"github.com/gorilla/mux"

	"github.com/leasegate/leasegate/broker"
	"github.com/leasegate/leasegate/internal/admin"
	"github.com/leasegate/leasegate/internal/audit"
	"github.com/leasegate/leasegate/internal/config"
	"github.com/leasegate/leasegate/internal/endpoint"
	"github.com/leasegate/leasegate/internal/login"
	"github.com/leasegate/leasegate/internal/telemetry"
	"github.com/leasegate/leasegate/internal/webhook"
	"github.com/leasegate/leasegate/lease"
	"github.com/leasegate/leasegate/proxy"
)

// Options is what a gateway takes from its surroundings.
type Options struct {
	Logger *slog.Logger
	// Stdout takes the audit records, if the configuration sends them there.
	Stdout io.Writer
	// WrapStore, if set, lets a test stand between the broker and its store.
	WrapStore func(lease.Store) lease.Store
}

// Gateway is a running replica.
type Gateway struct {
	log      *slog.Logger
	audit    *audit.Log
	broker   *broker.Broker
	logins   *login.Logins
	endpoint *endpoint.Endpoint
	proxy    *proxy.Handler
	forward  *proxy.Forward // nil without a forward proxy
	metrics  *telemetry.Metrics
	admin    *admin.API // nil without an admin listener

	listeners []*listener
	// closers undo the start, last first.
	closers  []func() error
	draining atomic.Bool
	failed   chan error
}

// Start opens everything and begins to serve. A Redis that is down does not fail
// it: the replica is not ready until Redis is back.
func Start(cfg *config.Config, o Options) (_ *Gateway, err error) {
	g := &Gateway{log: o.Logger, failed: make(chan error, 1)}
	defer func() {
		if err != nil {
			_ = g.close() // the first failure is the one to report
		}
	}()
	if err := os.MkdirAll(cfg.DataDir, 0o700); err != nil {
		return nil, err
	}
	main, err := g.listen("main", cfg.Listen, cfg.TLS, cfg.Secrets, &cfg.PublicURL)
	if err != nil {
		return nil, err
	}
	operators, err := g.listenAdmin(cfg)
	if err != nil {
		return nil, err
	}
	if err := g.startBroker(cfg, o); err != nil {
		return nil, err
	}
	g.endpoint = endpoint.New(g.broker, g.logins, g.audit, g.log)
	g.proxy = proxy.New(g.broker)
	g.onClose(func() error { g.proxy.Close(); return nil })
	if err := errors.Join(g.startForward(cfg), g.startPostgres(cfg)); err != nil {
		return nil, err
	}
	if operators != nil {
		g.serveHTTP(operators, g.adminRouter())
	}
	g.serveHTTP(main, g.router())
	return g, nil
}

func (g *Gateway) startBroker(cfg *config.Config, o Options) error {
	keyring, err := cfg.Keyring()
	if err != nil {
		return err
	}
	store, err := openStore(cfg, g.log)
	if err != nil {
		return err
	}
	g.onClose(store.Close)
	if o.WrapStore != nil {
		store = o.WrapStore(store)
	}

	var started atomic.Pointer[broker.Broker]
	if err := g.openAudit(cfg, o, keyring, &started); err != nil {
		return err
	}
	vouch := func(ctx context.Context, caller lease.Caller) error { return g.logins.VouchFor(ctx, caller) }
	hook := webhook.Start(func() *config.Config { return g.broker.Config() }, g.log)
	g.onClose(hook.Close)
	g.broker = broker.New(broker.Options{Config: cfg, Store: store, Keyring: keyring, Audit: g.audit, Logger: g.log, Vouch: vouch, Announce: hook.Announce})
	started.Store(g.broker)
	g.onClose(func() error { g.broker.Close(); return nil })
	g.logins, err = login.New(g.broker, g.audit)
	return err
}

func (g *Gateway) router() http.Handler {
	router := mux.NewRouter().SkipClean(true).UseEncodedPath()
	g.endpoint.Mount(router)
	g.mountHealth(router)
	g.mountProxyCA(router)
	// The proxy comes before the router, which copies each request twice.
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if proxy.Handles(r) {
			g.proxy.ServeHTTP(w, r)
		} else {
			router.ServeHTTP(w, r)
		}
	})
}

// URL is the gateway's public_url.
func (g *Gateway) URL() string { return g.broker.Config().PublicURL }

// Addr returns the address of a listener by its name, or "" if there is none. The
// names are main, admin, forward and postgres.
func (g *Gateway) Addr(name string) string {
	for _, l := range g.listeners {
		if l.name == name {
			return l.Addr().String()
		}
	}
	return ""
}

// Broker returns the replica's broker.
func (g *Gateway) Broker() *broker.Broker { return g.broker }

// Failed yields an error if a listener stops by itself.
func (g *Gateway) Failed() <-chan error { return g.failed }

func (g *Gateway) onClose(closer func() error) { g.closers = append(g.closers, closer) }

func (g *Gateway) close() (err error) {
	for _, closer := range slices.Backward(g.closers) {
		err = errors.Join(err, closer())
	}
	g.closers = nil
	return err
}

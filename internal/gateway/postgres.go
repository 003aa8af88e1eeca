package gateway

import (
	"cmp"
	"net"
	"net/url"

	"github.com/leasegate/leasegate/internal/config"
	"github.com/leasegate/leasegate/proxy/postgres"
)

// startPostgres serves PostgreSQL clients, if they have a listener.
func (g *Gateway) startPostgres(cfg *config.Config) error {
	settings := cfg.Postgres
	if settings == nil {
		return nil
	}
	l, err := g.listen("postgres", settings.Listen, settings.TLS, cfg.Secrets, nil)
	if err != nil {
		return err
	}
	settings.PublicURL = cmp.Or(settings.PublicURL, postgresURL(cfg, l))
	server := postgres.New(g.broker, l.tls, g.log)
	g.serve(l, server, func() error { return server.Serve(l) })
	return nil
}

// postgresURL takes a listener on every interface to be where the main one is.
func postgresURL(cfg *config.Config, l *listener) string {
	// Both addresses have been bound.
	host, _, _ := net.SplitHostPort(cfg.Postgres.Listen)
	bound, port, _ := net.SplitHostPort(l.Addr().String())
	if main, err := url.Parse(cfg.PublicURL); err == nil && net.ParseIP(bound).IsUnspecified() {
		host = main.Hostname()
	}
	u := url.URL{Scheme: "postgres", Host: net.JoinHostPort(host, port), RawQuery: "sslmode=disable"}
	if l.tls != nil {
		u.RawQuery = "sslmode=verify-full"
	}
	return u.String()
}

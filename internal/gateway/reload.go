package gateway

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"

	"github.com/leasegate/leasegate/internal/audit"
	"github.com/leasegate/leasegate/internal/authn"
	"github.com/leasegate/leasegate/internal/config"
)

// Reload puts the configuration that load returns in force, whole or not at all.
func (g *Gateway) Reload(load func() (*config.Config, error)) error {
	next, err := load()
	if err == nil {
		err = g.configure(next)
	}
	g.metrics.ObserveReload(err)
	return err
}

func (g *Gateway) configure(next *config.Config) error {
	running := g.broker.Config()
	if key := needsRestart(running, next); key != "" {
		return fmt.Errorf("%s: a change of %s needs a restart", next.Path, key)
	}
	next.PublicURL = cmp.Or(next.PublicURL, running.PublicURL)
	if next.Admin != nil {
		next.Admin.PublicURL = cmp.Or(next.Admin.PublicURL, running.Admin.PublicURL)
	}
	if next.ForwardProxy != nil {
		next.ForwardProxy.PublicURL = cmp.Or(next.ForwardProxy.PublicURL, running.ForwardProxy.PublicURL)
	}
	if next.Postgres != nil {
		next.Postgres.PublicURL = cmp.Or(next.Postgres.PublicURL, running.Postgres.PublicURL)
	}
	if err := g.audit.Write(&audit.Record{Event: audit.Config, Decision: "reloaded", Detail: next.Hash}); err != nil {
		return err
	}
	if err := g.logins.Configure(next); err != nil {
		return err
	}
	authn.KeepKeys(jwtsOf(running), jwtsOf(next))
	g.metrics.Configure(next)
	g.broker.Configure(next)
	g.endpoint.Configure(next)
	if g.admin != nil {
		g.admin.Configure(next)
	}
	return nil
}

// jwtsOf returns every setting of a configuration that verifies JWTs.
func jwtsOf(cfg *config.Config) (jwts []*authn.JWT) {
	for _, consumer := range cfg.Consumers {
		jwts = append(jwts, consumer.JWT)
	}
	for _, service := range cfg.Services {
		jwts = append(jwts, service.SubjectToken)
	}
	if cfg.Admin != nil {
		for _, operator := range cfg.Admin.Operators {
			jwts = append(jwts, operator.JWT)
		}
	}
	return slices.DeleteFunc(jwts, func(jwt *authn.JWT) bool { return jwt == nil })
}

// needsRestart names a setting that differs and is only read at the start.
func needsRestart(running, next *config.Config) string {
	was, now := startSettings(running), startSettings(next)
	for i, setting := range was {
		if !reflect.DeepEqual(setting.value, now[i].value) {
			return setting.key
		}
	}
	return ""
}

type setting struct {
	key   string
	value any
}

func startSettings(cfg *config.Config) []setting {
	var (
		redis    config.Redis
		admin    config.Admin
		forward  config.ForwardProxy
		postgres config.Postgres
	)
	if cfg.Redis != nil {
		redis = *cfg.Redis
		redis.RootCAs = nil
	}
	if cfg.Admin != nil {
		admin = *cfg.Admin
	}
	if cfg.ForwardProxy != nil {
		forward = *cfg.ForwardProxy
		forward.PublicURL = ""
	}
	if cfg.Postgres != nil {
		postgres = *cfg.Postgres
		postgres.PublicURL = ""
	}
	return []setting{
		{"listen", cfg.Listen}, {"tls", cfg.TLS}, {"data_dir", cfg.DataDir},
		{"master_key", cfg.MasterKey}, {"other_keys", cfg.OtherKeys}, {"redis", redis},
		{"admin.listen", admin.Listen}, {"admin.tls", admin.TLS}, {"forward_proxy", forward}, {"postgres", postgres},
		{"audit", cfg.Audit}, {"telemetry.otlp_endpoint", cfg.Telemetry.OTLPEndpoint},
	}
}

package gateway

import (
	"context"
	"crypto/tls"
	"log/slog"
	"path/filepath"
	"strings"

	"github.com/leasegate/leasegate/broker"
	"github.com/leasegate/leasegate/internal/boltstore"
	"github.com/leasegate/leasegate/internal/config"
	"github.com/leasegate/leasegate/lease"
	"github.com/leasegate/leasegate/redisstore"
	"github.com/leasegate/leasegate/secret"
)

func openStore(cfg *config.Config, logger *slog.Logger) (lease.Store, error) {
	if cfg.Redis == nil {
		return boltstore.Open(filepath.Join(cfg.DataDir, "leasegate.db"))
	}
	return redisstore.Open(RedisOptions(cfg, logger))
}

// RedisOptions says how to reach the Redis of a configuration that has one.
func RedisOptions(cfg *config.Config, logger *slog.Logger) redisstore.Options {
	follow := func(ref secret.Ref) func() secret.Value {
		if ref.IsZero() {
			return nil
		}
		return func() secret.Value {
			value, err := cfg.Secrets.Resolve(ref)
			if err != nil {
				logger.Error("cannot read a Redis password", "error", err)
			}
			return value
		}
	}
	r := cfg.Redis
	options := redisstore.Options{URL: r.URL, Username: r.Username, Password: follow(r.Password), Logger: logger}
	if r.Sentinel != nil {
		options.SentinelMaster, options.SentinelAddrs, options.SentinelPassword = r.Sentinel.Master, r.Sentinel.Addrs, follow(r.Sentinel.Password)
	}
	if r.Cluster != nil {
		options.ClusterAddrs = r.Cluster.Addrs
	}
	if r.TLS || strings.HasPrefix(r.URL, "rediss:") {
		options.TLS = &tls.Config{RootCAs: r.RootCAs}
	}
	return options
}

// StoredAnchors returns the tips of audit chains that the fleet has kept in Redis.
func StoredAnchors(ctx context.Context, cfg *config.Config) ([][]byte, error) {
	if cfg.Redis == nil {
		return nil, nil
	}
	keyring, err := cfg.Keyring()
	if err != nil {
		return nil, err
	}
	store, err := openStore(cfg, slog.New(slog.DiscardHandler))
	if err != nil {
		return nil, err
	}
	defer store.Close()
	return broker.Anchors(ctx, store, keyring)
}

package redisstore

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"

	"github.com/leasegate/leasegate/secret"
)

// Options says where Redis is. Set exactly one of URL, SentinelMaster and ClusterAddrs.
type Options struct {
	// URL names one server: redis://HOST:PORT/DB, rediss:// for TLS, or unix://PATH.
	URL string
	// SentinelMaster is the name by which the Sentinels at SentinelAddrs know the primary.
	SentinelMaster string
	SentinelAddrs  []string
	// ClusterAddrs are some of a cluster's nodes.
	ClusterAddrs []string

	Username string
	// Password is asked for at each new connection, so it may rotate.
	Password func() secret.Value
	// SentinelPassword is asked for once.
	SentinelPassword func() secret.Value
	// TLS, if set, covers every connection, those to Sentinels too.
	TLS *tls.Config
	// Logger defaults to [slog.Default]. It also takes over go-redis's own logger,
	// which is global, at debug level.
	Logger *slog.Logger
	// LocalClock stands in for [time.Now], so that a test can skew this machine's clock.
	LocalClock func() time.Time
}

func (o Options) logger() *slog.Logger { return cmp.Or(o.Logger, slog.Default()) }

type libraryLogger struct{ *slog.Logger }

func (l libraryLogger) Printf(ctx context.Context, format string, args ...any) {
	l.DebugContext(ctx, "go-redis", "message", fmt.Sprintf(format, args...))
}

// connect makes a client, which dials nothing until it is used.
func (o Options) connect(onConnect func(context.Context, *redis.Conn) error) (servers, error) {
	u, network, err := o.locate()
	if err != nil {
		return servers{}, err
	}
	redis.SetLogger(libraryLogger{o.logger()})

	u.OnConnect = onConnect
	u.Username = cmp.Or(o.Username, u.Username)
	u.TLSConfig = cmp.Or(o.TLS, u.TLSConfig)
	if o.Password != nil {
		username := u.Username
		u.CredentialsProvider = func() (string, string) { return username, o.Password().Reveal() }
	}
	if o.SentinelPassword != nil {
		u.SentinelPassword = o.SentinelPassword().Reveal()
	}
	// A command whose answer was lost may have run, so go-redis must never repeat one.
	u.MaxRetries, u.DialerRetries = -1, 1
	u.ContextTimeoutEnabled = true
	u.DialTimeout, u.WriteTimeout, u.ReadTimeout = patience, patience, confirmPatience
	// Callers share pipelines, so only a few connections are ever open.
	u.PoolSize, u.PipelinePoolSize = 64, -1
	u.Protocol, u.DisableIdentity = 2, true
	u.MaintNotificationsConfig = &maintnotifications.Config{Mode: maintnotifications.ModeDisabled}

	switch {
	case u.IsClusterMode:
		cluster := u.Cluster()
		cluster.DisableRoutingPolicies = true // every command has one slot
		return servers{redis.NewClusterClient(cluster)}, nil
	case u.MasterName != "":
		return servers{redis.NewFailoverClient(u.Failover())}, nil
	}
	single := u.Simple()
	single.Network = network
	return servers{redis.NewClient(single)}, nil
}

// locate returns the addresses, and for a single server its network. They are
// copies, because go-redis adds to them.
func (o Options) locate() (u *redis.UniversalOptions, network string, err error) {
	single, cluster := o.URL != "", len(o.ClusterAddrs) > 0
	sentinel := o.SentinelMaster != "" || len(o.SentinelAddrs) > 0
	switch {
	case single && !sentinel && !cluster:
		parsed, err := redis.ParseURL(o.URL)
		if err != nil { // which would quote the URL, and any password in it
			return nil, "", errors.New("the Redis URL must look like redis://HOST:PORT/DB, rediss://HOST:PORT/DB or unix://PATH")
		}
		return &redis.UniversalOptions{
			Addrs: []string{parsed.Addr}, DB: parsed.DB, TLSConfig: parsed.TLSConfig,
			Username: parsed.Username, Password: parsed.Password,
		}, parsed.Network, nil
	case sentinel && !single && !cluster:
		if o.SentinelMaster == "" || len(o.SentinelAddrs) == 0 {
			return nil, "", errors.New("a Sentinel group needs both the primary's name and the Sentinels' addresses")
		}
		return &redis.UniversalOptions{Addrs: slices.Clone(o.SentinelAddrs), MasterName: o.SentinelMaster}, "", nil
	case cluster && !single && !sentinel:
		return &redis.UniversalOptions{Addrs: slices.Clone(o.ClusterAddrs), IsClusterMode: true}, "", nil
	}
	return nil, "", errors.New("give exactly one of a Redis URL, a Sentinel group and a cluster")
}

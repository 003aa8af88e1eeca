package config

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/leasegate/leasegate/internal/secrets"
	"github.com/leasegate/leasegate/internal/vault"
	"github.com/leasegate/leasegate/internal/weburl"
	"github.com/leasegate/leasegate/internal/yamldoc"
	"github.com/leasegate/leasegate/secret"
)

var logLevels = []string{"debug", "info", "warn", "error"}

// settings completes the sections that concern the process as a whole.
func (l *loader) settings(root *yamldoc.Node) {
	c := l.cfg
	c.DataDir = secrets.Abs(l.dir, cmp.Or(c.DataDir, "data"))
	c.vault = vault.At(c.inDataDir(vaultName), c.Keyring)
	c.resolver = secrets.NewResolver(c.vault)
	c.Secrets = c.resolver

	l.masterKeys(root)
	l.drain(root)
	if c.Redis != nil {
		l.redis(root.At("redis"), c.Redis)
	}
	positive(l, root.At("audit", "rotate_mb"), &c.Audit.RotateMB, 100)
	positive(l, root.At("approvals", "ttl"), &c.Approvals.TTL, 15*time.Minute)
	positive(l, root.At("approvals", "max_pending"), &c.Approvals.MaxPending, 100)
	positive(l, root.At("caps", "leases_per_caller"), &c.Caps.LeasesPerCaller, 1_000_000)
	positive(l, root.At("caps", "mints_per_provider"), &c.Caps.MintsPerProvider, 32)
	positive(l, root.At("caps", "quarantines_per_consumer"), &c.Caps.QuarantinesPerConsumer, 10_000)

	if hook, at := c.Approvals.Webhook, root.At("approvals", "webhook"); hook != nil {
		l.require(at, "url", "secret")
		if _, err := weburl.ParseHTTP(hook.URL, c.AllowPlaintext); err != nil {
			l.Add(at.At("url"), "%v", err)
		}
		hook.RootCAs = l.certPool(at.At("ca_file"), &hook.CAFile)
	}
	if c.Telemetry.LogLevel = cmp.Or(c.Telemetry.LogLevel, "info"); !slices.Contains(logLevels, c.Telemetry.LogLevel) {
		l.Add(root.At("telemetry", "log_level"), "must be one of %s", strings.Join(logLevels, ", "))
	}
	// Traces hold no secret, and collectors rarely have TLS.
	if _, err := weburl.ParseHTTP(c.Telemetry.OTLPEndpoint, true); err != nil && c.Telemetry.OTLPEndpoint != "" {
		l.Add(root.At("telemetry", "otlp_endpoint"), "%v", err)
	}
}

func (l *loader) masterKeys(root *yamldoc.Node) {
	const circular = "cannot be kept in the vault, which it opens; use env: or file:"
	if l.cfg.Redis != nil && !root.At("master_key").Given() {
		l.Add(root.At("redis"), "needs master_key, the same on every replica; `leasegate key generate` prints one")
	}
	if l.cfg.MasterKey.Scheme == secret.Vault {
		l.Add(root.At("master_key"), circular)
	}
	for i, ref := range l.cfg.OtherKeys {
		if ref.Scheme == secret.Vault {
			l.Add(root.At("other_keys").Item(i), circular)
		}
	}
}

func (l *loader) drain(root *yamldoc.Node) {
	c := l.cfg
	positive(l, root.At("drain_timeout"), &c.DrainTimeout, 25*time.Second)
	// A fleet sits behind a load balancer, which takes a moment to notice.
	if c.Redis != nil && !root.At("drain_delay").Given() {
		c.DrainDelay = min(2*time.Second, c.DrainTimeout/2)
	}
	if c.DrainDelay >= c.DrainTimeout {
		l.Add(root.At("drain_delay"), "must be shorter than drain_timeout (%s), of which it is the first part", c.DrainTimeout)
	}
}

func (l *loader) redis(at *yamldoc.Node, r *Redis) {
	l.exactlyOne(at, "url", "sentinel", "cluster")
	if at.At("url").Given() {
		if _, err := weburl.Parse(r.URL, "redis", "rediss"); err != nil {
			l.Add(at.At("url"), "%v", err)
		}
	}
	if r.Sentinel != nil {
		l.require(at.At("sentinel"), "master", "addrs")
		l.addresses(at.At("sentinel", "addrs"), r.Sentinel.Addrs)
	}
	if r.Cluster != nil {
		l.require(at.At("cluster"), "addrs")
		l.addresses(at.At("cluster", "addrs"), r.Cluster.Addrs)
	}
	r.TLS = r.TLS || strings.HasPrefix(strings.ToLower(r.URL), "rediss:")
	if r.RootCAs = l.certPool(at.At("ca_file"), &r.CAFile); r.CAFile != "" && !r.TLS {
		l.Add(at.At("ca_file"), "has no effect without tls: true or a rediss:// URL")
	}
}

func (l *loader) addresses(at *yamldoc.Node, addrs []string) {
	for i, addr := range addrs {
		if host, port, ok := splitAddress(addr); !ok || host == "" || port == "0" {
			l.Add(at.Item(i), "must be a host and a port, as in 10.0.0.1:6379")
		}
	}
}

package broker

import (
	"context"
	"strings"

	"github.com/leasegate/leasegate/broker/internal/cache"
	"github.com/leasegate/leasegate/broker/internal/records"
	"github.com/leasegate/leasegate/broker/internal/tokens"
	"github.com/leasegate/leasegate/lease"
)

// The kinds of name that are stored or published.
const (
	kindLease    = "lease"
	kindStanding = "standing"
	kindBinding  = "binding"
	kindApproval = "approval"
	kindLogin    = "login"
	kindMark     = "mark"
	kindReplica  = "replica"
	kindAnchor   = "anchor"
	kindBar      = "bar" // published only
)

const (
	leaseCacheBytes  = 48 << 20
	recordCacheBytes = 16 << 20
)

func newRecordCache[V any](b *Broker, size func(*V) int) *cache.Cache[string, V] {
	fetch := func(ctx context.Context, name string) (*V, error) { return records.Read[V](ctx, b.book, name) }
	return cache.New(b.store, recordCacheBytes, lease.Grace, fetch, size)
}

// changed hears what replicas publish.
func (b *Broker) changed(names []string) {
	if names == nil {
		b.leases.Clear()
		b.standings.Clear()
		b.bindings.Clear()
		b.logins.Clear()
		b.tokens.Clear()
		b.bars.review(nil)
		b.fleet.bell.Ring()
	}
	for _, name := range names {
		switch kind, rest, _ := strings.Cut(name, ":"); kind {
		case kindLease:
			if key, ok := lease.ParseKey(rest); ok {
				b.leases.Drop(key)
			}
		case kindStanding:
			b.standings.Drop(name)
		case kindBinding:
			b.bindings.Drop(name)
		case kindLogin:
			b.logins.Drop(name)
		case tokens.Kind:
			b.tokens.Changed(name)
		case kindBar:
			b.bars.review([]string{rest})
		}
	}
}

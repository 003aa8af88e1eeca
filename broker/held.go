package broker

import (
	"context"
	"encoding/hex"
	"sync/atomic"

	"github.com/leasegate/leasegate/internal/seal"
	"github.com/leasegate/leasegate/lease"
)

// held is a lease as this replica read it from the store.
type held struct {
	*lease.Lease
	key     lease.Key
	sealed  []byte
	revoked bool
	parties []string

	// What was worked out from it, kept so that a request need not do so again.
	verdict atomic.Pointer[verdict]
	access  atomic.Pointer[access]
}

func (h *held) size() int { return 3*len(h.sealed) + 1200 }

func leaseName(key lease.Key) string { return kindLease + ":" + key.String() }

func (b *Broker) fetchLease(ctx context.Context, key lease.Key) (*held, error) {
	if err := b.book.Ready(ctx); err != nil {
		return nil, err
	}
	stored, err := b.store.Leases(ctx, []lease.Key{key})
	if err != nil || len(stored) == 0 {
		return nil, err
	}
	return b.openLease(stored[0]), nil
}

// openLease returns nil for a record that does not open.
func (b *Broker) openLease(stored lease.Stored) *held {
	l, err := seal.OpenRecord[lease.Lease](b.keyring, leaseName(stored.Key), stored.Sealed)
	if err != nil {
		b.log.Warn("refusing a stored lease", "lease", stored.Key.Fingerprint(), "error", err)
		return nil
	}
	return &held{Lease: l, key: stored.Key, sealed: stored.Sealed, revoked: stored.Revoked, parties: partiesOf(l)}
}

func (b *Broker) openLeases(stored []lease.Stored) []*held {
	opened := make([]*held, 0, len(stored))
	for _, s := range stored {
		if h := b.openLease(s); h != nil {
			opened = append(opened, h)
		}
	}
	return opened
}

// find returns a lease whatever its state, or errUnknown.
func (b *Broker) find(ctx context.Context, key lease.Key) (*held, error) {
	h, err := b.leases.Get(ctx, key)
	if err == nil && h == nil {
		return nil, errUnknown
	}
	return h, err
}

// entry seals a lease for the store.
func (b *Broker) entry(l *lease.Lease) lease.Entry {
	key := l.ID.Key()
	return lease.Entry{
		Key: key, Parent: l.Parent, Sealed: seal.Record(b.keyring, leaseName(key), l),
		ExpiresAt: l.ExpiresAt, Metered: !l.Terms.Limits.IsZero(), Rolls: b.rollsOf(l, key),
	}
}

func (b *Broker) rollsOf(l *lease.Lease, key lease.Key) []lease.Roll {
	rolls := []lease.Roll{{Name: callerRoll(l.Caller), Cap: b.Config().Caps.LeasesPerCaller}, {Name: shardRoll(key.Shard())}}
	for _, agent := range agentsOf(l) {
		rolls = append(rolls, lease.Roll{Name: agentRoll(agent)})
	}
	return rolls
}

func callerRoll(c lease.Caller) string { return "caller:" + callerName(c) }
func agentRoll(agent string) string    { return "agent:" + agent }
func shardRoll(shard byte) string      { return "leases:" + hex.EncodeToString([]byte{shard}) }

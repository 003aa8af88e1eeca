package broker

import (
	"context"
	"encoding/hex"
	"sync/atomic"
	"time"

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

// link is one lease of a delegation chain that was found to be live.
type link struct {
	*held
	// agent is the registration whose attributes apply to the lease, if any.
	agent *registration
}

// chain is a lease followed by its ancestors, up to the root.
type chain []link

func (c chain) root() *held { return c[len(c)-1].held }

// expiresAt is when the first of them ends.
func (c chain) expiresAt() time.Time {
	first := c[0].ExpiresAt
	for _, l := range c[1:] {
		if l.ExpiresAt.Before(first) {
			first = l.ExpiresAt
		}
	}
	return first
}

// live appends a lease and its ancestors to c, or says why the lease has ended.
func (b *Broker) live(ctx context.Context, c chain, h *held, now time.Time) (chain, error) {
	for {
		agent, err := b.stands(ctx, h, now)
		if err != nil {
			return nil, err
		}
		if c = append(c, link{h, agent}); h.Parent.IsZero() {
			return c, nil
		}
		if h, err = b.leases.Get(ctx, h.Parent); err != nil {
			return nil, err
		} else if h == nil {
			return nil, errRevoked
		}
	}
}

// stands checks one lease, without its ancestors.
func (b *Broker) stands(ctx context.Context, h *held, now time.Time) (agent *registration, err error) {
	if !h.revoked && !now.Before(h.ExpiresAt) {
		return nil, errExpired
	}
	if len(h.parties) != len(h.Generations) {
		return nil, errRevoked
	}
	var first, self *standing
	for i, party := range h.parties {
		s, err := b.standingAt(ctx, party, h.Generations[i])
		switch {
		case err != nil:
			return nil, err
		case s != nil && s.Bar.Quarantine != nil:
			return nil, errQuarantined
		case s == nil || s.Generation != h.Generations[i]:
			return nil, errRevoked
		case i == 0:
			first, self = s, s
		case i == 1 && h.Terms.Identity != "" && h.Terms.Identity != h.Self:
			self = s
		}
	}
	if h.revoked || h.Epoch != b.store.Epoch() || !bound(h.Lease, self.registered(now)) {
		return nil, errRevoked
	}
	return attributesFor(h.Lease, first.registered(now)), nil
}

// bound reports whether the registration that tied a lease's caller to its self, if one did, still holds.
func bound(l *lease.Lease, self *registration) bool {
	return l.Binding == 0 || self != nil && self.Binding == l.Binding
}

// attributesFor withholds a registration from a subject that merely has its name.
func attributesFor(l *lease.Lease, agent *registration) *registration {
	if l.Binding == 0 && (l.Terms.Identity == "" || l.Terms.Identity == l.Self) {
		return nil
	}
	return agent
}

package broker

import (
	"context"
	"time"

	"github.com/leasegate/leasegate/lease"
)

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

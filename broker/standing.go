package broker

import (
	"context"
	"errors"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/leasegate/leasegate/broker/internal/records"
	"github.com/leasegate/leasegate/lease"
)

// standingSlack is the least that a standing outlives the lease that last extended it.
const standingSlack = 30 * time.Second

// standing is the fleet's record of one party: a service, a consumer, a caller, a
// login or an agent. A lease is good only while each of its parties still has the
// generation that it had at the grant. So one write ends all of a party's leases,
// and so does losing the record.
type standing struct {
	Generation uint64 `cbor:"1,keyasint"`
	// KeptUntil is no earlier than the expiry of any lease that rests on the record.
	KeptUntil time.Time `cbor:"2,keyasint,omitzero"`
	// An agent's bar and registration sit beside its generation, so that a grant
	// sees either all of a retirement or none of it.
	Bar   bar           `cbor:"3,keyasint,omitzero"`
	Agent *registration `cbor:"4,keyasint,omitempty"`

	// damaged says that the store holds a record, but that all of it is lost.
	damaged bool
}

// MarkDamaged implements [records.Salvaged].
func (s *standing) MarkDamaged() { s.damaged = true }

func (s *standing) size() (bytes int) {
	if s.Agent != nil {
		for name, value := range s.Agent.Attributes {
			bytes += len(name) + len(value) + 64
		}
	}
	return bytes
}

// kept returns the write that keeps the record for as long as any part of it matters.
func (s *standing) kept() records.Write {
	if s.Generation == 0 {
		s.Generation = newGeneration()
	}
	until := latest(s.KeptUntil, s.Bar.RetiredUntil, s.Bar.ChangedAt.Add(barMemory))
	switch {
	case s.Bar.Quarantine != nil, s.Agent != nil && s.Agent.ExpiresAt.IsZero():
		until = time.Time{}
	case s.Agent != nil:
		until = latest(until, s.Agent.ExpiresAt)
	}
	return records.Write{ExpiresAt: until}
}

// registered returns the agent's registration, if it has a live one.
func (s *standing) registered(now time.Time) *registration {
	if s == nil || s.Agent == nil || !s.Agent.ExpiresAt.IsZero() && !now.Before(s.Agent.ExpiresAt) {
		return nil
	}
	return s.Agent
}

// newGeneration is random, not counted, so that a record that is lost and made
// again never revives a lease.
func newGeneration() uint64 { return rand.Uint64() | 1 }

func serviceParty(name string) string  { return kindStanding + ":service:" + name }
func consumerParty(name string) string { return kindStanding + ":consumer:" + name }
func loginParty(id string) string      { return kindStanding + ":login:" + id }
func agentParty(name string) string    { return kindStanding + ":agent:" + name }

func callerParty(c lease.Caller) string { return kindStanding + ":caller:" + callerName(c) }

// callerName is unambiguous because neither part can hold a control character.
func callerName(c lease.Caller) string { return c.Consumer + "\t" + c.Subject }

// agentsOf names whom a quarantine of the lease would fall on. A lease with no
// identity at all answers to its consumer's name.
func agentsOf(l *lease.Lease) []string {
	switch identity := l.Terms.Identity; {
	case identity == "" && l.Self == "":
		return []string{"consumer:" + l.Caller.Consumer}
	case identity == "":
		return []string{l.Self}
	case l.Self == "" || l.Self == identity:
		return []string{identity}
	default:
		return []string{identity, l.Self}
	}
}

// partiesOf names the standings that a lease rests on, agents first. The order is
// that of [lease.Lease.Generations], and so is a stored format.
func partiesOf(l *lease.Lease) []string {
	parties := make([]string, 0, 6)
	for _, agent := range agentsOf(l) {
		parties = append(parties, agentParty(agent))
	}
	parties = append(parties, serviceParty(l.Terms.Service), consumerParty(l.Caller.Consumer))
	if l.Caller.Subject != "" {
		parties = append(parties, callerParty(l.Caller))
	}
	if l.Caller.Mandate != nil {
		parties = append(parties, loginParty(l.Caller.Mandate.Login))
	}
	return parties
}

// stamp sets the lease's generations, and sees that their records outlive it. It
// fails if one of the lease's agents is barred.
func (b *Broker) stamp(ctx context.Context, l *lease.Lease) error {
	parties := partiesOf(l)
	l.Generations = make([]uint64, len(parties))
	for i, party := range parties {
		s, err := b.standingUntil(ctx, party, l.GrantedAt, l.ExpiresAt)
		if err != nil {
			return err
		}
		if err := s.Bar.refusal(l.GrantedAt); err != nil {
			return err
		}
		l.Generations[i] = s.Generation
	}
	return nil
}

// standingUntil returns a party's standing, made or extended to last until then.
// That needs no publishing: a replica that believes an earlier end only comes here too.
func (b *Broker) standingUntil(ctx context.Context, party string, now, until time.Time) (*standing, error) {
	if s, err := b.standings.Get(ctx, party); err != nil || s != nil && !s.KeptUntil.Before(until) {
		return s, err
	}
	defer b.standings.Drop(party)
	return b.updateStanding(ctx, party, func(s *standing) (records.Write, error) {
		if !s.KeptUntil.Before(until) {
			return records.Write{Skip: true}, nil
		}
		s.KeptUntil = until.Add(max(until.Sub(now), standingSlack))
		return s.kept(), nil
	})
}

// updateStanding is [records.Update], except that replacing a damaged record keeps the bar that it held.
func (b *Broker) updateStanding(ctx context.Context, party string, change func(*standing) (records.Write, error)) (*standing, error) {
	return records.Update(ctx, b.book, party, func(s *standing) (records.Write, error) {
		if agent, isAgent := strings.CutPrefix(party, agentParty("")); isAgent && s.damaged {
			var err error
			if s.Bar, err = b.presumedBar(ctx, agent); err != nil {
				return records.Write{}, err
			}
			b.listBar(ctx, agent, s.Bar)
		}
		return change(s)
	})
}

// standingAt returns a party's standing, for comparing with a generation. A cached
// one that differs is read again: the record may have lapsed and been made anew,
// which nobody publishes.
func (b *Broker) standingAt(ctx context.Context, party string, generation uint64) (*standing, error) {
	s, err := b.standings.Get(ctx, party)
	if s != nil && s.Generation != generation {
		return b.standings.Reload(ctx, party)
	}
	return s, err
}

// amend changes a party's standing durably, and returns once every replica knows.
func (b *Broker) amend(ctx context.Context, party string, change func(*standing) error, alsoChanged ...string) (*standing, error) {
	ctx = context.WithoutCancel(ctx) // a caller who hangs up must not leave it half done
	s, err := b.updateStanding(ctx, party, func(s *standing) (records.Write, error) {
		err := change(s)
		s.KeptUntil = latest(s.KeptUntil, b.now().Add(standingSlack))
		w := s.kept()
		w.Durable = true
		return w, err
	})
	if _, refused := errors.AsType[*Refusal](err); refused {
		return nil, err
	}
	return s, b.confirm(ctx, err, append(alsoChanged, party)...)
}

// confirm publishes a change even if writing it failed, since it may have happened anyway.
func (b *Broker) confirm(ctx context.Context, writing error, names ...string) error {
	if err := errors.Join(writing, b.store.Publish(ctx, names...)); err != nil {
		b.log.Error("a change was not confirmed", "error", err)
		return errUnconfirmed
	}
	return nil
}

// endLeasesOf ends every lease that rests on a party.
func (b *Broker) endLeasesOf(ctx context.Context, party string) error {
	_, err := b.amend(ctx, party, func(s *standing) error {
		s.Generation = newGeneration()
		return nil
	})
	return err
}

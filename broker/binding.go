package broker

import (
	"context"
	"time"

	"github.com/leasegate/leasegate/broker/internal/records"
	"github.com/leasegate/leasegate/crp"
	"github.com/leasegate/leasegate/internal/config"
	"github.com/leasegate/leasegate/lease"
)

// claimLife is how long a subject stays claimed by a registration that has not landed yet.
const claimLife = 10 * time.Second

// binding points from a subject to its agent. It counts only while the agent's
// registration points back, so a subject is never bound to two.
type binding struct {
	Agent     string    `cbor:"1,keyasint"`
	ClaimedAt time.Time `cbor:"2,keyasint"`
}

func bindingName(c lease.Caller) string { return kindBinding + ":" + callerName(c) }

// boundAgent returns the live agent that a caller is bound to. Without one, it may still name a former one.
func (b *Broker) boundAgent(ctx context.Context, caller lease.Caller, now time.Time) (string, *registration, error) {
	pointer, err := b.bindings.Get(ctx, bindingName(caller))
	if pointer == nil {
		return "", nil, err
	}
	agent, err := b.pointsBack(ctx, pointer, caller, now)
	return pointer.Agent, agent, err
}

func (b *Broker) pointsBack(ctx context.Context, pointer *binding, caller lease.Caller, now time.Time) (*registration, error) {
	s, err := b.agentStanding(ctx, pointer.Agent)
	if agent := s.registered(now); agent != nil && agent.caller().Is(caller) {
		return agent, nil
	}
	return nil, err
}

// claim points a registration's subject, if it has one, at its agent. It returns the names to publish.
func (b *Broker) claim(ctx context.Context, id string, r *registration) (changed []string, err error) {
	if r.Subject == "" {
		return nil, nil
	}
	name := bindingName(r.caller())
	_, err = records.Update(ctx, b.book, name, func(pointer *binding) (records.Write, error) {
		if pointer.Agent != "" && pointer.Agent != id {
			other, err := b.pointsBack(ctx, pointer, r.caller(), r.UpdatedAt)
			if err != nil {
				return records.Write{}, err
			}
			if other != nil || r.UpdatedAt.Before(pointer.ClaimedAt.Add(claimLife)) {
				return records.Write{}, conflict("the subject is bound to another agent")
			}
		}
		*pointer = binding{Agent: id, ClaimedAt: r.UpdatedAt}
		return records.Write{ExpiresAt: r.ExpiresAt}, nil
	})
	return []string{name}, err
}

// unclaim lets go of the subject of a registration that has been replaced or retired.
// A pointer that stays allows nothing, since nothing points back. It stays for as long
// as a retirement does, to say whose the subject's refusals are.
func (b *Broker) unclaim(ctx context.Context, id string, old *registration) {
	until := b.retiredUntil(ctx, id)
	_, _ = records.Update(ctx, b.book, bindingName(old.caller()), func(pointer *binding) (records.Write, error) {
		claimedSince := pointer.Agent != id || pointer.ClaimedAt.After(old.UpdatedAt)
		pointer.ClaimedAt = time.Time{}
		return records.Write{Skip: claimedSince, Remove: until.IsZero(), ExpiresAt: until}, nil
	})
}

// retiredUntil is zero unless an agent is known to be retired.
func (b *Broker) retiredUntil(ctx context.Context, agent string) time.Time {
	if s, _ := b.agentStanding(ctx, agent); s != nil && b.now().Before(s.Bar.RetiredUntil) {
		return s.Bar.RetiredUntil
	}
	return time.Time{}
}

// selfOf returns a caller's own identity, and the binding that it rests on, if any.
// For a caller whose agent has been retired it fails, but still gives that agent's name.
func (b *Broker) selfOf(ctx context.Context, cfg *config.Config, caller lease.Caller, now time.Time) (self string, binding uint64, err error) {
	if consumer := cfg.Consumer(caller.Consumer); consumer == nil || !consumer.Managed {
		return lease.Canonical(caller.Subject), 0, nil
	}
	self, agent, err := b.boundAgent(ctx, caller, now)
	switch {
	case err != nil:
		return "", 0, err
	case agent != nil:
		return self, agent.Binding, nil
	case self != "" && !b.retiredUntil(ctx, self).IsZero():
		return self, 0, errRetired
	}
	return "", 0, errUnbound()
}

func errUnbound() error {
	err := crp.NewError(crp.PolicyDenied, "the caller is not bound to a live agent")
	err.Data.Hint = "its controller must register it, with this consumer and subject"
	return err
}

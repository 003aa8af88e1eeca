package broker

import (
	"context"
	"time"

	"github.com/leasegate/leasegate/broker/internal/records"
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

// boundAgent returns the live agent that a caller is bound to, if any.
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

// unclaim tidies away the pointer of a registration that has been replaced. One
// that stays counts for nothing, since nothing points back.
func (b *Broker) unclaim(ctx context.Context, id string, old *registration) {
	_, _ = records.Update(ctx, b.book, bindingName(old.caller()), func(pointer *binding) (records.Write, error) {
		return records.Write{Remove: true, Skip: pointer.Agent != id || pointer.ClaimedAt.After(old.UpdatedAt)}, nil
	})
}

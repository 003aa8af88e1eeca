package broker

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/leasegate/leasegate/broker/internal/bulk"
	"github.com/leasegate/leasegate/internal/audit"
	"github.com/leasegate/leasegate/internal/authn"
	"github.com/leasegate/leasegate/internal/policy"
	"github.com/leasegate/leasegate/lease"
)

// Quarantine keeps an agent from holding any lease until an operator releases it.
type Quarantine struct {
	Agent  string    `json:"agent" cbor:"1,keyasint"`
	Since  time.Time `json:"since" cbor:"2,keyasint"`
	Reason string    `json:"reason,omitempty" cbor:"3,keyasint,omitempty"`
	// Operator or Grant says who or what imposed it.
	Operator string `json:"operator,omitempty" cbor:"4,keyasint,omitempty"`
	Grant    string `json:"grant,omitempty" cbor:"5,keyasint,omitempty"`
}

// agentName checks a name that came from outside, and returns its one spelling.
func agentName(name string) (string, error) {
	if name == "" {
		return "", invalid("the agent's name is empty")
	}
	if err := lease.CheckIdentity(name); err != nil {
		return "", invalid("the agent's name %v", err)
	}
	return lease.Canonical(name), nil
}

// Quarantine ends an agent's leases on every replica, and refuses it new ones. It
// returns the fingerprints of those that ended.
func (b *Broker) Quarantine(ctx context.Context, operator, agent, reason string) ([]string, error) {
	agent, err := agentName(agent)
	if err != nil {
		return nil, err
	}
	if len(reason) > maxDetailBytes {
		return nil, invalid("reason: is longer than %d bytes", maxDetailBytes)
	}
	return b.quarantine(ctx, agent, Quarantine{Operator: operator, Reason: reason})
}

func trippedRoll(consumer string) string { return "tripped:" + consumer }

// trip carries out a quarantine that a grant calls for. Quarantines do not expire and
// a caller can invent names, so past a cap for each consumer only the leases end.
func (b *Broker) trip(ctx context.Context, consumer, agent string, decision policy.Decision) error {
	err := b.store.Enroll(ctx, lease.Roll{Name: trippedRoll(consumer), Cap: b.Config().Caps.QuarantinesPerConsumer}, agent, time.Time{})
	if _, full := errors.AsType[*lease.FullError](err); full {
		record := &audit.Record{Event: audit.Quarantine, Party: &audit.Party{Consumer: consumer, Identity: agent}, Decision: "over_cap", Grant: decision.Grant}
		_, err = b.cleanUp(ctx, LeaseFilter{Agent: agent}, record, b.endLeasesOf(ctx, agentParty(agent)))
		return err
	}
	_, err = b.quarantine(ctx, agent, Quarantine{Grant: decision.Grant, Reason: decision.Reason})
	return err
}

func (b *Broker) quarantine(ctx context.Context, agent string, q Quarantine) ([]string, error) {
	q.Agent, q.Since = agent, b.now()
	record := &audit.Record{Event: audit.Quarantine, Party: &audit.Party{Identity: agent, Operator: q.Operator}, Decision: "quarantined", Grant: q.Grant, Reason: q.Reason}
	_, err := b.amendBar(ctx, agent, func(s *standing) error {
		if s.Bar.Quarantine == nil {
			s.Bar.Quarantine = &q
		}
		s.Generation = newGeneration()
		s.Bar.touch(q.Since)
		return nil
	})
	return b.cleanUp(ctx, LeaseFilter{Agent: agent}, record, err)
}

// cleanUp follows a change of standing that ended leases: it frees them and their
// tokens, and audits the change, also one that could not be confirmed.
func (b *Broker) cleanUp(ctx context.Context, filter LeaseFilter, record *audit.Record, changing error) ([]string, error) {
	if changing != nil {
		record.Detail = Refuse(changing).Detail
	} else if record.Affected = b.sweep(ctx, filter); filter.Agent != "" {
		changing = b.tokens.Drop(context.WithoutCancel(ctx), filter.Agent)
	}
	b.record(record)
	return record.Affected, changing
}

// ReleaseQuarantine lets an agent have new leases. Those that it had stay revoked.
func (b *Broker) ReleaseQuarantine(ctx context.Context, operator, agent string) error {
	agent, err := agentName(agent)
	if err != nil {
		return err
	}
	s, err := b.agentStanding(ctx, agent)
	if err != nil {
		return err
	}
	if s == nil || s.Bar.Quarantine == nil {
		return notFound("quarantine")
	}
	if b.audit.Write(&audit.Record{Event: audit.Quarantine, Party: &audit.Party{Identity: agent, Operator: operator}, Decision: "released"}) != nil {
		return errAudit
	}
	s, err = b.amendBar(ctx, agent, func(s *standing) error {
		s.Bar.Quarantine = nil
		s.Bar.touch(b.now())
		return nil
	})
	if err == nil && s.Bar.refusal(b.now()) == nil {
		err = b.store.Strike(ctx, barRoll, agent)
	}
	_, striking := bulk.Map(b.Config().Consumers, func(consumer *authn.Consumer) (struct{}, error) {
		return struct{}{}, b.store.Strike(ctx, trippedRoll(consumer.Name), agent)
	})
	return cmp.Or(err, striking)
}

// Quarantines returns the quarantines in force, by agent.
func (b *Broker) Quarantines(ctx context.Context) ([]Quarantine, error) {
	found := []Quarantine{}
	for agents, err := range b.book.Pages(ctx, barRoll) {
		agents = slices.DeleteFunc(agents, b.bars.onlyRetired) // there can be a great many of those
		standings, reading := bulk.Map(agents, func(agent string) (*standing, error) { return b.agentStanding(ctx, agent) })
		if err = cmp.Or(err, reading); err != nil {
			return nil, err
		}
		for _, s := range standings {
			if s != nil && s.Bar.Quarantine != nil {
				found = append(found, *s.Bar.Quarantine)
			}
		}
	}
	return found, nil
}

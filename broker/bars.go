package broker

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/leasegate/leasegate/internal/wait"
	"github.com/leasegate/leasegate/lease"
)

const (
	barRoll = "barred"
	// barMemory is how long the store remembers that a bar was lifted, so that a
	// replica that missed it does not take it for lost.
	barMemory = 24 * time.Hour
	// maxDueBars is how many agents may wait for a review before all get one.
	maxDueBars = 5000
)

// bar is what keeps an agent from getting leases.
type bar struct {
	Quarantine   *Quarantine `cbor:"1,keyasint,omitempty"`
	RetiredUntil time.Time   `cbor:"2,keyasint,omitzero"`
	// ChangedAt says which of two copies is the later.
	ChangedAt time.Time `cbor:"3,keyasint,omitzero"`
}

func (r *bar) refusal(now time.Time) error {
	switch {
	case r.Quarantine != nil:
		return errQuarantined
	case now.Before(r.RetiredUntil):
		return errRetired
	}
	return nil
}

func (r *bar) touch(now time.Time) { r.ChangedAt = latest(now, r.ChangedAt.Add(time.Millisecond)) }

// barCopies is this replica's own copy of the bars in force. Losing a lease
// denies, but losing a bar would allow, so the copies are written back.
type barCopies struct {
	mu     sync.RWMutex
	copies map[string]bar
	// due holds the agents to compare with the store, unless all are.
	due    []string
	allDue bool
	bell   wait.Bell
}

// review has some agents' bars compared with the store, or with nil everyone's.
func (c *barCopies) review(agents []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.due = append(c.due, agents...); agents == nil || len(c.due) > maxDueBars {
		c.due, c.allDue = nil, true
	}
	c.bell.Ring()
}

// ahead returns the copy of an agent's bar if the store's record is behind it.
func (c *barCopies) ahead(agent string, s *standing, now time.Time) (bar, bool) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	copied, ok := c.copies[agent]
	return copied, ok && copied.refusal(now) != nil && (s == nil || s.Bar.ChangedAt.Before(copied.ChangedAt))
}

func (c *barCopies) onlyRetired(agent string) bool {
	c.mu.RLock()
	defer c.mu.RUnlock()
	copied, ok := c.copies[agent]
	return ok && copied.Quarantine == nil
}

func (c *barCopies) adopt(agent string, r bar, now time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case r.ChangedAt.Before(c.copies[agent].ChangedAt):
	case r.refusal(now) == nil:
		delete(c.copies, agent)
	case c.copies == nil:
		c.copies = map[string]bar{agent: r}
	default:
		c.copies[agent] = r
	}
}

// agentStanding returns an agent's standing, with any bar that the store has lost put back.
func (b *Broker) agentStanding(ctx context.Context, agent string) (*standing, error) {
	s, err := b.standings.Get(ctx, agentParty(agent))
	if err != nil {
		return nil, err
	}
	if _, lost := b.bars.ahead(agent, s, b.now()); lost {
		b.log.Warn("writing back a quarantine or retirement that the store lost", "agent", agent)
		return b.amendBar(ctx, agent, func(*standing) error { return nil })
	}
	if s == nil || !s.damaged {
		return s, nil
	}
	presumed, err := b.presumedBar(ctx, agent)
	return &standing{Bar: presumed, damaged: true}, err
}

// presumedBar stands in for the bar in a damaged record, for as long as the roll lists
// the agent. The roll does not say of which kind it was, so it is the stricter. Having
// no ChangedAt, it gives way to any replica's copy of the real one.
func (b *Broker) presumedBar(ctx context.Context, agent string) (bar, error) {
	for agents, err := range b.book.Pages(ctx, barRoll) {
		if err != nil {
			return bar{}, err
		}
		if slices.Contains(agents, agent) {
			return bar{Quarantine: &Quarantine{Agent: agent, Since: b.now(), Reason: "the record of its quarantine or retirement is damaged"}}, nil
		}
	}
	return bar{}, nil
}

// listBar puts an agent on the roll for as long as its bar is in force.
func (b *Broker) listBar(ctx context.Context, agent string, r bar) {
	if r.refusal(b.now()) == nil {
		return
	}
	until := r.RetiredUntil
	if r.Quarantine != nil {
		until = time.Time{}
	}
	_ = b.store.Enroll(ctx, lease.Roll{Name: barRoll}, agent, until) // a bar must not wait on its listing
}

// amendBar is [Broker.amend] for a change that may raise or lift an agent's bar.
func (b *Broker) amendBar(ctx context.Context, agent string, change func(*standing) error, alsoChanged ...string) (*standing, error) {
	s, err := b.amend(ctx, agentParty(agent), func(s *standing) error {
		if copied, lost := b.bars.ahead(agent, s, b.now()); lost {
			s.Bar, s.Generation = copied, newGeneration()
			if b.now().Before(copied.RetiredUntil) {
				s.Agent = nil
			}
		}
		if err := change(s); err != nil {
			return err
		}
		b.listBar(ctx, agent, s.Bar)
		return nil
	}, append(alsoChanged, kindBar+":"+agent)...)
	if err == nil {
		b.bars.adopt(agent, s.Bar, b.now())
	}
	return s, err
}

// keepBars keeps the copies and the store in step.
func (b *Broker) keepBars() {
	for b.bars.bell.Wait(b.life, time.Hour) {
		b.bars.mu.Lock()
		now := b.now()
		maps.DeleteFunc(b.bars.copies, func(_ string, r bar) bool { return b.bars.due == nil && r.refusal(now) == nil })
		agents, all := b.bars.due, b.bars.allDue
		if all {
			agents = slices.Collect(maps.Keys(b.bars.copies))
		}
		b.bars.due, b.bars.allDue = nil, false
		b.bars.mu.Unlock()

		err := b.compareBars(agents)
		if all && err == nil {
			for agents, listing := range b.book.Pages(b.life, barRoll) {
				err = errors.Join(err, listing, b.compareBars(agents))
			}
		}
		if err != nil && wait.For(b.life, time.Second) {
			b.bars.review(nil)
		}
	}
}

func (b *Broker) compareBars(agents []string) error {
	for _, agent := range agents {
		s, err := b.agentStanding(b.life, agent)
		if err != nil {
			return err
		}
		if s != nil && !s.damaged { // a copy of a presumed bar would outlast a retirement
			b.bars.adopt(agent, s.Bar, b.now())
		}
	}
	return nil
}

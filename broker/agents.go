package broker

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/leasegate/leasegate/broker/internal/bulk"
	"github.com/leasegate/leasegate/broker/internal/records"
	"github.com/leasegate/leasegate/crp"
	"github.com/leasegate/leasegate/internal/audit"
	"github.com/leasegate/leasegate/internal/authn"
	"github.com/leasegate/leasegate/lease"
)

const (
	registryRoll     = "registry"
	retirementPeriod = 24 * time.Hour

	maxAttributes     = 64
	maxAttributeBytes = 2 << 10
	maxRecordBytes    = 16 << 10
)

var attributeName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_-]{0,63}$`)

// registration is an agent's entry in the registry.
type registration struct {
	Consumer   string            `cbor:"1,keyasint,omitempty"`
	Subject    string            `cbor:"2,keyasint,omitempty"`
	Attributes map[string]string `cbor:"3,keyasint,omitempty"`
	ExpiresAt  time.Time         `cbor:"4,keyasint,omitzero"`
	UpdatedAt  time.Time         `cbor:"5,keyasint"`
	// Binding stays the same for as long as the agent is bound to one subject.
	Binding uint64 `cbor:"6,keyasint"`
}

func (r *registration) caller() lease.Caller {
	return lease.Caller{Consumer: r.Consumer, Subject: r.Subject}
}

func (r *registration) describe(id string) crp.Agent {
	return crp.Agent{ID: id, UpdatedAt: r.UpdatedAt, Registration: crp.Registration{
		Consumer: r.Consumer, Subject: r.Subject, Attributes: r.Attributes, ExpiresAt: r.ExpiresAt,
	}}
}

// Registry is the agent registry as one controller, or an operator, may see it.
type Registry struct {
	b     *Broker
	actor audit.Party
	// manages is nil for an operator.
	manages *authn.Manages
}

// RegistryFor returns the part of the registry that a caller manages.
func (b *Broker) RegistryFor(p Principal) (*Registry, error) {
	consumer := b.Config().Consumer(p.Caller.Consumer)
	r := &Registry{b: b, actor: audit.Party{Consumer: p.Caller.Consumer, Subject: p.Caller.Subject}}
	if p.IsSession() || consumer == nil || consumer.Manages == nil {
		return nil, r.refuse("", "this caller manages no agents")
	}
	r.manages = consumer.Manages
	return r, nil
}

// WholeRegistry returns all of the registry, for an operator.
func (b *Broker) WholeRegistry(operator string) *Registry {
	return &Registry{b: b, actor: audit.Party{Operator: operator}}
}

func (r *Registry) newRecord(event audit.Event, agent, decision string) *audit.Record {
	party := r.actor
	party.Identity = agent
	return &audit.Record{Event: event, Party: &party, Decision: decision, Via: "registry"}
}

func (r *Registry) refuse(agent, detail string) error {
	refusal := forbidden(crp.PolicyDenied, "not_managed", detail)
	record := r.newRecord(audit.Refusal, agent, refusal.Code)
	record.Reason, record.Status = detail, refusal.Status
	r.b.record(record)
	return refusal
}

// reaches reports whether a registration, which may be nil, is among the consumers that r manages.
func (r *Registry) reaches(agent *registration) bool {
	return r.manages == nil || agent == nil || agent.Consumer == "" || slices.Contains(r.manages.Consumers, agent.Consumer)
}

// lookUp returns the one spelling of an agent that r manages, and its registration if it has one.
func (r *Registry) lookUp(ctx context.Context, id string) (string, *registration, error) {
	id, err := agentName(id)
	if err != nil {
		return "", nil, err
	}
	if r.manages != nil && !r.manages.Agents.Match(id) {
		return "", nil, r.refuse(id, "the agent's name is not among those that this caller manages")
	}
	s, err := r.b.agentStanding(ctx, id)
	agent := s.registered(r.b.now())
	if !r.reaches(agent) {
		return "", nil, r.refuse(id, "the agent is bound to a consumer that this caller does not manage")
	}
	return id, agent, err
}

// Get returns a registered agent.
func (r *Registry) Get(ctx context.Context, id string) (crp.Agent, error) {
	id, agent, err := r.lookUp(ctx, id)
	if err != nil {
		return crp.Agent{}, err
	}
	if agent == nil {
		return crp.Agent{}, notFound("agent")
	}
	return agent.describe(id), nil
}

// List returns a page of registered agents. It can be short without being the last.
func (r *Registry) List(ctx context.Context, cursor string, limit int) (crp.AgentPage, error) {
	ids, next, err := r.b.store.Members(ctx, registryRoll, cursor, pageSize(limit))
	if errors.Is(err, lease.ErrConflict) {
		err = errCursor
	}
	ids = slices.DeleteFunc(ids, func(id string) bool { return r.manages != nil && !r.manages.Agents.Match(id) })
	// Past the cache, from which a long listing would push the agents that are at work.
	standings, reading := bulk.Map(ids, func(id string) (*standing, error) { return records.Read[standing](ctx, r.b.book, agentParty(id)) })
	page := crp.AgentPage{Agents: []crp.Agent{}, Cursor: next}
	for i, s := range standings {
		if agent := s.registered(r.b.now()); agent != nil && r.reaches(agent) {
			page.Agents = append(page.Agents, agent.describe(ids[i]))
		}
	}
	return page, cmp.Or(err, reading)
}

// Put registers or replaces an agent, and returns once every replica knows. A new
// subject ends the leases that rested on the old one.
func (r *Registry) Put(ctx context.Context, id string, asked crp.Registration) (crp.Agent, error) {
	b, ctx := r.b, context.WithoutCancel(ctx)
	id, _, err := r.lookUp(ctx, id)
	if err != nil {
		return crp.Agent{}, err
	}
	next, err := r.check(id, asked)
	if err != nil {
		return crp.Agent{}, err
	}
	changed, err := b.claim(ctx, id, next)
	if err != nil {
		return crp.Agent{}, err
	}
	record := r.newRecord(audit.Agent, id, "registered")
	record.Detail, record.ExpiresAt = next.summary(), next.ExpiresAt
	if b.audit.Write(record) != nil {
		return crp.Agent{}, errAudit
	}
	if err := b.store.Enroll(ctx, lease.Roll{Name: registryRoll}, id, next.ExpiresAt); err != nil {
		return crp.Agent{}, err
	}

	var old *registration
	_, err = b.amendBar(ctx, id, func(s *standing) error {
		if old, next.Binding = s.registered(next.UpdatedAt), newGeneration(); !r.reaches(old) {
			return conflict("another controller has just registered the agent")
		}
		if old != nil && old.caller().Is(next.caller()) {
			next.Binding = old.Binding
		}
		if s.Agent = next; !s.Bar.RetiredUntil.IsZero() {
			s.Bar.RetiredUntil = time.Time{}
			s.Bar.touch(next.UpdatedAt)
		}
		return nil
	}, changed...)
	if err == nil && old != nil && old.Binding != next.Binding {
		b.unclaim(ctx, id, old)
		if ended := b.sweep(ctx, LeaseFilter{Agent: id}); len(ended) > 0 {
			record = r.newRecord(audit.Revoke, id, "rebound")
			record.Affected = ended
			b.record(record)
		}
	}
	return next.describe(id), err
}

// summary leaves out the attributes' values, which are not ours to copy into a log.
func (r *registration) summary() string {
	return "consumer=" + r.Consumer + " subject=" + r.Subject + " attributes=" + strings.Join(slices.Sorted(maps.Keys(r.Attributes)), ",")
}

func (r *Registry) check(id string, asked crp.Registration) (*registration, error) {
	next := &registration{Consumer: asked.Consumer, Subject: asked.Subject, Attributes: asked.Attributes, ExpiresAt: asked.ExpiresAt.UTC(), UpdatedAt: r.b.now()}
	if next.Consumer == "" && next.Subject != "" && r.manages != nil && len(r.manages.Consumers) == 1 {
		next.Consumer = r.manages.Consumers[0]
	}
	if err := lease.CheckIdentity(next.Subject); err != nil {
		return nil, invalid("subject: %v", err)
	}
	switch {
	case id == crp.Self:
		return nil, invalid(`an agent cannot be named "self"`)
	case !r.reaches(next):
		return nil, r.refuse(id, "the consumer is not among those that this caller manages")
	case next.Consumer == "" && next.Subject != "":
		return nil, invalid("consumer: is required with a subject")
	case !next.ExpiresAt.IsZero() && !next.ExpiresAt.After(next.UpdatedAt):
		return nil, invalid("expiresAt: is in the past")
	case len(next.Attributes) > maxAttributes:
		return nil, invalid("attributes: may hold %d at most", maxAttributes)
	}
	total := 0
	for _, name := range slices.Sorted(maps.Keys(next.Attributes)) {
		size := len(next.Attributes[name])
		switch total += len(name) + size; {
		case !attributeName.MatchString(name):
			return nil, invalid("attributes: %.80q is not a name of up to 64 letters, digits, - and _", name)
		case size > maxAttributeBytes:
			return nil, invalid("attributes.%s: is longer than %d bytes", name, maxAttributeBytes)
		case total > maxRecordBytes:
			return nil, invalid("attributes: are longer than %d bytes together", maxRecordBytes)
		}
	}
	return next, nil
}

// Retire ends all that an agent holds or has delegated, registered or not, and
// refuses its name for a day or until it is registered again. It can be repeated.
func (r *Registry) Retire(ctx context.Context, id string) (crp.Retirement, error) {
	b, ctx := r.b, context.WithoutCancel(ctx)
	id, _, err := r.lookUp(ctx, id)
	if err != nil {
		return crp.Retirement{}, err
	}
	now := b.now()
	var old *registration
	_, err = b.amendBar(ctx, id, func(s *standing) error {
		old, s.Agent, s.Generation, s.Bar.RetiredUntil = s.Agent, nil, newGeneration(), now.Add(retirementPeriod)
		s.Bar.touch(now)
		return nil
	})
	if err == nil && old != nil {
		b.unclaim(ctx, id, old)
		_ = b.store.Strike(ctx, registryRoll, id) // listing skips it anyway
	}
	affected, err := b.cleanUp(ctx, LeaseFilter{Agent: id}, r.newRecord(audit.Agent, id, "retired"), err)
	return crp.Retirement{ID: id, Retired: true, Until: now.Add(retirementPeriod), AffectedLeases: affected}, err
}

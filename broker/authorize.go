package broker

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/leasegate/leasegate/crp"
	"github.com/leasegate/leasegate/internal/config"
	"github.com/leasegate/leasegate/internal/policy"
	"github.com/leasegate/leasegate/lease"
)

func serviceOf(cfg *config.Config, name string) (*config.Service, error) {
	if service := cfg.Service(name); service != nil {
		return service, nil
	}
	err := crpErrorf(crp.ServiceNotFound, "there is no service %q", name)
	err.Data.Hint = "crp/list shows the services that you may use"
	return nil, err
}

// question is what policy is asked about a lease. Its time is that of the grant,
// so that every replica comes to the same answer whenever it asks.
func question(service *config.Service, l *lease.Lease, agent *registration) policy.Request {
	q := policy.Request{
		Caller: l.Caller, Self: l.Self, Identity: l.Terms.Identity,
		Service: service.Name, Classification: service.Classification,
		Offered: service.ScopeNames, Scopes: l.Terms.Scopes,
		Lifetime: l.Lifetime(), Depth: l.Depth, Context: l.Context, Now: l.GrantedAt,
	}
	if agent != nil {
		q.Agent = agent.Attributes
	}
	if mandate := l.Caller.Mandate; mandate != nil {
		q.Offered = slices.DeleteFunc(slices.Clone(q.Offered), func(scope string) bool { return !slices.Contains(mandate.Scopes, scope) })
	}
	return q
}

// judge returns what policy says of a lease, and as an error anything but a yes.
// A decision to require approval is a yes here.
func judge(cfg *config.Config, service *config.Service, l *lease.Lease, agent *registration) (policy.Decision, error) {
	q := question(service, l, agent)
	decision := cfg.Policy.Decide(q)
	switch {
	case decision.Effect == policy.Quarantine:
		return decision, errQuarantined
	case decision.Effect == policy.Deny && decision.ForScopes:
		return decision, crp.NewError(crp.ScopeUnavailable, decision.Reason)
	case decision.Effect == policy.Deny:
		return decision, crp.NewError(crp.PolicyDenied, decision.Reason)
	}
	return decision, checkMandate(l.Caller.Mandate, service, q.Offered)
}

// checkMandate refuses a service that the caller's owner has ruled out, or on
// which one of the owner's constraints could not be checked.
func checkMandate(mandate *lease.Mandate, service *config.Service, offered []string) error {
	isUpstream := func(domain string) bool {
		return service.URL != nil && strings.EqualFold(domain, service.URL.Hostname())
	}
	switch {
	case mandate == nil:
	case len(offered) == 0:
		return crp.NewError(crp.ScopeUnavailable, "the delegation names none of the service's scopes")
	case mandate.Domains != nil && !slices.ContainsFunc(mandate.Domains, isUpstream):
		return crp.NewError(crp.PolicyDenied, "the delegation's allowedDomains leave out the service's host")
	case mandate.MaxValue != nil && (service.TransactionValue == nil || service.IsDatabase()):
		return crp.NewError(crp.PolicyDenied, "the delegation's maxTransactionValue cannot be checked: the service has no transaction_value")
	}
	return nil
}

// approved reports whether the consent that a lease carries still covers it.
func approved(l *lease.Lease) bool {
	return l.Approval != nil && l.Approval.Identity == l.Terms.Identity && !l.ExpiresAt.After(l.Approval.NotAfter)
}

// verdict is whether one configuration allows a lease that has been granted.
type verdict struct {
	config  *config.Config
	agent   *registration
	refusal *Refusal
}

// allowed says why the configuration no longer allows a chain, or nil. It asks
// policy only when the configuration or an agent has changed.
func (b *Broker) allowed(ctx context.Context, cfg *config.Config, c chain) error {
	for _, l := range c {
		v := l.verdict.Load()
		if v == nil || v.config != cfg || v.agent != l.agent {
			if l.Caller.Mandate != nil && b.vouch != nil {
				if err := b.vouch(ctx, l.Caller); err != nil {
					return forbidden(crp.PolicyDenied, "delegation_invalid", "the owner's delegation is revoked, or its status cannot be checked")
				}
			}
			v = &verdict{config: cfg, agent: l.agent, refusal: rejudge(cfg, l)}
			l.verdict.Store(v)
		}
		if v.refusal != nil {
			return v.refusal
		}
	}
	return nil
}

func rejudge(cfg *config.Config, l link) *Refusal {
	refusal := forbidden(crp.PolicyDenied, "lease_not_allowed", "the configuration no longer allows this lease")
	service, consumer := cfg.Service(l.Terms.Service), cfg.Consumer(l.Caller.Consumer)
	if service == nil || consumer == nil || !consumer.Accepts(l.Caller.Subject) || consumer.Managed != (l.Binding != 0) {
		return refusal
	}
	decision, err := judge(cfg, service, l.Lease, l.agent)
	if err != nil || decision.Effect == policy.RequireApproval && !approved(l.Lease) ||
		len(decision.Scopes) != len(l.Terms.Scopes) { // a lease from before the service had scopes
		return refusal
	}
	return nil
}

// authorize decides on a lease that is about to be granted or renewed, sets its
// scopes, and carries out a quarantine that policy calls for.
func (b *Broker) authorize(ctx context.Context, cfg *config.Config, service *config.Service, l *lease.Lease) (policy.Decision, *registration, error) {
	if mandate := l.Caller.Mandate; mandate != nil {
		if l.EndBy(mandate.NotAfter); !l.ExpiresAt.After(l.GrantedAt) {
			return policy.Decision{}, nil, crp.NewError(crp.PolicyDenied, "the delegation has expired")
		}
	}
	agent, err := b.unbarred(ctx, l)
	if err != nil {
		return policy.Decision{}, nil, err
	}
	decision, err := judge(cfg, service, l, agent)
	if errors.Is(err, errQuarantined) {
		for _, culprit := range culprits(l, decision) {
			if err := b.trip(ctx, l.Caller.Consumer, culprit, decision); err != nil {
				b.log.Error("a quarantine was not confirmed", "agent", culprit, "error", err)
			}
		}
	}
	if err == nil {
		l.Terms.Scopes = decision.Scopes
	}
	return decision, agent, err
}

// unbarred fails if one of a lease's agents may not have it, and otherwise
// returns the registration whose attributes apply.
func (b *Broker) unbarred(ctx context.Context, l *lease.Lease) (agent *registration, err error) {
	for i, name := range agentsOf(l) {
		s, err := b.agentStanding(ctx, name)
		if err != nil {
			return nil, err
		}
		if s == nil {
			continue
		}
		if err := s.Bar.refusal(l.GrantedAt); err != nil {
			return nil, err
		}
		if i == 0 {
			agent = attributesFor(l, s.registered(l.GrantedAt))
		}
	}
	return agent, nil
}

// culprits names whom a quarantine grant falls on. Naming an identity that one may
// not use harms only oneself, and a platform is not stopped for one of its agents.
func culprits(l *lease.Lease, decision policy.Decision) []string {
	switch {
	case l.Terms.Identity == "" || decision.MayName && l.Binding != 0:
		return agentsOf(l)
	case decision.MayName:
		return []string{l.Terms.Identity}
	}
	return agentsOf(&lease.Lease{Caller: l.Caller, Self: l.Self})
}

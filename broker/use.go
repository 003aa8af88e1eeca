package broker

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/leasegate/leasegate/crp"
	"github.com/leasegate/leasegate/internal/audit"
	"github.com/leasegate/leasegate/internal/authn"
	"github.com/leasegate/leasegate/internal/config"
	"github.com/leasegate/leasegate/internal/policy"
	"github.com/leasegate/leasegate/lease"
	"github.com/leasegate/leasegate/secret"
)

// Use grants a lease. It mints before it answers, so a lease that it returns works.
func (b *Broker) Use(ctx context.Context, p Principal, params *crp.UseParams) (*crp.Handle, *crp.Error) {
	record := p.newRecord(audit.Grant, crp.MethodUse)
	handle, err := b.use(ctx, p, params, record)
	if err != nil {
		record.Lease = "" // there is none
		return nil, b.refuse(record, err)
	}
	return handle, nil
}

func (b *Broker) use(ctx context.Context, p Principal, params *crp.UseParams, record *audit.Record) (*crp.Handle, error) {
	cfg := b.Config()
	a, err := parseAsk(params)
	if err != nil {
		return nil, err
	}
	record.Service, record.Identity, record.Scopes = a.terms.Service, a.terms.Identity, a.terms.Scopes
	record.Context = contextOf(params)
	record.TraceID = cmp.Or(traceOf(record.Context), record.TraceID)

	l, ancestors, err := b.draft(ctx, cfg, p, &a)
	if err != nil {
		return nil, err
	}
	if record.Context == nil && len(ancestors) > 0 {
		record.Context = ancestors[0].Context
	}
	l.Context = record.Context
	record.Party = b.partyOf(l, ancestors)

	service := cfg.Service(l.Terms.Service)
	decision, agent, err := b.authorize(ctx, cfg, service, l)
	record.Grant = decision.Grant
	if err = cmp.Or(err, checkTerms(service, l.Terms)); err != nil {
		return nil, err
	}
	if l.Depth == 0 {
		if l.Terms.User, err = verifyUser(ctx, service, l.Terms.SubjectToken.Value); err != nil {
			return nil, err
		}
		record.User = cmp.Or(l.Terms.User, record.User)
	}
	source, err := b.sourceOf(ctx, service, l, agent, record.Party)
	if err != nil {
		return nil, err
	}
	var consent *Approval
	if decision.Effect == policy.RequireApproval && !approved(l) {
		if consent, err = b.seekApproval(ctx, l, a.ttlOn(service), decision, record); err != nil {
			return nil, err
		}
	}
	if _, _, err := b.tokens.Credential(ctx, source, new(l.ID.Key())); err != nil {
		return nil, err
	}
	session, err := b.issue(ctx, l, consent, record)
	if err != nil {
		return nil, err
	}
	return newHandle(cfg, service, l, session), nil
}

// draft works out the lease that is asked for, before policy has seen it.
func (b *Broker) draft(ctx context.Context, cfg *config.Config, p Principal, a *ask) (*lease.Lease, chain, error) {
	now := b.now()
	if a.parent != "" {
		return b.draftChild(ctx, cfg, p, a, now)
	}
	if p.IsSession() {
		return nil, nil, errSessionOnly()
	}
	service, err := serviceOf(cfg, a.terms.Service)
	if err != nil {
		return nil, nil, err
	}
	self, binding, err := b.selfOf(ctx, cfg, p.Caller, now)
	if err = cmp.Or(err, a.resolveSelf(self)); err != nil {
		return nil, nil, err
	}
	l := a.root(service, p.Caller, self, now)
	l.Binding = binding
	return l, nil, nil
}

func (b *Broker) draftChild(ctx context.Context, cfg *config.Config, p Principal, a *ask, now time.Time) (*lease.Lease, chain, error) {
	parent, err := b.own(ctx, p, a.parent)
	if err != nil {
		return nil, nil, err
	}
	ancestors, err := b.usable(ctx, cfg, nil, parent, now)
	if err = cmp.Or(err, a.resolveSelf(parent.Self)); err != nil {
		return nil, nil, err
	}
	service := cfg.Service(parent.Terms.Service)
	switch {
	case service.RequireSession && !p.IsSession():
		return nil, nil, crp.NewError(crp.PolicyDenied, "this service demands the parent's sessionToken as the bearer to delegate")
	case p.IsSession() && a.terms.Identity != "" && a.terms.Identity != parent.Terms.Identity:
		return nil, nil, crp.NewError(crp.PolicyDenied, "a session token cannot name another identity")
	}

	// The root holds the user's current token, since a renewal may have replaced it.
	from := *parent.Lease
	from.Terms.SubjectToken = ancestors.root().Terms.SubjectToken
	a.terms.MaxDepth = min(a.terms.MaxDepth, service.MaxDelegationDepth)
	child, err := from.Child(a.terms, now, a.ttlOn(service))
	switch {
	case errors.Is(err, lease.ErrTooDeep):
		return nil, nil, crp.NewError(crp.DelegationDepthExceeded, err.Error())
	case errors.Is(err, lease.ErrWiderScope):
		return nil, nil, crp.NewError(crp.ScopeUnavailable, err.Error())
	case err != nil:
		return nil, nil, crp.NewError(crp.PolicyDenied, err.Error())
	}
	child.Caller = p.Caller // its claims and mandate as they are now
	child.EndBy(ancestors.expiresAt())
	return child, ancestors, nil
}

// usable is [Broker.live] for a lease that the configuration must also allow.
func (b *Broker) usable(ctx context.Context, cfg *config.Config, c chain, h *held, now time.Time) (chain, error) {
	c, err := b.live(ctx, c, h, now)
	if err != nil {
		return nil, err
	}
	return c, b.allowed(ctx, cfg, c)
}

// checkTerms refuses terms that the service's credential cannot honour.
func checkTerms(service *config.Service, terms lease.Terms) error {
	switch credential := service.Credential; {
	case credential.PerIdentity() && terms.Identity == "":
		return crp.InvalidField("identityScope", "is required: this service has a credential for each identity")
	case terms.Identity != "" && !credential.PerIdentity() && !credential.Shared():
		err := crp.NewError(crp.CredentialUnavailable, "this service has one credential, which cannot tell identities apart")
		err.Data.Hint = "leave identityScope out, or set shared: true on the credential"
		return err
	case terms.Routes != nil && service.IsDatabase():
		return crp.InvalidField("limits.routes", "cannot be enforced on a database")
	}
	return nil
}

// verifyUser names the user behind a subjectToken, where the service can verify it.
func verifyUser(ctx context.Context, service *config.Service, token secret.Value) (string, error) {
	if token.IsZero() || service.SubjectToken == nil {
		return "", nil
	}
	user, _, err := service.SubjectToken.Verify(ctx, token.Reveal())
	switch {
	case errors.Is(err, authn.ErrUnavailable):
		return "", unavailable(crp.ProviderError, "issuer_unavailable", "the keys of the subjectToken's issuer cannot be fetched")
	case err != nil:
		return "", crp.InvalidField("subjectToken", "could not be verified")
	}
	return user, nil
}

// issue stores and audits a lease that may be granted, and returns its session token.
func (b *Broker) issue(ctx context.Context, l *lease.Lease, consent *Approval, record *audit.Record) (session string, err error) {
	key := l.ID.Key()
	session, l.Session = lease.NewSession(key)
	if err := b.stamp(ctx, l); err != nil {
		return "", err
	}
	l.Epoch = b.store.Epoch()
	if err := b.takeApproval(ctx, consent, l, record); err != nil {
		return "", err
	}
	if l.Depth > 0 {
		l.Terms.SubjectToken = secret.Sealable{} // the root keeps it
	}
	if err = capped(b.store.CreateLease(ctx, b.entry(l)), "the caller holds as many leases as it may; release some"); err == nil {
		record.Decision, record.Scopes, record.ExpiresAt = string(policy.Allow), l.Terms.Scopes, l.ExpiresAt
		if b.write(record) == nil {
			return session, nil
		}
		_, _ = b.revoke(ctx, key) // tidiness only: nobody has seen its ID
		err = errAudit
	}
	b.returnApproval(ctx, consent)
	return "", err
}

func newHandle(cfg *config.Config, service *config.Service, l *lease.Lease, session string) *crp.Handle {
	handle := &crp.Handle{
		Lease: describe(service, l), ProxyBaseURL: baseURL(cfg, l.ID), SessionToken: session,
		Service: service.Name, GrantedScopes: append([]string{}, l.Terms.Scopes...),
		CredentialDescriptor: crp.Descriptor{
			Type:           credentialType(service),
			Brokered:       service.Credential.Brokered(),
			AutoRefresh:    service.Credential.Brokered(),
			Classification: service.Classification,
		},
	}
	if env := crp.Env(service.Env); len(env.BaseURL)+len(env.APIKey) > 0 {
		handle.Env = &env
	}
	if service.IsDatabase() && cfg.Postgres != nil {
		handle.PostgresURL = cfg.Postgres.PublicURL
	} else if !service.IsDatabase() && cfg.ForwardProxy != nil {
		handle.ForwardProxyURL = cfg.ForwardProxy.PublicURL
	}
	return handle
}

func describe(service *config.Service, l *lease.Lease) crp.Lease {
	return crp.Lease{
		ID: string(l.ID), ExpiresAt: l.ExpiresAt, TTL: seconds(l.ExpiresAt.Sub(l.GrantedAt)),
		Renewable: l.Lifetime() < service.MaxLifetime, DelegationDepth: l.Depth,
	}
}

func baseURL(cfg *config.Config, id lease.ID) string {
	return cfg.PublicURL + ProxyPrefix + string(id)
}

// credentialType is the service's among the types that CRP names.
func credentialType(service *config.Service) string {
	return cmp.Or(service.Credential.StaticType(), "oauth_bearer")
}

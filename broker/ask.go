package broker

import (
	"bytes"
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/leasegate/leasegate/crp"
	"github.com/leasegate/leasegate/internal/config"
	"github.com/leasegate/leasegate/lease"
	"github.com/leasegate/leasegate/secret"
)

// What a caller may send.
const (
	defaultTTL           = 15 * time.Minute
	maxNameBytes         = 512
	maxScopes            = 256
	maxRoutes            = 64
	maxContextBytes      = 8 << 10
	maxSubjectTokenBytes = 64 << 10
	maxDetailBytes       = 2 << 10
	// maxLimit is exact in a float64, which is all that a Redis script has.
	maxLimit = 1 << 52
)

// ask is the parameters of crp/use, checked.
type ask struct {
	terms  lease.Terms
	ttl    time.Duration
	parent lease.ID
}

func parseAsk(p *crp.UseParams) (ask, error) {
	a := ask{terms: lease.Terms{
		Service:      p.Service,
		Identity:     lease.Canonical(p.IdentityScope),
		Scopes:       slices.Compact(slices.Sorted(slices.Values(p.Scopes))),
		MaxDepth:     math.MaxInt,
		SubjectToken: secret.Sealable{Value: secret.New(p.SubjectToken)},
	}}
	if d := p.Delegation; d != nil {
		a.parent = lease.ID(d.ParentLeaseID)
		if d.MaxDepth != nil {
			a.terms.MaxDepth = *d.MaxDepth
		}
	}
	if err := lease.CheckIdentity(p.IdentityScope); err != nil {
		return ask{}, crp.InvalidField("identityScope", err.Error())
	}
	switch {
	case p.Service == "" && a.parent == "":
		return ask{}, crp.InvalidField("service", "is required")
	case len(p.Scopes) > maxScopes:
		return ask{}, crp.InvalidField("scopes", fmt.Sprintf("may hold %d at most", maxScopes))
	case slices.ContainsFunc(p.Scopes, func(scope string) bool { return scope == "" || len(scope) > maxNameBytes }):
		return ask{}, crp.InvalidField("scopes", fmt.Sprintf("each must be 1 to %d bytes", maxNameBytes))
	case a.terms.MaxDepth < 0:
		return ask{}, crp.InvalidField("delegation.maxDepth", "cannot be negative")
	case contextOf(p) != nil && p.Context[0] != '{':
		return ask{}, crp.InvalidField("context", "must be an object")
	}
	var err error
	if a.ttl, err = parseTTL(p.TTL); err != nil {
		return ask{}, err
	}
	return a, cmp.Or(
		atMost("service", len(p.Service), maxNameBytes),
		atMost("context", len(p.Context), maxContextBytes),
		atMost("subjectToken", len(p.SubjectToken), maxSubjectTokenBytes),
		a.setLimits(p.Limits),
	)
}

func contextOf(p *crp.UseParams) []byte {
	if len(p.Context) == 0 || bytes.Equal(p.Context, []byte("null")) {
		return nil
	}
	return p.Context
}

func atMost(field string, size, limit int) error {
	if size > limit {
		return crp.InvalidField(field, fmt.Sprintf("is longer than %d bytes", limit))
	}
	return nil
}

func parseTTL(ttl *int64) (time.Duration, error) {
	switch {
	case ttl == nil:
		return defaultTTL, nil
	case *ttl <= 0:
		return 0, crp.InvalidField("ttl", "must be a positive number of seconds")
	}
	return time.Duration(min(*ttl, math.MaxInt32)) * time.Second, nil
}

func (a *ask) setLimits(limits *crp.Limits) error {
	if limits == nil {
		return nil
	}
	if limits.Routes != nil && (len(limits.Routes) == 0 || len(limits.Routes) > maxRoutes) {
		return crp.InvalidField("limits.routes", fmt.Sprintf("must hold 1 to %d routes", maxRoutes))
	}
	for i, text := range limits.Routes {
		route, err := lease.ParseRoute(text)
		if err != nil {
			return crp.InvalidField(fmt.Sprintf("limits.routes[%d]", i), err.Error())
		}
		a.terms.Routes = append(a.terms.Routes, route)
	}
	return cmp.Or(
		setLimit("limits.uses", limits.Uses, &a.terms.Limits.Uses),
		setLimit("limits.ratePerMinute", limits.RatePerMinute, &a.terms.Limits.RatePerMinute),
		setLimit("limits.concurrency", limits.Concurrency, &a.terms.Limits.Concurrency),
	)
}

func setLimit(field string, asked, limit *int64) error {
	switch {
	case asked == nil:
	case *asked <= 0:
		return crp.InvalidField(field, "must be positive")
	default:
		*limit = min(*asked, maxLimit)
	}
	return nil
}

// ttlOn is the time asked for, as far as the service allows.
func (a *ask) ttlOn(service *config.Service) time.Duration {
	return min(a.ttl, service.MaxTTL, service.MaxLifetime)
}

// resolveSelf replaces "self" with the caller's own identity.
func (a *ask) resolveSelf(self string) error {
	if a.terms.Identity != crp.Self {
		return nil
	}
	if a.terms.Identity = self; self == "" {
		return crp.NewError(crp.PolicyDenied, `"self" needs a caller with a subject, and a plain token has none`)
	}
	return nil
}

// root drafts a lease that has no parent.
func (a *ask) root(service *config.Service, caller lease.Caller, self string, now time.Time) *lease.Lease {
	terms := a.terms
	terms.Limits = terms.Limits.Within(service.Limits)
	terms.MaxDepth = min(terms.MaxDepth, service.MaxDelegationDepth)
	return &lease.Lease{
		ID: lease.NewID(), Caller: caller, Self: self, Terms: terms,
		CreatedAt: now, GrantedAt: now, ExpiresAt: now.Add(a.ttlOn(service)),
	}
}

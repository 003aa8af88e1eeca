package broker

import (
	"cmp"
	"time"

	"github.com/leasegate/leasegate/crp"
	"github.com/leasegate/leasegate/internal/config"
	"github.com/leasegate/leasegate/internal/policy"
	"github.com/leasegate/leasegate/lease"
)

// Hypothesis is a call of crp/use that nobody has made. It stands in for what a
// running gateway would find in its store.
type Hypothesis struct {
	Caller lease.Caller
	Params crp.UseParams
	// Self is the agent that the caller is bound to, for a managed consumer.
	Self string
	// Attributes are those of the identity in the registry.
	Attributes map[string]string
	// Depth is the lease's delegation depth.
	Depth int
	Now   time.Time
}

// Explanation is what a [Hypothesis] would get.
type Explanation struct {
	// Refusal is the error that the call would end in, or nil if it would get a lease.
	Refusal *crp.Error
	// Decision and Steps are zero if the call would not get as far as policy.
	Decision policy.Decision
	Steps    []policy.Step
	Identity string
	TTL      time.Duration
	Limits   lease.Limits
}

// Explain runs the checks of crp/use that need no store and no secret.
func Explain(cfg *config.Config, h Hypothesis) Explanation {
	var e Explanation
	if err := e.fill(cfg, h); err != nil {
		e.Refusal = asCRP(err)
	}
	return e
}

func (e *Explanation) fill(cfg *config.Config, h Hypothesis) error {
	a, err := parseAsk(&h.Params)
	if err != nil {
		return err
	}
	service, err := serviceOf(cfg, a.terms.Service)
	if err != nil {
		return err
	}
	self, binding := h.Caller.Subject, uint64(0)
	if consumer := cfg.Consumer(h.Caller.Consumer); consumer != nil && consumer.Managed {
		if self, binding = h.Self, 1; self == "" {
			return errUnbound()
		}
	}
	self = lease.Canonical(self)
	if err := a.resolveSelf(self); err != nil {
		return err
	}
	l := a.root(service, h.Caller, self, h.Now)
	l.Binding, l.Depth, l.Context = binding, h.Depth, contextOf(&h.Params)
	e.Identity, e.TTL, e.Limits = l.Terms.Identity, l.Lifetime(), l.Terms.Limits
	if l.Depth > l.Terms.MaxDepth {
		return crp.NewError(crp.DelegationDepthExceeded, lease.ErrTooDeep.Error())
	}

	agent := attributesFor(l, &registration{Attributes: h.Attributes})
	_, e.Steps = cfg.Policy.Explain(question(service, l, agent))
	e.Decision, err = judge(cfg, service, l, agent)
	if err = cmp.Or(err, checkTerms(service, l.Terms)); err == nil && e.Decision.Effect == policy.RequireApproval {
		err = crp.NewError(crp.RequireApproval, e.Decision.Reason)
	}
	return err
}

package policy

import (
	"fmt"
	"slices"

	"github.com/leasegate/leasegate/lease"
)

// Decide answers a request. Where the answer is Allow or RequireApproval, asking
// again for the scopes that it returns gives the same answer.
func (p *Policy) Decide(req Request) Decision {
	t := newTrial(req)
	return p.decide(t, p.candidates(&t.Request))
}

// trial is one request on its way to a decision. Its Scopes become the effective ones.
type trial struct {
	facts
	// steps is filled only for Explain, by position.
	steps []Step
}

func newTrial(req Request) *trial {
	req.Identity, req.Self = lease.Canonical(req.Identity), lease.Canonical(req.Self)
	req.Scopes = sortedSet(req.Scopes)
	return &trial{facts: facts{Request: req}}
}

func (p *Policy) decide(t *trial, candidates []*rule) Decision {
	var allows, restrictions []*rule
	for _, r := range candidates {
		switch field := r.mismatch(&t.Request); {
		case field != "":
			t.note(r, field, nil)
		case r.Effect == Allow:
			allows = append(allows, r)
		default:
			restrictions = append(restrictions, r)
		}
	}

	asked := t.Scopes
	decision := t.allow(allows)
	allowed := decision.Effect == Allow
	if !allowed {
		// Nothing is given, so a tripwire sees only what the caller spelled out.
		t.Scopes = asked
	}
	for _, r := range restrictions {
		holds, err := t.holds(r)
		switch {
		case err != nil:
			decision.tighten(failure(r))
		case holds:
			decision.tighten(restriction(r))
		}
	}
	if decision.Effect == Allow || decision.Effect == RequireApproval {
		decision.Scopes = t.Scopes
	}
	decision.MayName = t.Identity != "" && (allowed || p.mayName(t))
	return decision
}

// allow decides by the allow rules alone, and settles the effective scopes.
func (t *trial) allow(rules []*rule) Decision {
	if len(rules) == 0 {
		return Decision{Effect: Deny, Reason: "no grant allows " + t.describe()}
	}
	asked := len(t.Scopes) > 0
	if !asked {
		if t.Scopes = sortedSet(covered(t.Offered, rules)); len(t.Scopes) == 0 && len(t.Offered) > 0 {
			for _, r := range rules {
				t.note(r, "scopes", nil)
			}
			return Decision{Effect: Deny, ForScopes: true, Reason: "no grant allows any scope of " + t.describe()}
		}
	}
	// Conditions see the scopes, and decide which rules give them. So a request
	// for everything sheds scopes until it is one that could have been asked.
	for {
		holding, refused, broken := t.sift(rules)
		given := covered(t.Scopes, holding)
		missing := slices.IndexFunc(t.Scopes, func(scope string) bool {
			return !slices.Contains(given, scope) || !slices.Contains(t.Offered, scope)
		})
		switch {
		case broken != nil:
			return failure(broken)
		case missing < 0 && len(holding) > 0:
			return Decision{Effect: Allow, Grant: holding[0].Name}
		case refused == len(rules):
			return Decision{Effect: Deny, Reason: "no grant's condition allows " + t.describe()}
		case asked || len(given) == 0:
			reason := fmt.Sprintf("no grant allows the scope %q of %s", t.Scopes[missing], t.describe())
			return Decision{Effect: Deny, ForScopes: true, Reason: reason}
		}
		t.Scopes = given
	}
}

// sift returns the rules that hold, how many their own condition refused, and
// the first whose condition failed.
func (t *trial) sift(rules []*rule) (holding []*rule, refused int, broken *rule) {
	for _, r := range rules {
		switch holds, err := t.holds(r); {
		case holds:
			holding = append(holding, r)
		case err != nil && broken == nil:
			broken = r
		case r.concerns(t.Scopes):
			refused++
		}
	}
	return holding, refused, broken
}

// holds finishes matching a rule: by the scopes as they stand, then by its condition.
func (t *trial) holds(r *rule) (bool, error) {
	if !r.concerns(t.Scopes) {
		t.note(r, "scopes", nil)
		return false, nil
	}
	holds, err := r.condition.eval(&t.facts)
	if holds {
		t.note(r, "", nil)
	} else {
		t.note(r, "when", err)
	}
	return holds, err
}

// mayName looks through the allow rules of every service. Conditions count, or
// a caller whom only a condition confines could have any agent quarantined.
func (p *Policy) mayName(t *trial) bool {
	index := p.consumers[t.Caller.Consumer]
	if index == nil {
		return false
	}
	names := func(r *rule) bool {
		if !r.matchesIdentity(&t.Request) {
			return false
		}
		holds, _ := r.condition.eval(&t.facts)
		return holds
	}
	may := t.Identity == t.Self && slices.ContainsFunc(index.allows.self, names)
	index.allows.names.visit(t.Identity, func(rules *[]*rule) { may = may || slices.ContainsFunc(*rules, names) })
	return may
}

// tighten takes the stricter decision. Of two alike it keeps the first that a grant made.
func (d *Decision) tighten(other Decision) {
	if by := other.Effect.strictness() - d.Effect.strictness(); by > 0 || by == 0 && d.Grant == "" {
		*d = other
	}
}

func restriction(r *rule) Decision {
	reason := "denied by "
	switch r.Effect {
	case RequireApproval:
		reason = "an operator's approval is required by "
	case Quarantine:
		reason = "quarantined by "
	}
	return Decision{Effect: r.Effect, Grant: r.Name, Reason: reason + r.Name}
}

// failure keeps the cause from the caller, since it can quote the condition.
func failure(r *rule) Decision {
	return Decision{Effect: Deny, Grant: r.Name, Reason: "the condition of " + r.Name + " could not be evaluated"}
}

func (t *trial) describe() string {
	if t.Identity == "" {
		return fmt.Sprintf("%q for consumer %q", t.Service, t.Caller.Consumer)
	}
	return fmt.Sprintf("%q as %q for consumer %q", t.Service, t.Identity, t.Caller.Consumer)
}

package policy

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/leasegate/leasegate/crp"
	"github.com/leasegate/leasegate/lease"
)

// Policy is a compiled list of grants. It never changes, and is safe for concurrent use.
type Policy struct {
	rules []*rule
	// consumers holds each consumer's rules, and under "" those that bind everyone.
	consumers map[string]*consumerIndex
}

// Problem is a mistake in one field of the grant at position Grant.
type Problem struct {
	Grant          int
	Field, Message string
}

// Compile checks grants and indexes them. With any problem, there is no policy.
func Compile(grants []Grant) (*Policy, []Problem) {
	p := &Policy{consumers: map[string]*consumerIndex{}}
	var problems []Problem
	conditions := conditions{}
	taken := map[string]bool{}
	for i, grant := range grants {
		report := func(field, message string) { problems = append(problems, Problem{i, field, message}) }
		r := newRule(i, grant)
		r.check(report)
		if taken[r.Name] {
			report("name", fmt.Sprintf("another grant is named %q", r.Name))
		}
		taken[r.Name] = true
		if r.When != "" {
			var err error
			if r.condition, err = conditions.compile(r.When); err != nil {
				report("when", err.Error())
			}
		}
		p.rules = append(p.rules, r)
		entry(p.consumers, r.Consumer).add(r)
	}
	if problems != nil {
		return nil, problems
	}
	return p, nil
}

// rule is a grant with its defaults filled in and its condition compiled.
type rule struct {
	Grant
	position int
	// names is Identities without "self", and self whether that was among them.
	names     lease.Patterns
	self      bool
	condition *condition
}

func newRule(position int, grant Grant) *rule {
	grant.Name = cmp.Or(grant.Name, fmt.Sprintf("grants[%d]", position))
	grant.Effect = cmp.Or(grant.Effect, Allow)
	names := slices.DeleteFunc(slices.Clone(grant.Identities), func(p lease.Pattern) bool { return p == crp.Self })
	return &rule{Grant: grant, position: position, names: names, self: len(names) < len(grant.Identities)}
}

func (r *rule) check(report func(field, message string)) {
	if r.Effect.strictness() < 0 {
		report("effect", fmt.Sprintf("%q is not allow, require_approval, deny or quarantine", r.Effect))
	}
	if r.Effect == Allow && r.Consumer == "" {
		report("consumer", "an allow grant must name its consumer")
	}
	if r.Effect == Allow && r.Services == nil {
		report("services", `an allow grant must list its services; ["*"] is all of them`)
	}
	if r.MaxClassification != "" && r.MaxClassification.Rank() < 0 {
		report("max_classification", fmt.Sprintf("%q is not public, internal, confidential or restricted", r.MaxClassification))
	}
	list := func(field string, patterns lease.Patterns, mayBeEmpty bool) {
		if slices.Contains(patterns, "") {
			report(field, "an empty pattern matches nothing")
		}
		// A template that renders no members must not turn into "everything".
		if patterns != nil && len(patterns) == 0 && !mayBeEmpty {
			report(field, "an empty list matches nothing; list something or remove the grant")
		}
	}
	list("services", r.Services, false)
	list("identities", r.Identities, r.Effect == Allow)
	list("scopes", r.Scopes, false)
}

func (e Effect) strictness() int {
	return slices.Index([]Effect{Allow, RequireApproval, Deny, Quarantine}, e)
}

// mismatch names the first field, short of scopes and the condition, that keeps
// the rule from a request. It is empty when they all match.
func (r *rule) mismatch(req *Request) string {
	switch {
	case r.Consumer != "" && r.Consumer != req.Caller.Consumer:
		return "consumer"
	case r.Services != nil && !r.Services.Match(req.Service):
		return "services"
	case !r.matchesIdentity(req):
		return "identities"
	case r.MaxClassification != "" && req.Classification.Rank() > r.MaxClassification.Rank():
		return "max_classification"
	}
	return ""
}

func (r *rule) matchesIdentity(req *Request) bool {
	listed := func(name string) bool { return name != "" && r.names.Match(name) }
	if r.Effect == Allow {
		return req.Identity == "" || listed(req.Identity) || r.self && req.Identity == req.Self
	}
	// Naming no identity is acting as oneself, so it escapes no restriction.
	asSelf := req.Self != "" && (req.Identity == "" || req.Identity == req.Self)
	return r.Identities == nil || listed(req.Identity) || listed(req.Self) || r.self && asSelf
}

func (r *rule) covers(scope string) bool { return r.Scopes == nil || r.Scopes.Match(scope) }

// concerns reports whether the rule has a say in a lease with these scopes.
func (r *rule) concerns(scopes []string) bool {
	return r.Scopes == nil || slices.ContainsFunc(scopes, r.covers) || r.Effect == Allow && len(scopes) == 0
}

// covered returns those of scopes that some of the rules cover.
func covered(scopes []string, rules []*rule) []string {
	var kept []string
	for _, scope := range scopes {
		if slices.ContainsFunc(rules, func(r *rule) bool { return r.covers(scope) }) {
			kept = append(kept, scope)
		}
	}
	return kept
}

func sortedSet(names []string) []string {
	names = slices.Clone(names)
	slices.Sort(names)
	return slices.Compact(names)
}

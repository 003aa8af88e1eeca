package policy

import (
	"slices"
)

// Visible reports whether some request by this caller for the service could be
// granted, and which of Offered it could have. It reads only Caller, Self,
// Service, Classification, Offered and Now: a condition that depends on
// anything else gets the benefit of the doubt.
func (p *Policy) Visible(req Request) (scopes []string, ok bool) {
	req.Identity = ""
	t := newTrial(req)
	var allows, barred []*rule
	for _, r := range p.candidates(&t.Request) {
		if r.Effect == RequireApproval || r.mismatch(&t.Request) != "" {
			continue
		}
		holds, known := r.condition.foresee(&t.facts)
		// A restriction on "self" alone leaves the other identities open.
		inescapable := r.Identities == nil || t.Self != "" && r.names.Match(t.Self)
		switch {
		case r.Effect == Allow && (holds || !known):
			allows = append(allows, r)
		case r.Effect == Allow || !holds || !inescapable:
		case r.Scopes == nil:
			return nil, false
		default:
			barred = append(barred, r)
		}
	}
	closed := covered(t.Offered, barred)
	scopes = slices.DeleteFunc(covered(t.Offered, allows), func(scope string) bool { return slices.Contains(closed, scope) })
	return sortedSet(scopes), len(scopes) > 0 || len(allows) > 0 && len(t.Offered) == 0
}

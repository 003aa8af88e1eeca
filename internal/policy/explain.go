package policy

import "fmt"

// Step says how one grant met a request.
type Step struct {
	Grant   string `json:"grant"`
	Effect  Effect `json:"effect"`
	Matched bool   `json:"matched"`
	// Field is the first field of the grant that did not match, and Why the reason.
	// Why can quote the configuration, so it is for operators only.
	Field string `json:"field,omitempty"`
	Why   string `json:"why,omitempty"`
}

// Explain is [Policy.Decide], with a step for every grant in order.
func (p *Policy) Explain(req Request) (Decision, []Step) {
	t := newTrial(req)
	t.steps = make([]Step, len(p.rules))
	return p.decide(t, p.rules), t.steps
}

// note records that a rule matched, or with a field, where it did not.
func (t *trial) note(r *rule, field string, err error) {
	if t.steps != nil {
		t.steps[r.position] = Step{Grant: r.Name, Effect: r.Effect, Matched: field == "", Field: field, Why: t.why(r, field, err)}
	}
}

func (t *trial) why(r *rule, field string, err error) string {
	switch field {
	case "consumer":
		return fmt.Sprintf("it is for consumer %q", r.Consumer)
	case "services":
		return fmt.Sprintf("%q is not among %q", t.Service, r.Services)
	case "identities":
		switch {
		case r.Effect != Allow:
			return fmt.Sprintf("neither the identity %q nor the caller's own %q is among %q", t.Identity, t.Self, r.Identities)
		case len(r.Identities) == 0:
			return "it lets no identity be named"
		}
		return fmt.Sprintf("%q is not among %q", t.Identity, r.Identities)
	case "max_classification":
		return fmt.Sprintf("the service is %s, which is above %s", t.Classification, r.MaxClassification)
	case "scopes":
		return fmt.Sprintf("none of the request's scopes %q is among %q", t.Scopes, r.Scopes)
	case "when":
		if err != nil {
			return fmt.Sprintf("`%s` failed, which denies: %v", r.When, err)
		}
		return fmt.Sprintf("`%s` is false", r.When)
	}
	return ""
}

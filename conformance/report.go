package conformance

import (
	"slices"
)

// Tier is a level of conformance (section 8).
type Tier string

// The tiers, in rising order.
const (
	None     Tier = "none"
	Basic    Tier = "basic"
	Standard Tier = "standard"
	Full     Tier = "full"
)

var tiers = []Tier{None, Basic, Standard, Full}

// rank is -1 for what is no tier.
func (t Tier) rank() int { return slices.Index(tiers, t) }

// Kind says where a check's claim comes from.
type Kind string

// The kinds of check. Only a Required one can fail.
const (
	Required   Kind = "required"   // a MUST or a tier's requirement
	Convention Kind = "convention" // left open by version 0.2
	Extension  Kind = "extension"  // Leasegate's own
)

// Status is how a check ended.
type Status string

// The ways in which a check can end.
const (
	Passed     Status = "passed"
	Failed     Status = "failed"
	NotChecked Status = "not checked"
	NotOffered Status = "not offered" // it needs a feature that the provider does not advertise
	Differs    Status = "differs"     // from a convention or an extension
)

// Result is the outcome of one check.
type Result struct {
	ID   string `json:"id"`
	Kind Kind   `json:"kind"`
	// Tier is the lowest that needs the check to pass, if any does.
	Tier    Tier   `json:"tier,omitempty"`
	Section string `json:"section,omitempty"`
	Claim   string `json:"claim"`
	Status  Status `json:"status"`
	// Detail explains any status but Passed.
	Detail string `json:"detail,omitempty"`
}

func (r Result) order() int {
	if r.Tier != "" {
		return r.Tier.rank()
	}
	return len(tiers) + slices.Index([]Kind{Required, Convention, Extension}, r.Kind)
}

// Report is the outcome of a run. Provider, Version, Features and Advertised are the provider's own words.
type Report struct {
	Provider   string   `json:"provider"`
	Version    string   `json:"version"`
	Features   []string `json:"features"`
	Advertised Tier     `json:"advertised"`
	// Earned is the highest tier whose checks all passed.
	Earned Tier `json:"earned"`
	// Possible is what Earned would be if everything that was not checked had passed.
	Possible Tier `json:"possible"`
	// SetUp reports whether the provider has the services that [Setup] describes.
	SetUp bool `json:"setUp"`
	// Service is the one that was leased.
	Service string   `json:"service,omitempty"`
	Checks  []Result `json:"checks"`
}

// Count returns how many required checks ended with that status.
func (r *Report) Count(status Status) (n int) {
	for _, result := range r.Checks {
		if result.Kind == Required && result.Status == status {
			n++
		}
	}
	return n
}

// Confirmed reports whether nothing failed and the advertised tier was earned.
func (r *Report) Confirmed() bool {
	return r.Count(Failed) == 0 && r.Earned.rank() >= r.Advertised.rank()
}

func (r *Report) tiers() (earned, possible Tier) {
	e, p := Full.rank(), Full.rank()
	for _, result := range r.Checks {
		if result.Tier == "" || result.Status == Passed {
			continue
		}
		if e = min(e, result.Tier.rank()-1); result.Status != NotChecked {
			p = min(p, result.Tier.rank()-1)
		}
	}
	return tiers[e], tiers[p]
}

package credat

import (
	"encoding/json"
	"maps"
	"math"
	"slices"
)

// Constraints narrow a delegation. A nil field sets no limit.
type Constraints struct {
	MaxTransactionValue *float64 `json:"maxTransactionValue,omitzero"`
	// AllowedDomains are matched exactly. An empty list allows none.
	AllowedDomains []string `json:"allowedDomains,omitzero"`
	RateLimit      *int     `json:"rateLimit,omitzero"`
	// Custom holds those named in [Options.CustomConstraints].
	Custom map[string]json.RawMessage `json:"custom,omitzero"`
}

// Action describes one call in the terms of [Constraints]. A nil field is unknown,
// and violates the constraint that asks about it.
type Action struct {
	TransactionValue *float64
	// Domains are those that the call reaches. An empty list says that it reaches none.
	Domains []string
	// Rate is how many calls the server has counted in its period, this one included.
	Rate *int
}

// Check returns a [ConstraintViolation] unless the action is known to be within the constraints.
func (c Constraints) Check(action Action) error {
	switch {
	case !within(action.TransactionValue, c.MaxTransactionValue):
		return violation("maxTransactionValue", action.TransactionValue != nil)
	case c.AllowedDomains != nil && (action.Domains == nil || !containsAll(c.AllowedDomains, action.Domains)):
		return violation("allowedDomains", action.Domains != nil)
	case !within(action.Rate, c.RateLimit):
		return violation("rateLimit", action.Rate != nil)
	}
	return nil
}

func violation(constraint string, checked bool) *Error {
	if checked {
		return refuse(ConstraintViolation, "the call is outside the delegation's %s", constraint)
	}
	return refuse(ConstraintViolation, "the delegation has %s, which cannot be checked here", constraint)
}

func within[N int | float64](value, limit *N) bool {
	return limit == nil || value != nil && *value <= *limit
}

func containsAll(have, want []string) bool {
	return !slices.ContainsFunc(want, func(s string) bool { return !slices.Contains(have, s) })
}

// parseConstraints also returns the one constraint that is a time.
func parseConstraints(text json.RawMessage, custom []string) (c Constraints, validUntil instant, err error) {
	var all map[string]json.RawMessage
	if text != nil && json.Unmarshal(text, &all) != nil {
		return c, validUntil, refuse(DelegationInvalid, "the constraints are not an object")
	}
	for _, name := range slices.Sorted(maps.Keys(all)) {
		value, ok := all[name], true
		switch {
		case name == "maxTransactionValue":
			ok = json.Unmarshal(value, &c.MaxTransactionValue) == nil && c.MaxTransactionValue != nil
		case name == "allowedDomains":
			ok = json.Unmarshal(value, &c.AllowedDomains) == nil && c.AllowedDomains != nil
		case name == "rateLimit":
			var rate *float64
			if ok = json.Unmarshal(value, &rate) == nil && rate != nil && *rate >= 0; ok {
				c.RateLimit = new(int(min(*rate, math.MaxInt32)))
			}
		case name == "validUntil":
			ok = json.Unmarshal(value, &validUntil) == nil
		case slices.Contains(custom, name):
			if c.Custom == nil {
				c.Custom = map[string]json.RawMessage{}
			}
			c.Custom[name] = value
		default:
			return c, validUntil, violation(name, false)
		}
		if !ok {
			return c, validUntil, refuse(DelegationInvalid, "the constraint %s is malformed", name)
		}
	}
	return c, validUntil, nil
}

// Package policy decides what a caller may lease.
//
// Nothing is allowed without an allow grant. The other effects restrict on top
// of those, the strictest wins, and a condition that fails to evaluate denies.
// A decision depends on its [Request] alone.
package policy

import (
	"encoding/json"
	"time"

	"github.com/leasegate/leasegate/crp"
	"github.com/leasegate/leasegate/lease"
)

// Effect is what a grant does to the requests that it matches.
type Effect string

// The effects, from least to most strict.
const (
	Allow           Effect = "allow"
	RequireApproval Effect = "require_approval"
	Deny            Effect = "deny"
	Quarantine      Effect = "quarantine"
)

// Grant is one rule of the configuration.
type Grant struct {
	// Name is how decisions cite the grant. It defaults to "grants[N]".
	Name              string             `yaml:"name"`
	Consumer          string             `yaml:"consumer"`
	Services          lease.Patterns     `yaml:"services"`
	Identities        lease.Patterns     `yaml:"identities"`
	Scopes            lease.Patterns     `yaml:"scopes"`
	MaxClassification crp.Classification `yaml:"max_classification"`
	Effect            Effect             `yaml:"effect"`
	When              string             `yaml:"when"`
}

// Request is everything that a decision may depend on.
type Request struct {
	Caller lease.Caller
	// Self is the caller's own identity, and Identity the one that it names, with
	// "self" already replaced. Either may be empty.
	Self, Identity string
	// Agent holds the attributes of Identity in the registry, or without one those of Self.
	Agent          map[string]string
	Service        string
	Classification crp.Classification
	// Offered is the scopes that the caller could have at most, and Scopes those
	// that it asks for. None asks for all that its grants allow.
	Offered, Scopes []string
	Lifetime        time.Duration
	Depth           int
	Context         json.RawMessage
	Now             time.Time
}

// Decision is the answer to a [Request].
type Decision struct {
	Effect Effect
	// Grant names the grant that decided, and is empty when none matched.
	Grant string
	// Reason explains anything but Allow, in words that the caller may see.
	Reason string
	// Scopes is what the lease gets, sorted. It is nil with Deny and Quarantine.
	Scopes []string
	// ForScopes marks a denial that other scopes would have avoided.
	ForScopes bool
	// MayName reports whether any allow grant, for whichever service, lets the
	// caller name Identity. It is false when none is named.
	MayName bool
}

// Package lease holds the lease and its rules, and defines the store that keeps
// it. It does no I/O.
//
// A lease is a bearer capability for one service. A child only ever narrows its
// parent: in scopes, routes, limits, depth and expiry. A lease is good only while
// all its ancestors are, and spends from all their budgets.
package lease

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/leasegate/leasegate/secret"
)

// Why a lease cannot be delegated as asked.
var (
	ErrTooDeep    = errors.New("the delegation would be too deep")
	ErrWiderScope = errors.New("a child cannot have a scope that its parent lacks")
	ErrWider      = errors.New("a child can only narrow its parent")
)

// Caller is who asks for leases and owns them.
type Caller struct {
	Consumer string `cbor:"1,keyasint"`
	// Subject is a JWT's sub, a certificate's URI or a DID. A plain token has none.
	Subject string `cbor:"2,keyasint,omitempty"`
	// Claims holds the verified claims of a JWT, as a JSON object.
	Claims json.RawMessage `cbor:"3,keyasint,omitempty"`
	// Mandate bounds a caller who logged in with a delegation from its owner.
	Mandate *Mandate `cbor:"4,keyasint,omitempty"`
}

// Is reports whether two callers are the same party.
func (c Caller) Is(other Caller) bool {
	return c.Consumer == other.Consumer && c.Subject == other.Subject
}

// Mandate is what an owner allowed its agent, and binds every lease that the agent takes.
type Mandate struct {
	// ID is the same for every login made with one delegation.
	ID string `cbor:"1,keyasint"`
	// Login names the login. Revoking it ends its leases.
	Login  string   `cbor:"2,keyasint"`
	Scopes []string `cbor:"3,keyasint"`
	// NotAfter is the end of the delegation. Zero is never.
	NotAfter time.Time `cbor:"4,keyasint,omitzero"`
	// Domains lists the upstream hosts allowed. Nil is all, and empty is none.
	Domains []string `cbor:"5,keyasint"`
	// RequestsPerHour is counted over all the delegation's leases. Nil is no limit.
	RequestsPerHour *int `cbor:"6,keyasint,omitempty"`
	// MaxValue is the greatest transaction value of one request. Nil is no limit.
	MaxValue *float64 `cbor:"7,keyasint,omitempty"`
	// Status is what the login method needs to ask whether the owner has revoked it.
	Status []byte `cbor:"8,keyasint,omitempty"`
}

// Terms is what a lease allows.
type Terms struct {
	Service string `cbor:"1,keyasint"`
	// Identity is whom the upstream sees. It is empty for a credential used as it is.
	Identity string   `cbor:"2,keyasint,omitempty"`
	Scopes   []string `cbor:"3,keyasint,omitempty"`
	Routes   Routes   `cbor:"4,keyasint,omitzero"`
	Limits   Limits   `cbor:"5,keyasint,omitzero"`
	// MaxDepth is the greatest depth allowed in the lease's subtree.
	MaxDepth int `cbor:"6,keyasint,omitempty"`
	// SubjectToken is the token of the user whom the agent acts for.
	SubjectToken secret.Sealable `cbor:"7,keyasint,omitzero"`
	// User names that user, where the token could be verified.
	User string `cbor:"8,keyasint,omitempty"`
}

// Approval is an operator's consent, which a lease hands down to its renewals and children.
type Approval struct {
	ID       string `cbor:"1,keyasint"`
	Operator string `cbor:"2,keyasint"`
	Identity string `cbor:"3,keyasint,omitempty"`
	// NotAfter is the latest expiry that the consent covers.
	NotAfter time.Time `cbor:"4,keyasint"`
}

// Lease is the record behind a use-handle. Its field numbers are a stored format.
type Lease struct {
	ID      ID            `cbor:"1,keyasint"`
	Session SessionDigest `cbor:"2,keyasint"`
	Parent  Key           `cbor:"3,keyasint,omitzero"`
	Depth   int           `cbor:"4,keyasint,omitempty"`
	Caller  Caller        `cbor:"5,keyasint"`
	// Self is the caller's own identity: its subject, or the agent bound to that.
	Self  string `cbor:"6,keyasint,omitempty"`
	Terms Terms  `cbor:"7,keyasint"`
	// Context is the caller's own word, as a JSON object.
	Context  json.RawMessage `cbor:"8,keyasint,omitempty"`
	Approval *Approval       `cbor:"9,keyasint,omitempty"`

	CreatedAt time.Time `cbor:"10,keyasint"`
	// GrantedAt is when policy last allowed it: at creation or at a renewal.
	GrantedAt time.Time `cbor:"11,keyasint"`
	ExpiresAt time.Time `cbor:"12,keyasint"`

	// Epoch is the store's when the lease was granted.
	Epoch uint64 `cbor:"13,keyasint"`
	// Generations holds the generation of each party that the lease rests on, as it
	// was at the grant. A new generation ends all of that party's leases at once.
	Generations []uint64 `cbor:"14,keyasint"`
	// Binding identifies the registration that tied the caller to Self, if one did.
	Binding uint64 `cbor:"15,keyasint,omitempty"`
}

// Child derives a lease from l. It inherits the terms that asked leaves out,
// fails if asked is wider in any way, and expires no later than l.
func (l *Lease) Child(asked Terms, now time.Time, ttl time.Duration) (*Lease, error) {
	terms, err := l.Terms.narrow(asked)
	if err != nil {
		return nil, err
	}
	if l.Depth >= terms.MaxDepth {
		return nil, fmt.Errorf("%w: its depth would be %d, and the bound is %d", ErrTooDeep, l.Depth+1, terms.MaxDepth)
	}
	parent := l.ID.Key()
	child := &Lease{
		ID: newChildID(parent), Parent: parent, Depth: l.Depth + 1,
		Caller: l.Caller, Self: l.Self, Binding: l.Binding, Terms: terms, Approval: l.Approval,
		CreatedAt: now, GrantedAt: now, ExpiresAt: now.Add(ttl),
	}
	child.EndBy(l.ExpiresAt)
	return child, nil
}

// EndBy shortens the lease to a deadline, unless that is zero.
func (l *Lease) EndBy(deadline time.Time) {
	if !deadline.IsZero() && deadline.Before(l.ExpiresAt) {
		l.ExpiresAt = deadline
	}
}

// Lifetime is the time from creation to expiry.
func (l *Lease) Lifetime() time.Duration { return l.ExpiresAt.Sub(l.CreatedAt) }

func (t Terms) narrow(asked Terms) (Terms, error) {
	if asked.Service != "" && asked.Service != t.Service {
		return Terms{}, fmt.Errorf("%w: it keeps its parent's service", ErrWider)
	}
	if !asked.SubjectToken.IsZero() && !asked.SubjectToken.Equal(t.SubjectToken.Value) {
		return Terms{}, fmt.Errorf("%w: it keeps its parent's subjectToken", ErrWider)
	}
	for _, scope := range asked.Scopes {
		if !slices.Contains(t.Scopes, scope) {
			return Terms{}, fmt.Errorf("%w: %q", ErrWiderScope, scope)
		}
	}
	for _, route := range asked.Routes {
		if !t.Routes.Cover(route) {
			return Terms{}, fmt.Errorf("%w: the route %q is wider", ErrWider, route)
		}
	}
	if limit := asked.Limits.exceeded(t.Limits); limit != "" {
		return Terms{}, fmt.Errorf("%w: limits.%s is higher", ErrWider, limit)
	}

	if asked.Identity != "" {
		t.Identity = asked.Identity
	}
	if len(asked.Scopes) > 0 {
		t.Scopes = asked.Scopes
	}
	if asked.Routes != nil {
		t.Routes = asked.Routes
	}
	t.Limits = asked.Limits.Within(t.Limits)
	t.MaxDepth = min(asked.MaxDepth, t.MaxDepth)
	return t, nil
}

package authn

import (
	"context"
	"encoding/json"

	"github.com/leasegate/leasegate/secret"
)

// Principal is an authenticated operator.
type Principal struct {
	// Name is the operator's, followed for a JWT by a slash and the subject.
	Name  string
	Roles []Role
}

// Operators authenticates operators by token or JWT.
type Operators struct {
	all     []*Operator
	bearers *bearers
}

// NewOperators takes operators whose JWT settings are prepared.
func NewOperators(operators []*Operator, secrets secret.Resolver) *Operators {
	o := &Operators{all: operators, bearers: newBearers(secrets)}
	for i, operator := range operators {
		o.bearers.add(i, operator.Token, operator.JWT)
	}
	return o
}

// Authenticate returns the operator who holds the bearer token.
func (o *Operators) Authenticate(ctx context.Context, bearer string) (Principal, error) {
	holder, err := o.Prove(ctx, bearer)
	if err != nil {
		return Principal{}, err
	}
	return holder.Operator.Principal(holder.Subject), nil
}

// Holder is whose a token is. Only a JWT has a Subject and Claims.
type Holder struct {
	Operator *Operator
	Subject  string
	Claims   json.RawMessage
}

// Prove is [Operators.Authenticate] for a caller that needs all that the token shows.
func (o *Operators) Prove(ctx context.Context, bearer string) (Holder, error) {
	position, proven, err := o.bearers.identify(ctx, bearer)
	if err != nil {
		return Holder{}, err
	}
	holder := Holder{Operator: o.all[position]}
	if proven != nil {
		holder.Subject, holder.Claims = proven.subject, proven.claims
	}
	return holder, nil
}

// Accepts reports whether a verified subject is among the operator's own. A token has none.
func (o *Operator) Accepts(subject string) bool {
	return o.JWT == nil && subject == "" || o.JWT != nil && o.JWT.acceptsSubject(subject)
}

// Principal returns the operator as the holder of a verified subject.
func (o *Operator) Principal(subject string) Principal {
	principal := Principal{Name: o.Name, Roles: o.Roles}
	if o.JWT != nil {
		principal.Name += "/" + subject
	}
	return principal
}

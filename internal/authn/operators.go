package authn

import (
	"context"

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
	position, proven, err := o.bearers.identify(ctx, bearer)
	if err != nil {
		return Principal{}, err
	}
	principal := Principal{Name: o.all[position].Name, Roles: o.all[position].Roles}
	if principal.Roles == nil {
		principal.Roles = []Role{Viewer, Approver, Revoker}
	}
	if proven != nil {
		principal.Name += "/" + proven.subject
	}
	return principal, nil
}

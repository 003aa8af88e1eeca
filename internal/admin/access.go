package admin

import (
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/leasegate/leasegate/broker"
	"github.com/leasegate/leasegate/internal/audit"
	"github.com/leasegate/leasegate/internal/authn"
)

var (
	errUnauthenticated = &broker.Refusal{Status: http.StatusUnauthorized, Code: "unauthenticated", Detail: "an operator's token is required"}
	errNoKeys          = &broker.Refusal{Status: http.StatusServiceUnavailable, Code: "keys_unavailable", Detail: authn.ErrUnavailable.Error(), RetryAfter: time.Second}
)

// admit returns the operator behind a request, if the route is open to them.
func (a *API) admit(w http.ResponseWriter, r *http.Request, route route) (authn.Principal, error) {
	record := &audit.Record{Event: audit.Refusal, Via: "admin", Method: r.Method, Path: r.URL.EscapedPath()}
	operator, err := a.identify(r)
	if err != nil {
		refusal := Refuse(err)
		if refusal.Status == http.StatusUnauthorized {
			w.Header().Set("WWW-Authenticate", `Bearer realm="leasegate-admin"`)
		}
		record.Decision, record.Status, record.Reason = refusal.Code, refusal.Status, err.Error()
		a.Audit.NoteAnonymous(record)
		return operator, refusal
	}
	if slices.ContainsFunc(operator.Roles, func(role authn.Role) bool { return slices.Contains(route.roles, role) }) {
		return operator, nil
	}
	refusal := lacksRole(route.roles)
	record.Party, record.Decision, record.Status, record.Reason = &audit.Party{Operator: operator.Name}, refusal.Code, refusal.Status, refusal.Detail
	_ = a.Audit.Write(record) // it is refused either way
	return operator, refusal
}

func (a *API) identify(r *http.Request) (authn.Principal, error) {
	if r.Header.Get("Authorization") == "" {
		return a.Session(r)
	}
	return a.operators.Load().Authenticate(r.Context(), authn.Bearer(r))
}

// Refuse returns what may be told to someone who failed to authenticate.
func Refuse(err error) *broker.Refusal {
	switch {
	case errors.Is(err, authn.ErrUnauthenticated):
		return errUnauthenticated
	case errors.Is(err, authn.ErrUnavailable):
		return errNoKeys
	}
	return broker.Refuse(err)
}

func lacksRole(roles []authn.Role) *broker.Refusal {
	names := make([]string, len(roles))
	for i, role := range roles {
		names[i] = string(role)
	}
	return &broker.Refusal{Status: http.StatusForbidden, Code: "role_required", Detail: "this needs the role " + strings.Join(names, " or ")}
}

// Operator is who the caller is.
type Operator struct {
	Name  string       `json:"name"`
	Roles []authn.Role `json:"roles"`
}

func me(c call) (Operator, error) { return Operator(c.operator), nil }

package oauth

import (
	"net/url"
	"slices"
	"strings"

	"github.com/leasegate/leasegate/exchangers"
	"github.com/leasegate/leasegate/exchangers/internal/fields"
)

// Scopes is what a credential asks for when the lease's scopes ask for nothing.
type Scopes []string

// For returns the scopes of one mint.
func (s Scopes) For(req exchangers.Request) []string {
	if len(req.Scopes) > 0 {
		return req.Scopes
	}
	return s
}

// Check refuses white space, by which an expanded placeholder could add a scope.
func (s Scopes) Check() error {
	if slices.ContainsFunc(s, func(scope string) bool { return !slices.Equal(strings.Fields(scope), []string{scope}) }) {
		return fields.Fault("scopes", "must list each scope by itself, with no spaces")
	}
	return nil
}

// Access says what a token is for.
type Access struct {
	Scopes Scopes `yaml:"scopes"`
	// Audience is the provider's name for the API, and Resource its URI (RFC 8707).
	Audience string `yaml:"audience"`
	Resource string `yaml:"resource"`
}

// Check judges the fields.
func (a Access) Check() error {
	if a.Resource != "" {
		if uri, err := url.Parse(a.Resource); err != nil || !uri.IsAbs() || strings.Contains(a.Resource, "#") {
			return fields.Fault("resource", "must be an absolute URI with no fragment")
		}
	}
	return a.Scopes.Check()
}

// Grant returns a grant of the given type that asks for this access.
func (a Access) Grant(grantType string, req exchangers.Request) Grant {
	return Grant{
		Type: grantType, Scopes: a.Scopes.For(req),
		Form: url.Values{"audience": {a.Audience}, "resource": {a.Resource}},
	}
}

// OnBehalf returns a grant that exchanges the request's subject token for this
// access (RFC 8693). An empty requestedType is not sent.
func (a Access) OnBehalf(req exchangers.Request, subjectType, requestedType string) Grant {
	grant := a.Grant(TokenExchange, req)
	grant.ForUser = true
	grant.Form.Set("subject_token", req.SubjectToken.Reveal())
	grant.Form.Set("subject_token_type", subjectType)
	grant.Form.Set("requested_token_type", requestedType)
	return grant
}

// Package credential turns a service's credential block into what goes on a
// request: it binds the block to one identity, and places the resulting token.
//
// Placeholders expand as data. They cannot leave a folder, pick another secret
// or host, or add a field.
package credential

import (
	"github.com/leasegate/leasegate/exchangers"
	"github.com/leasegate/leasegate/secret"
)

// Place is where a service takes its credential: a header or a query parameter.
type Place struct {
	Header string // in canonical form
	Query  string
}

// Injection is one token, ready to go on requests. It never changes.
type Injection struct {
	Place Place
	// Value goes in that place, as in "Bearer" and the token. It is not yet URL-escaped.
	Value secret.Value
	// Token is the bare token or secret, for protocols that take it as a password.
	Token secret.Value
	// Signer, when set, authorizes each request instead of Place and Value.
	Signer exchangers.Signer
	// Secrets is everything that must not come back in a reply: the token, and for
	// Basic also "username:password", both plain and as it is sent.
	Secrets []secret.Value
}

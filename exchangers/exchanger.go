// Package exchangers defines how a root secret becomes a short-lived token.
// Each subpackage is one way to do so.
//
// An exchanger is a struct that is its own configuration. For each identity
// the gateway fills a new one from the service's credential block, by its yaml
// tags, and treats a field by its type:
//
//   - string, []string, map[string]string: ${identity} and ${agent.NAME} are expanded
//   - [secret.Value]: written as a reference, and filled with the secret itself
//   - [URL]: HTTPS or loopback; a placeholder is escaped, and cannot choose the host
//   - [Path]: relative to the configuration file; a placeholder cannot leave its folder
//   - bool, int, [time.Duration], structs and pointers to them: as written
//
// The tag option "required", as in `yaml:"token_url,required"`, makes a field
// mandatory. The gateway caches, shares, refreshes and retries, so an exchanger
// does none of that.
package exchangers

import (
	"context"
	"net/http"

	"github.com/leasegate/leasegate/secret"
)

// An Exchanger mints a token. Exchange is safe for concurrent use and returns
// when ctx ends. It fails with an [*Error]: the text of any other error is
// withheld from callers and logs, since it might quote a secret.
type Exchanger interface {
	Exchange(ctx context.Context, req Request) (Token, error)
}

// Kinds maps a credential's type to a function that returns a pointer to a new
// exchanger, with its defaults set. Defaults may hold placeholders.
type Kinds map[string]func() Exchanger

// URL is the address of an identity provider.
type URL string

// Path names a file that an exchanger reads for itself, such as a workload token.
type Path string

// Request is what differs between two mints of one exchanger.
type Request struct {
	// Scopes is what the lease's scopes ask of the provider. When it is empty
	// the exchanger's own configuration decides.
	Scopes []string
	// SubjectToken is the token of the user whom the agent acts for.
	SubjectToken secret.Value
	// Renewal is the [Token.Renewal] of the token being replaced, if any.
	Renewal secret.Value
	// Challenge is the WWW-Authenticate value with which the upstream rejected
	// the token being replaced, if it did.
	Challenge string
	// Transport reaches the provider, through the credential's CA and egress proxy.
	Transport *http.Transport
	// Steps keeps the intermediate tokens of flows that have several steps.
	Steps Steps
}

// Steps caches intermediate tokens across the fleet. It never shares one
// between identities; key must cover everything else that the token depends on.
type Steps interface {
	// Token returns the cached token for key, calling mint when there is none with time to spare.
	Token(ctx context.Context, key secret.Value, mint func(context.Context) (Token, error)) (Token, error)
	// Forget drops a token that the provider no longer accepts.
	Forget(ctx context.Context, key secret.Value)
}

// A Validator checks its own fields, when the configuration loads and for each
// identity. Its errors are shown to users, so they must not quote a secret.
// A [*FieldError] is reported at its field's line.
type Validator interface {
	Validate() error
}

// FieldError is a fault in one field of an exchanger's configuration.
type FieldError struct {
	Field   string // its yaml name
	Problem string
}

func (e *FieldError) Error() string { return e.Field + ": " + e.Problem }

// A Remote exchanger names its provider, so that all credentials that use one
// provider share one cap on concurrent mints.
type Remote interface {
	Provider() URL
}

// A Delegated exchanger may act for a user. When NeedsSubject is true crp/use
// must bring a subjectToken; otherwise it must not.
type Delegated interface {
	NeedsSubject() bool
}

// A Static exchanger calls no provider: its token is a root secret, which the
// gateway never stores. StaticType returns its CRP credential type.
type Static interface {
	StaticType() string
}

// A Signing exchanger may need more on a request than the token in a header.
// Signer returns nil for a token that does not.
type Signing interface {
	Signer(Token) (Signer, error)
}

// A Signer authorizes requests with one token. It is safe for concurrent use.
type Signer interface {
	// Sign sets the request's credentials, last of all before it is sent. If it
	// reads the body it puts an equal one back.
	Sign(*http.Request) error
	// Observe sees each reply, and reports whether the request would fare better
	// if signed and sent again, as when a server demands a nonce.
	Observe(*http.Response) (again bool)
}

// A Revealing [Signer] puts secrets other than its token on a request. The
// gateway scrubs them from replies too.
type Revealing interface {
	Secrets() []secret.Value
}

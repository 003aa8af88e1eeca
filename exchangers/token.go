package exchangers

import (
	"strings"
	"time"

	"github.com/leasegate/leasegate/secret"
)

// MaxToken is the length of the longest token that is accepted.
const MaxToken = 64 << 10

// Token is a minted credential.
type Token struct {
	Value secret.Value
	// Lifetime is how long the token lasts. Zero means that the provider did not
	// say, and gets a short default.
	Lifetime time.Duration
	// RefreshIn is when the provider advises a refresh. Zero leaves it to the gateway.
	RefreshIn time.Duration
	// Renewal is kept for the next mint: a refresh token, say.
	Renewal secret.Value
	// ProofKey is the private key that the token is bound to, for a [Signing] exchanger.
	ProofKey secret.Value
}

// NewToken checks what a provider issued: it refuses a token that is missing,
// has expired or could not go in a header. A lifetime of zero is unknown.
func NewToken(value string, lifetime time.Duration) (Token, error) {
	switch {
	case value == "":
		return Token{}, Unreadable()
	case len(value) > MaxToken:
		return Token{}, &Error{Failure: Permanent, Problem: "the provider's token is longer than 64 KiB"}
	case strings.ContainsFunc(value, func(r rune) bool { return r < ' ' || r > '~' }):
		return Token{}, &Error{Failure: Permanent, Problem: "the provider's token has characters that cannot go in a header"}
	case lifetime < 0:
		return Token{}, &Error{Problem: "the provider's token has already expired", Hint: "check the clocks of the gateway and the provider"}
	}
	return Token{Value: secret.New(value), Lifetime: lifetime}, nil
}

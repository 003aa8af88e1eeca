package credential

import (
	"encoding/base64"
	"errors"
	"strings"

	"golang.org/x/net/http/httpguts"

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

// Inject makes a token ready to go on requests.
func (b *Bound) Inject(token exchangers.Token) (*Injection, error) {
	p, text := b.placement, token.Value.Reveal()
	injection := &Injection{Place: p.place, Token: token.Value}
	if text != "" {
		injection.Secrets = append(injection.Secrets, token.Value)
	}
	if signing, ok := b.Exchanger.(exchangers.Signing); ok {
		signer, err := signing.Signer(token)
		if err != nil {
			return nil, showable(err)
		}
		if revealing, ok := signer.(exchangers.Revealing); ok {
			injection.Secrets = append(injection.Secrets, revealing.Secrets()...)
		}
		if injection.Signer = signer; signer != nil {
			return injection, nil
		}
	}
	if p.around == nil {
		pair := p.username + ":" + text
		encoded := base64.StdEncoding.EncodeToString([]byte(pair))
		injection.Value = secret.New("Basic " + encoded)
		injection.Secrets = append(injection.Secrets, secret.New(pair), secret.New(encoded))
	} else {
		injection.Value = secret.New(strings.Join(p.around, text))
	}
	switch {
	case text == "":
		return nil, errors.New("the token is empty")
	case p.place.Header != "" && !httpguts.ValidHeaderFieldValue(injection.Value.Reveal()):
		return nil, errors.New("the secret or token holds a line break or control character, which a header cannot carry")
	}
	return injection, nil
}

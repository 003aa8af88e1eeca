package authn

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/leasegate/leasegate/secret"
)

// Every failure wraps one of these. The rest of its text gives the cause, for a
// log, and quotes nothing that the caller sent.
var (
	ErrUnauthenticated = errors.New("not authenticated")
	ErrUnavailable     = errors.New("the issuer's keys are unavailable")
)

// Bearer returns the token of a request's one Authorization header, or "".
func Bearer(r *http.Request) string {
	values := r.Header["Authorization"]
	if len(values) != 1 {
		return ""
	}
	scheme, token, _ := strings.Cut(values[0], " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return ""
	}
	return strings.Trim(token, " ")
}

// bearers knows a list of parties by their plain tokens and their JWTs.
type bearers struct {
	tokens tokenTable
	jwts   *verifier
}

func newBearers(secrets secret.Resolver) *bearers {
	return &bearers{tokens: tokenTable{secrets: secrets, refs: map[int]secret.Ref{}}, jwts: newVerifier()}
}

func (b *bearers) add(position int, token secret.Ref, settings *JWT) {
	switch {
	case !token.IsZero():
		b.tokens.refs[position] = token
	case settings != nil:
		b.jwts.add(position, settings)
	}
}

// identify returns the position of the token's party and, for a JWT, what it proves.
func (b *bearers) identify(ctx context.Context, token string) (int, *proof, error) {
	if token == "" {
		return 0, nil, fmt.Errorf("%w: there is no bearer token", ErrUnauthenticated)
	}
	switch holders := b.tokens.holders(token); {
	case len(holders) == 1:
		return holders[0], nil, nil
	case len(holders) > 1:
		return 0, nil, fmt.Errorf("%w: %d parties are configured with this same token", ErrUnauthenticated, len(holders))
	case len(b.jwts.issuers) == 0:
		return 0, nil, fmt.Errorf("%w: the token is not a known one", ErrUnauthenticated)
	}
	proven, err := b.jwts.verify(ctx, token)
	if err != nil {
		return 0, nil, err
	}
	return proven.party.position, proven, nil
}

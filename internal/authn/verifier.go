package authn

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/go-jose/go-jose/v4"
	josejson "github.com/go-jose/go-jose/v4/json"
	"github.com/go-jose/go-jose/v4/jwt"

	"github.com/leasegate/leasegate/internal/memo"
	"github.com/leasegate/leasegate/lease"
)

const (
	maxTokenBytes = 64 << 10
	// clockSkew is how far an issuer's clock may run ahead. Expiry gets no such grace.
	clockSkew = time.Minute

	proofCacheBytes    = 16 << 20
	proofOverheadBytes = 256
)

// algorithms has no HMAC, for which a published key would be the secret.
var algorithms = []jose.SignatureAlgorithm{
	jose.RS256, jose.RS384, jose.RS512, jose.PS256, jose.PS384, jose.PS512,
	jose.ES256, jose.ES384, jose.ES512, jose.EdDSA,
}

// verifier tells which of several parties a JWT belongs to.
type verifier struct {
	issuers map[string][]jwtParty
	keys    map[keySource]*keySet
	proofs  *memo.Cache[digest, *proof]
}

type jwtParty struct {
	position int
	settings *JWT
	keys     *keySet
}

// proof is a token whose signature has been checked.
type proof struct {
	party   jwtParty
	subject string
	claims  json.RawMessage
	expiry  time.Time
	// edition is that of the keys which checked it, so that it goes when its key does.
	edition digest
}

func newVerifier() *verifier {
	return &verifier{
		issuers: map[string][]jwtParty{},
		keys:    map[keySource]*keySet{},
		proofs:  memo.NewWeighed[digest](proofCacheBytes, 0, func(p *proof) int { return len(p.claims) + proofOverheadBytes }),
	}
}

// add appends a party. Those with one source of keys share its fetches.
func (v *verifier) add(position int, settings *JWT) {
	source := settings.source()
	if v.keys[source] == nil {
		v.keys[source] = settings.keys
	}
	v.issuers[settings.Issuer] = append(v.issuers[settings.Issuer], jwtParty{position, settings, v.keys[source]})
}

// verify finds the first party that accepts the token.
func (v *verifier) verify(ctx context.Context, token string) (*proof, error) {
	if len(token) > maxTokenBytes {
		return nil, fmt.Errorf("%w: the token is longer than %d bytes", ErrUnauthenticated, maxTokenBytes)
	}
	id := sha256.Sum256([]byte(token))
	if known, ok := v.proofs.Get(id); ok {
		if time.Now().Before(known.expiry) {
			if keys, err := known.party.keys.current(ctx); err == nil && keys.edition == known.edition {
				return known, nil
			}
		}
		v.proofs.Delete(id)
	}
	proven, err := v.prove(ctx, token)
	if err == nil {
		v.proofs.Set(id, proven)
	}
	return proven, err
}

// prove checks the claims first, so that a token which could not be accepted anyway fetches no keys.
func (v *verifier) prove(ctx context.Context, token string) (*proof, error) {
	signed, err := jose.ParseSignedCompact(token, algorithms)
	if err != nil {
		return nil, fmt.Errorf("%w: the token is neither a known one nor a JWT signed with a public-key algorithm", ErrUnauthenticated)
	}
	payload := signed.UnsafePayloadWithoutVerification()
	claims, err := readClaims(payload, time.Now())
	if err != nil {
		return nil, err
	}
	err = fmt.Errorf("%w: the token is from another issuer", ErrUnauthenticated)
	for _, party := range v.issuers[claims.Issuer] {
		if err = party.settings.accepts(claims); err != nil {
			continue
		}
		var edition digest
		if edition, err = party.keys.verify(ctx, signed); err == nil {
			return &proof{party, claims.Subject, payload, claims.Expiry.Time(), edition}, nil
		}
		// Going on would let an outage turn the caller into a later party.
		if errors.Is(err, ErrUnavailable) {
			break
		}
	}
	return nil, err
}

func readClaims(payload []byte, now time.Time) (*jwt.Claims, error) {
	var claims jwt.Claims
	var problem string
	// Unlike encoding/json, this decoder refuses a repeated member and minds letter case.
	switch err := josejson.Unmarshal(payload, &claims); {
	case err != nil:
		problem = "has malformed claims"
	case claims.Expiry == nil:
		problem = "has no expiry"
	case !now.Before(claims.Expiry.Time()):
		problem = "has expired"
	case claims.NotBefore.Time().After(now.Add(clockSkew)):
		problem = "is not valid yet"
	case claims.Subject == "":
		problem = "has no subject"
	default:
		if err := lease.CheckIdentity(claims.Subject); err != nil {
			return nil, fmt.Errorf("%w: the token's subject %w", ErrUnauthenticated, err)
		}
		return &claims, nil
	}
	return nil, fmt.Errorf("%w: the token %s", ErrUnauthenticated, problem)
}

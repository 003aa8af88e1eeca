package credat

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/go-jose/go-jose/v4/jwt"
)

const maxDelegationBytes = 32 << 10

// Delegation is what an owner allows an agent, once verified.
type Delegation struct {
	// ID is the same however the token is presented, and differs between tokens.
	ID          string      `json:"id"`
	Agent       string      `json:"agent"`
	Scopes      []string    `json:"scopes"`
	Constraints Constraints `json:"constraints"`
	// NotAfter is the earliest of the ends that the token gives. Zero is never.
	NotAfter time.Time `json:"notAfter,omitzero"`
	Standing
}

// Standing is the part of a delegation that can stop being true before it expires.
type Standing struct {
	Owner string `json:"owner"`
	// OwnerKey is the key that signed, raw in base64url.
	OwnerKey string `json:"ownerKey"`
	// Status is nil if the owner cannot revoke the delegation.
	Status *StatusEntry `json:"status,omitempty"`
}

// delegationClaims is the payload of a delegation.
type delegationClaims struct {
	Issuer   string       `json:"iss"`
	Owner    string       `json:"owner"`
	Agent    string       `json:"agent"`
	Subject  string       `json:"sub"`
	Audience jwt.Audience `json:"aud"`
	Kind     string       `json:"vct"`

	ValidFrom  instant `json:"validFrom"`
	NotBefore  instant `json:"nbf"`
	ValidUntil instant `json:"validUntil"`
	Expiry     instant `json:"exp"`

	Status *struct {
		List *StatusEntry `json:"status_list"`
	} `json:"status"`
	Parent json.RawMessage `json:"_parentDelegation"`

	Digests         []string `json:"_sd"`
	DigestAlgorithm string   `json:"_sd_alg"`
	// These two normally arrive as disclosures.
	Scopes      json.RawMessage `json:"scopes"`
	Constraints json.RawMessage `json:"constraints"`
}

// verifyDelegation checks everything about a token that does not depend on its bearer
// or on a status list.
func (a *Auth) verifyDelegation(ctx context.Context, owners map[string]*owner, text string) (*Delegation, error) {
	if len(text) > maxDelegationBytes {
		return nil, refuse(CredentialInvalidFormat, "the delegation has more than %d bytes", maxDelegationBytes)
	}
	signed, disclosures, _ := strings.Cut(text, "~")
	var claims delegationClaims
	token, ok := parseJWT(signed, &claims)
	if !ok {
		return nil, refuse(CredentialInvalidFormat, "the delegation is not an SD-JWT")
	}
	if claims.Parent != nil {
		return nil, refuse(DelegationInvalid, "a delegation must come straight from the owner, not through another agent")
	}
	key, err := signingKey(ctx, token, owners[claims.Issuer])
	if err != nil {
		return nil, err
	}

	if err := claims.disclose(disclosures); err != nil {
		return nil, err
	}
	if err := claims.check(token, a.opts.ServerDID); err != nil {
		return nil, err
	}
	d := &Delegation{ID: digest(token.input), Agent: claims.Agent, Standing: Standing{Owner: claims.Issuer, OwnerKey: key.String()}}
	if json.Unmarshal(claims.Scopes, &d.Scopes) != nil || len(d.Scopes) == 0 {
		return nil, refuse(DelegationScopeInvalid, "the delegation has no list of scopes")
	}
	if claims.Status != nil {
		d.Status = claims.Status.List
	}
	var constrainedUntil instant
	if d.Constraints, constrainedUntil, err = parseConstraints(claims.Constraints, a.opts.CustomConstraints); err != nil {
		return nil, err
	}
	starts, ends := []instant{claims.ValidFrom, claims.NotBefore}, []instant{claims.Expiry, claims.ValidUntil, constrainedUntil}
	if d.NotAfter, err = checkPeriod(a.opts.Now(), starts, ends); err != nil {
		return nil, err
	}
	return d, nil
}

// signingKey returns the key that signed a token, which only its issuer's keys can be.
func signingKey(ctx context.Context, token signedToken, issuer *owner) (PublicKey, error) {
	if issuer != nil {
		keys, err := issuer.keys(ctx)
		if err != nil {
			return PublicKey{}, err
		}
		if key, ok := token.signer(keys); ok {
			return key, nil
		}
	}
	return PublicKey{}, refuse(DelegationSignatureInvalid, "the delegation is not signed by an owner whom this server knows")
}

// disclose fills in the disclosed claims. SD-JWT lets a holder leave some out, but here
// that would drop the holder's own constraints, so each digest needs its disclosure.
func (c *delegationClaims) disclose(disclosures string) error {
	awaited, stray := slices.Clone(c.Digests), false
	for encoded := range strings.FieldsFuncSeq(disclosures, func(r rune) bool { return r == '~' }) {
		var parts []json.RawMessage // salt, name, value
		var name string
		if !decodeJSON(encoded, &parts) || len(parts) != 3 || json.Unmarshal(parts[1], &name) != nil {
			return refuse(CredentialInvalidFormat, "a disclosure is malformed")
		}
		at := slices.Index(awaited, digest(encoded))
		switch {
		case at < 0:
			stray = true
			continue
		case name == "scopes" && c.Scopes == nil:
			c.Scopes = parts[2]
		case name == "constraints" && c.Constraints == nil:
			c.Constraints = parts[2]
		default:
			return refuse(DelegationInvalid, "the claim %q is unknown, or given twice", name)
		}
		awaited = slices.Delete(awaited, at, at+1)
	}
	if c.Scopes == nil {
		return refuse(DelegationScopeInvalid, "the delegation discloses no scopes")
	}
	if stray || len(awaited) > 0 {
		return refuse(DelegationInvalid, "a delegation needs all its disclosures, once each, and no others")
	}
	return nil
}

func (c *delegationClaims) check(token signedToken, server string) error {
	var problem string
	switch {
	case token.Type != "dc+sd-jwt" || c.Kind != "AgentDelegationCredential":
		problem = "the token is not an AgentDelegationCredential of type dc+sd-jwt"
	case c.DigestAlgorithm != "" && c.DigestAlgorithm != "sha-256":
		problem = "_sd_alg is not sha-256"
	case CheckDID(c.Agent) != nil:
		problem = "the delegation does not name an agent by its DID"
	case c.Subject != "" && c.Subject != c.Agent:
		problem = "sub and agent differ"
	case c.Owner != "" && c.Owner != c.Issuer:
		problem = "iss and owner differ"
	case c.Audience != nil && !c.Audience.Contains(server):
		problem = "the delegation is for another server"
	case c.Status != nil && c.Status.List == nil:
		problem = "the delegation's status is not an entry in a status list"
	default:
		return nil
	}
	return refuse(DelegationInvalid, "%s", problem)
}

// checkPeriod returns the earliest end, if now is after every start and before every end.
func checkPeriod(now time.Time, starts, ends []instant) (notAfter time.Time, err error) {
	if slices.ContainsFunc(slices.Concat(starts, ends), func(i instant) bool { return i.unreadable }) {
		return notAfter, refuse(DelegationInvalid, "a date in the delegation is unreadable")
	}
	for _, start := range starts {
		if start.After(now) {
			return notAfter, refuse(DelegationNotYetValid, "the delegation is valid from %s", start.Format(time.RFC3339))
		}
	}
	for _, end := range ends {
		switch {
		case !end.present:
		case !now.Before(end.Time):
			return notAfter, refuse(DelegationExpired, "the delegation expired at %s", end.Format(time.RFC3339))
		case notAfter.IsZero() || end.Before(notAfter):
			notAfter = end.Time
		}
	}
	return notAfter, nil
}

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return b64.EncodeToString(sum[:])
}

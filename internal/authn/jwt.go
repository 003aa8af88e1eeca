package authn

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/go-jose/go-jose/v4/jwt"

	"github.com/leasegate/leasegate/lease"
)

// JWT knows callers by a token from one issuer.
type JWT struct {
	Issuer   string `yaml:"issuer"`
	Audience string `yaml:"audience"`
	// Subjects limits the sub claim. Left out, any is accepted.
	Subjects lease.Patterns `yaml:"subjects"`
	// JWKSURL or JWKSFile holds the keys. Without either they are discovered.
	JWKSURL  string `yaml:"jwks_url"`
	JWKSFile string `yaml:"jwks_file"`
	CAFile   string `yaml:"ca_file"`
	// AllowPlaintext accepts keys from an http:// address off loopback.
	AllowPlaintext bool `yaml:"allow_plaintext"`

	keys  *keySet
	alone func() *verifier
}

// Prepare checks the settings and reads the files that they name, without using
// the network. Nothing else works before it has succeeded.
func (j *JWT) Prepare() error {
	switch {
	case j.Issuer == "":
		return errors.New("issuer is required")
	case j.Audience == "":
		return errors.New("audience is required, or a token meant for anyone else would do")
	case j.JWKSURL != "" && j.JWKSFile != "":
		return errors.New("give jwks_url or jwks_file, not both")
	case j.Subjects != nil && len(j.Subjects) == 0:
		return errors.New("subjects is empty; leave it out to accept any")
	}
	keys, err := j.source().open()
	if err != nil {
		return err
	}
	j.keys = keys
	j.alone = sync.OnceValue(func() *verifier {
		v := newVerifier()
		v.add(0, j)
		return v
	})
	return nil
}

// Verify returns the subject and the claims of a valid token. Its errors wrap
// [ErrUnauthenticated] or [ErrUnavailable], and never quote the token.
func (j *JWT) Verify(ctx context.Context, token string) (subject string, claims json.RawMessage, err error) {
	proof, err := j.alone().verify(ctx, token)
	if err != nil {
		return "", nil, err
	}
	return proof.subject, proof.claims, nil
}

// KeepKeys hands the keys that have been fetched under one configuration to the next,
// before that is used, so that a reload during an issuer's outage refuses nobody.
// The keys keep their age, and go only to settings that would fetch the same ones.
func KeepKeys(from, to []*JWT) {
	fetched := map[keySource]*keyState{}
	for _, j := range from {
		state := j.keys.state.Load()
		if other := fetched[j.source()]; other == nil || state.readAt.After(other.readAt) {
			fetched[j.source()] = state
		}
	}
	for _, j := range to {
		if state := fetched[j.source()]; state != nil && state.usable() && j.JWKSFile == "" {
			j.keys.state.Store(state)
		}
	}
}

func (j *JWT) source() keySource {
	return keySource{issuer: j.Issuer, url: j.JWKSURL, file: j.JWKSFile, caFile: j.CAFile, allowPlaintext: j.AllowPlaintext}
}

// accepts checks the claims that set apart the parties of one issuer.
func (j *JWT) accepts(claims *jwt.Claims) error {
	switch {
	case !slices.Contains(claims.Audience, j.Audience):
		return fmt.Errorf("%w: the token is for another audience", ErrUnauthenticated)
	case !j.acceptsSubject(claims.Subject):
		return fmt.Errorf("%w: the token's subject is not among those accepted", ErrUnauthenticated)
	}
	return nil
}

func (j *JWT) acceptsSubject(subject string) bool {
	return j.Subjects == nil || j.Subjects.Match(subject)
}

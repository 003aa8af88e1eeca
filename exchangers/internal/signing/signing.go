// Package signing reads private keys and signs short-lived JWTs with them.
// Its errors are [*exchangers.Error], and never quote a key.
package signing

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"slices"
	"strings"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
	"github.com/youmark/pkcs8"

	"github.com/leasegate/leasegate/exchangers"
	"github.com/leasegate/leasegate/exchangers/internal/fields"
	"github.com/leasegate/leasegate/secret"
)

// Key is a private key as a credential configures it.
type Key struct {
	// PrivateKey is PEM (PKCS #1, PKCS #8 or SEC 1) or a JWK.
	PrivateKey secret.Value `yaml:"private_key"`
	// Passphrase opens an encrypted PKCS #8 key.
	Passphrase secret.Value `yaml:"passphrase"`
	// KeyID is the kid header. Left out, it is the JWK's.
	KeyID string `yaml:"key_id"`
	// Algorithm, left out, is the JWK's or the usual one for the key.
	Algorithm string `yaml:"algorithm"`
}

var algorithms = []string{"RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA"}

// Check judges the fields without parsing the key. prefix is where they sit in the credential.
func (k Key) Check(prefix string) error {
	switch {
	case k.PrivateKey.IsZero():
		return fields.Fault(prefix+"private_key", "is required")
	case k.Algorithm != "" && !slices.Contains(algorithms, k.Algorithm):
		return fields.Fault(prefix+"algorithm", "must be one of "+strings.Join(algorithms, ", "))
	}
	return nil
}

// Open parses the key.
func (k Key) Open() (Signer, error) {
	jwk, err := k.parse()
	if err != nil {
		return Signer{}, err
	}
	if k.KeyID != "" {
		jwk.KeyID = k.KeyID
	}
	if k.Algorithm != "" {
		jwk.Algorithm = k.Algorithm
	}
	if jwk.Algorithm == "" {
		jwk.Algorithm = string(usualAlgorithm(jwk.Key))
	}
	return Signer{jwk}, nil
}

func (k Key) parse() (jwk jose.JSONWebKey, err error) {
	text := []byte(strings.TrimSpace(k.PrivateKey.Reveal()))
	if jwk.UnmarshalJSON(text) == nil {
		if _, private := jwk.Key.(crypto.Signer); !private {
			return jwk, unusable("is a JWK with no private part", "")
		}
		return jwk, nil
	}
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		switch block.Type {
		case "RSA PRIVATE KEY":
			jwk.Key, err = x509.ParsePKCS1PrivateKey(block.Bytes)
		case "EC PRIVATE KEY":
			jwk.Key, err = x509.ParseECPrivateKey(block.Bytes)
		case "PRIVATE KEY":
			jwk.Key, err = x509.ParsePKCS8PrivateKey(block.Bytes)
		case "ENCRYPTED PRIVATE KEY":
			if jwk.Key, err = pkcs8.ParsePKCS8PrivateKey(block.Bytes, []byte(k.Passphrase.Reveal())); err != nil {
				return jwk, unusable("is encrypted and could not be opened", "set passphrase to the key's own")
			}
		default:
			continue
		}
		if err != nil {
			return jwk, unusable("is damaged, or encrypted in the legacy PEM way", "convert it with `openssl pkcs8 -topk8`")
		}
		return jwk, nil
	}
	return jwk, unusable("holds no private key", "it takes PEM or a JWK")
}

func usualAlgorithm(key crypto.PrivateKey) jose.SignatureAlgorithm {
	switch key := key.(type) {
	case *rsa.PrivateKey:
		return jose.RS256
	case *ecdsa.PrivateKey:
		return map[int]jose.SignatureAlgorithm{256: jose.ES256, 384: jose.ES384, 521: jose.ES512}[key.Params().BitSize]
	case ed25519.PrivateKey:
		return jose.EdDSA
	}
	return ""
}

func unusable(problem, hint string) error {
	return &exchangers.Error{Failure: exchangers.Permanent, Problem: "private_key " + problem, Hint: hint}
}

// Signer signs with one key.
type Signer struct{ jwk jose.JSONWebKey }

// NewSigner wraps a key that is already parsed.
func NewSigner(key crypto.PrivateKey, algorithm jose.SignatureAlgorithm) Signer {
	return Signer{jose.JSONWebKey{Key: key, Algorithm: string(algorithm)}}
}

// Assertion is the content of a JWT, less the jti and the times, which are new each time it is signed.
type Assertion struct {
	Issuer, Subject, Audience string
	// Lifetime runs from now, and Backdate moves iat into the past.
	Lifetime, Backdate time.Duration
	// NotBefore adds an nbf claim, equal to iat.
	NotBefore bool
	Claims    map[string]any
	// Header adds to or replaces alg, kid and a typ of "JWT".
	Header map[jose.HeaderKey]any
}

// Sign returns the assertion in compact form.
func (s Signer) Sign(a Assertion) (secret.Value, error) {
	now := time.Now()
	claims := jwt.Claims{
		Issuer: a.Issuer, Subject: a.Subject, ID: rand.Text(),
		IssuedAt: jwt.NewNumericDate(now.Add(-a.Backdate)), Expiry: jwt.NewNumericDate(now.Add(a.Lifetime)),
	}
	if a.Audience != "" {
		claims.Audience = jwt.Audience{a.Audience}
	}
	if a.NotBefore {
		claims.NotBefore = claims.IssuedAt
	}
	options := new(jose.SignerOptions).WithType("JWT")
	for name, value := range a.Header {
		options.WithHeader(name, value)
	}
	var text string
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.SignatureAlgorithm(s.jwk.Algorithm), Key: s.jwk}, options)
	if err == nil {
		text, err = jwt.Signed(signer).Claims(a.Claims).Claims(claims).Serialize()
	}
	if err != nil {
		return secret.Value{}, unusable("cannot sign with the algorithm", "match algorithm to the kind and size of the key")
	}
	return secret.New(text), nil
}

package credat

import (
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"math/big"
	"strings"

	"github.com/go-jose/go-jose/v4"
)

const p256Bytes = 32

var (
	b64       = base64.RawURLEncoding.Strict()
	halfOrder = new(big.Int).Rsh(elliptic.P256().Params().N, 1)
)

// PublicKey is a P-256 or Ed25519 key. The zero PublicKey verifies nothing.
type PublicKey struct {
	text string
	ec   *ecdsa.PublicKey
	ed   ed25519.PublicKey
}

// ParseKey reads a raw key in base64url, or a public JWK.
func ParseKey(text string) (PublicKey, error) {
	text = strings.TrimSpace(text)
	if strings.HasPrefix(text, "{") {
		return parseJWK([]byte(text))
	}
	raw, err := b64.DecodeString(strings.TrimRight(text, "="))
	if err != nil {
		return PublicKey{}, errors.New("the key is neither base64url nor a JWK")
	}
	return rawKey(raw)
}

func rawKey(raw []byte) (PublicKey, error) {
	key := PublicKey{text: b64.EncodeToString(raw)}
	if len(raw) == ed25519.PublicKeySize {
		key.ed = raw
		return key, nil
	}
	x, y := elliptic.UnmarshalCompressed(elliptic.P256(), raw)
	if x == nil {
		return PublicKey{}, errors.New("the key is neither a compressed P-256 point (33 bytes) nor an Ed25519 key (32 bytes)")
	}
	point := make([]byte, 1+2*p256Bytes)
	point[0] = 4
	x.FillBytes(point[1 : 1+p256Bytes])
	y.FillBytes(point[1+p256Bytes:])
	var err error
	key.ec, err = ecdsa.ParseUncompressedPublicKey(elliptic.P256(), point)
	return key, err
}

func parseJWK(text []byte) (PublicKey, error) {
	var jwk jose.JSONWebKey
	if jwk.UnmarshalJSON(text) == nil {
		switch key := jwk.Key.(type) {
		case ed25519.PublicKey:
			return rawKey(key)
		case *ecdsa.PublicKey:
			if point, err := key.Bytes(); err == nil && key.Curve == elliptic.P256() {
				point[0] = 2 | point[2*p256Bytes]&1 // compressed: x, and the parity of y
				return rawKey(point[:1+p256Bytes])
			}
		}
	}
	return PublicKey{}, errors.New("the JWK is not a public P-256 or Ed25519 key")
}

// String returns the raw key in base64url.
func (k PublicKey) String() string { return k.text }

// IsZero reports whether there is no key.
func (k PublicKey) IsZero() bool { return k.text == "" }

func (k PublicKey) algorithm() string {
	if k.ec != nil {
		return "ES256"
	}
	return "EdDSA"
}

// signed checks a signature in base64url. Like Credat's SDK, it takes only the low
// one of the two values of S that ECDSA allows.
func (k PublicKey) signed(message, signature string) bool {
	sig, err := b64.DecodeString(signature)
	if err != nil || len(sig) != 2*p256Bytes || k.IsZero() {
		return false
	}
	if k.ed != nil {
		return ed25519.Verify(k.ed, []byte(message), sig)
	}
	r, s := new(big.Int).SetBytes(sig[:p256Bytes]), new(big.Int).SetBytes(sig[p256Bytes:])
	digest := sha256.Sum256([]byte(message))
	return s.Cmp(halfOrder) <= 0 && ecdsa.Verify(k.ec, digest[:], r, s)
}

// Package credattest plays the owner and the agent in tests of a server that uses
// package credat. It writes what Credat's SDK writes, sharing no code with the verifier,
// and lets a test bend any claim. It panics where it cannot go on.
package credattest

import (
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"math/big"
	"slices"

	"github.com/go-jose/go-jose/v4"

	"github.com/leasegate/leasegate/credat"
)

// Algorithm is a kind of key.
type Algorithm string

// The algorithms of Credat.
const (
	ES256 Algorithm = "ES256"
	EdDSA Algorithm = "EdDSA"
)

// Object is a JSON object.
type Object = map[string]any

// Identity is an owner or an agent.
type Identity struct {
	// DID is the did:key of the identity's key, until a test sets another.
	DID       string
	algorithm Algorithm
	ec        *ecdsa.PrivateKey
	ed        ed25519.PrivateKey
	raw       []byte
}

// New returns an identity with a new key.
func New(algorithm Algorithm) *Identity {
	id := &Identity{algorithm: algorithm}
	multicodec := []byte{0xed, 0x01}
	if algorithm == ES256 {
		id.ec = must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
		point := must(id.ec.PublicKey.Bytes())
		id.raw, multicodec = append([]byte{2 + point[64]%2}, point[1:33]...), []byte{0x80, 0x24}
	} else {
		id.raw, id.ed, _ = ed25519.GenerateKey(nil) // never fails
	}
	id.DID = "did:key:z" + base58(slices.Concat(multicodec, id.raw))
	return id
}

// Key returns the public key.
func (id *Identity) Key() credat.PublicKey { return must(credat.ParseKey(encode(id.raw))) }

// JWK returns the public key as a JWK.
func (id *Identity) JWK() json.RawMessage {
	if id.ec != nil {
		return must(jose.JSONWebKey{Key: id.ec.Public()}.MarshalJSON())
	}
	return must(jose.JSONWebKey{Key: id.ed.Public()}.MarshalJSON())
}

// Document returns the DID document.
func (id *Identity) Document() Object {
	key := id.DID + "#key-0"
	return Object{
		"id":                 id.DID,
		"verificationMethod": []Object{{"id": key, "type": "JsonWebKey2020", "controller": id.DID, "publicKeyJwk": id.JWK()}},
		"authentication":     []string{key},
		"assertionMethod":    []string{key},
	}
}

// Sign returns a signature in base64url, with a low S for ES256.
func (id *Identity) Sign(message string) string {
	if id.ec == nil {
		return encode(ed25519.Sign(id.ed, []byte(message)))
	}
	digest := sha256.Sum256([]byte(message))
	r, s, err := ecdsa.Sign(rand.Reader, id.ec, digest[:])
	s = must(s, err)
	if mirrored := new(big.Int).Sub(id.ec.Params().N, s); mirrored.Cmp(s) < 0 {
		s = mirrored
	}
	return encode(slices.Concat(r.FillBytes(make([]byte, 32)), s.FillBytes(make([]byte, 32))))
}

// Present answers a challenge.
func (id *Identity) Present(challenge credat.Challenge, delegation string) credat.Presentation {
	return credat.Presentation{
		Type: "credat:presentation", Delegation: delegation,
		Nonce: challenge.Nonce, Proof: id.Sign(challenge.Nonce), From: id.DID,
	}
}

func base58(raw []byte) string {
	const alphabet = "123456789ABCDEFGHJKLMNPQRSTUVWXYZabcdefghijkmnopqrstuvwxyz"
	var digits []byte
	number, base, digit := new(big.Int).SetBytes(raw), big.NewInt(58), new(big.Int)
	for number.Sign() > 0 {
		number.DivMod(number, base, digit)
		digits = append(digits, alphabet[digit.Int64()])
	}
	slices.Reverse(digits)
	return string(digits)
}

func encode(raw []byte) string { return base64.RawURLEncoding.EncodeToString(raw) }

func must[T any](value T, err error) T {
	if err != nil {
		panic("credattest: " + err.Error())
	}
	return value
}

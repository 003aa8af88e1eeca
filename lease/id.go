package lease

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"strings"
)

const (
	// IDPrefix begins every lease ID, so that scanners can recognize one.
	IDPrefix = "lease-"
	// FingerprintLength is the length of every fingerprint.
	FingerprintLength = 16

	idBytes = 20
)

// ID is a bearer capability. It prints as its fingerprint; string(id) is the
// capability itself.
type ID string

// NewID draws the ID of a root lease.
func NewID() ID {
	var random [idBytes]byte
	_, _ = rand.Read(random[:]) // never fails
	return ID(IDPrefix + hex.EncodeToString(random[:]))
}

// newChildID draws IDs until one falls in its parent's shard: 256 draws on
// average, which leaves 152 random bits.
func newChildID(parent Key) ID {
	for {
		if id := NewID(); id.Key().Shard() == parent.Shard() {
			return id
		}
	}
}

// WellFormed reports whether id could have been issued.
func (id ID) WellFormed() bool {
	return len(id) == len(IDPrefix)+2*idBytes && strings.HasPrefix(string(id), IDPrefix)
}

// Key returns what the lease is stored under.
func (id ID) Key() Key { return sha256.Sum256([]byte(id)) }

// String returns the fingerprint.
func (id ID) String() string { return id.Key().Fingerprint() }

// MarshalText encodes the fingerprint.
func (id ID) MarshalText() ([]byte, error) { return []byte(id.String()), nil }

// Key is the SHA-256 of a lease's ID. It names the lease without granting it.
type Key [sha256.Size]byte

// ParseKey is the reverse of [Key.String].
func ParseKey(text string) (Key, bool) {
	raw, err := hex.DecodeString(text)
	if err != nil || len(raw) != len(Key{}) {
		return Key{}, false
	}
	return Key(raw), true
}

// IsZero reports whether k names no lease.
func (k Key) IsZero() bool { return k == Key{} }

// Shard is the same for every lease of one delegation tree, so that a store can
// keep a tree together and spread different trees apart.
func (k Key) Shard() byte { return k[0] }

// Fingerprint is how logs and operators name a lease.
func (k Key) Fingerprint() string { return hex.EncodeToString(k[:FingerprintLength/2]) }

func (k Key) String() string { return hex.EncodeToString(k[:]) }

// SessionPrefix begins every session token.
const SessionPrefix = "lgs_"

const sessionBytes = 16

// SessionDigest is what a lease keeps of its session token.
type SessionDigest [16]byte

// NewSession draws a session token for the lease under key. The token locates
// its lease, but neither it nor the lease's ID reveals the other.
func NewSession(key Key) (token string, digest SessionDigest) {
	var raw [len(key) + sessionBytes]byte
	_, _ = rand.Read(raw[copy(raw[:], key[:]):]) // never fails
	token = SessionPrefix + base64.RawURLEncoding.EncodeToString(raw[:])
	return token, digestSession(token)
}

// SessionKey returns the key of the lease that token claims to belong to.
func SessionKey(token string) (key Key, ok bool) {
	encoded, ok := strings.CutPrefix(token, SessionPrefix)
	raw, err := base64.RawURLEncoding.DecodeString(encoded)
	if !ok || err != nil || len(raw) != len(key)+sessionBytes {
		return Key{}, false
	}
	return Key(raw), true
}

// Matches reports whether d was made from token. It compares hashes, so its
// timing says nothing about the token.
func (d SessionDigest) Matches(token string) bool { return d == digestSession(token) }

func digestSession(token string) SessionDigest {
	sum := sha256.Sum256([]byte(token))
	return SessionDigest(sum[:])
}

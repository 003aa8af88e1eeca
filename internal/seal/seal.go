// Package seal encrypts stored records under the master key.
//
// A sealed record is a format version, the ID of the master key, a random salt
// and AES-256-GCM ciphertext. Each record has its own key, derived from the
// master key and the salt, so there is no limit on how many one master key can
// seal. The record's name is authenticated with it: moved, it does not open.
package seal

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"slices"
	"strings"
	"sync"

	"github.com/leasegate/leasegate/secret"
)

const (
	formatVersion = 1
	// lastVersion bounds what a later release may write. Any other first byte is damage.
	lastVersion = 8

	keyBytes    = 32
	idBytes     = 4
	saltBytes   = 20
	headerBytes = 1 + idBytes + saltBytes
)

// Why a record does not open.
var (
	ErrUnknownKey = errors.New("it was sealed with another master key")
	ErrForged     = errors.New("it is damaged, forged or moved")
	ErrFormat     = errors.New("its format is not one that this version knows")
)

// GenerateKey returns a new master key, in base64.
func GenerateKey() secret.Value {
	var key [keyBytes]byte
	_, _ = rand.Read(key[:]) // never fails
	return secret.New(base64.StdEncoding.EncodeToString(key[:]))
}

// Keyring seals with one master key and opens with several.
type Keyring struct {
	keys []*masterKey // the first one seals
}

type masterKey struct {
	id   [idBytes]byte
	macs sync.Pool
}

// NewKeyring takes master keys in base64. The others only open records.
func NewKeyring(master secret.Value, others ...secret.Value) (*Keyring, error) {
	var ring Keyring
	for _, encoded := range append([]secret.Value{master}, others...) {
		raw, err := base64.StdEncoding.DecodeString(strings.TrimSpace(encoded.Reveal()))
		if err != nil || len(raw) != keyBytes {
			return nil, fmt.Errorf("a master key must be %d bytes in base64, as `leasegate key generate` prints", keyBytes)
		}
		key := &masterKey{macs: sync.Pool{New: func() any { return hmac.New(sha256.New, raw) }}}
		key.id = [idBytes]byte(key.derive("id", nil))
		ring.keys = append(ring.keys, key)
	}
	return &ring, nil
}

func (k *masterKey) derive(purpose string, input []byte) []byte {
	mac := k.macs.Get().(hash.Hash)
	defer k.macs.Put(mac)
	mac.Reset()
	mac.Write([]byte(purpose + "\x00"))
	mac.Write(input)
	return mac.Sum(nil)
}

// cipher returns the AEAD of one record. Its key is used once, so its nonce can be zero.
func (k *masterKey) cipher(header []byte) (aead cipher.AEAD, nonce []byte) {
	block, _ := aes.NewCipher(k.derive("seal", header)) // the size is right
	aead, _ = cipher.NewGCM(block)
	return aead, make([]byte, aead.NonceSize())
}

// KeyID identifies the key that seals, and says nothing about it.
func (r *Keyring) KeyID() string { return hex.EncodeToString(r.keys[0].id[:]) }

// Rotating reports whether the keyring opens with more keys than it seals with.
func (r *Keyring) Rotating() bool { return len(r.keys) > 1 }

// Digest is a keyed hash: without the master key it confirms no guess about input.
func (r *Keyring) Digest(purpose string, input []byte) [sha256.Size]byte {
	return [sha256.Size]byte(r.keys[0].derive("digest "+purpose, input))
}

// Seal encrypts the record that is stored under name.
func (r *Keyring) Seal(name string, plain []byte) []byte {
	key := r.keys[0]
	header := make([]byte, headerBytes, headerBytes+len(plain)+aes.BlockSize)
	header[0] = formatVersion
	copy(header[1:], key.id[:])
	_, _ = rand.Read(header[1+idBytes:]) // never fails
	aead, nonce := key.cipher(header)
	return aead.Seal(header, nonce, plain, []byte(name))
}

// Open decrypts the record that was found under name.
func (r *Keyring) Open(name string, sealed []byte) ([]byte, error) {
	if len(sealed) < headerBytes || sealed[0] < formatVersion || sealed[0] > lastVersion {
		return nil, ErrForged
	}
	if sealed[0] != formatVersion {
		return nil, ErrFormat
	}
	for _, key := range r.keys {
		if key.sealed(sealed) {
			return key.open(name, sealed)
		}
	}
	// A record that opens once its key ID is put right is damaged, and not another key's.
	for _, key := range r.keys {
		if _, err := key.open(name, slices.Concat(sealed[:1], key.id[:], sealed[1+idBytes:])); err == nil {
			return nil, ErrForged
		}
	}
	return nil, ErrUnknownKey
}

func (k *masterKey) open(name string, sealed []byte) ([]byte, error) {
	aead, nonce := k.cipher(sealed[:headerBytes])
	plain, err := aead.Open(nil, nonce, sealed[headerBytes:], []byte(name))
	if err != nil {
		return nil, ErrForged
	}
	return plain, nil
}

// Current reports whether a record names the key that this keyring seals with.
func (r *Keyring) Current(sealed []byte) bool { return r.keys[0].sealed(sealed) }

func (k *masterKey) sealed(record []byte) bool {
	return len(record) >= headerBytes && [idBytes]byte(record[1:]) == k.id
}

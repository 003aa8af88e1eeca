package credat

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"slices"
	"time"

	"github.com/leasegate/leasegate/secret"
)

const (
	randomBytes  = 16
	expiryBytes  = 8
	bindingBytes = 16
	macBytes     = 16
)

// stamper makes texts that it knows again without having kept them: content and its
// MAC, in base64url. The first key stamps, and all are recognised.
type stamper []secret.Value

func (s stamper) stamp(purpose string, content []byte) string {
	return b64.EncodeToString(slices.Concat(content, mac(s[0], purpose, content)))
}

// open returns the content of a text that was stamped with size bytes, or nil.
func (s stamper) open(purpose, text string, size int) []byte {
	if len(text) != b64.EncodedLen(size+macBytes) {
		return nil
	}
	raw, err := b64.DecodeString(text)
	if err != nil || len(raw) != size+macBytes {
		return nil
	}
	for _, key := range s {
		if hmac.Equal(raw[size:], mac(key, purpose, raw[:size])) {
			return raw[:size]
		}
	}
	return nil
}

func mac(key secret.Value, purpose string, content []byte) []byte {
	h := hmac.New(sha256.New, []byte(key.Reveal()))
	h.Write([]byte(purpose + "\x00"))
	h.Write(content)
	return h.Sum(nil)[:macBytes]
}

func random(size int) []byte {
	content := make([]byte, size)
	_, _ = rand.Read(content) // never fails
	return content
}

// newNonce stamps random bytes, an expiry and a hash that binds them to the session.
func (s stamper) newNonce(session Session, expiry time.Time) string {
	unique := random(randomBytes)
	millis := binary.BigEndian.AppendUint64(nil, uint64(expiry.UnixMilli()))
	return s.stamp("nonce", slices.Concat(unique, millis, binding(unique, session)))
}

// checkNonce returns the expiry of a nonce that is ours, current and of this session.
func (s stamper) checkNonce(nonce string, session Session, now time.Time) (time.Time, error) {
	content := s.open("nonce", nonce, randomBytes+expiryBytes+bindingBytes)
	if content == nil {
		return time.Time{}, staleNonce()
	}
	expiry := time.UnixMilli(int64(binary.BigEndian.Uint64(content[randomBytes:])))
	if now.After(expiry) {
		return time.Time{}, staleNonce()
	}
	if !hmac.Equal(content[randomBytes+expiryBytes:], binding(content[:randomBytes], session)) {
		return time.Time{}, refuse(SessionMismatch, "the challenge was issued to another session")
	}
	return expiry, nil
}

func binding(unique []byte, session Session) []byte {
	sum := sha256.Sum256(slices.Concat(unique, []byte(session)))
	return sum[:bindingBytes]
}

func staleNonce() *Error {
	return refuse(ChallengeNotFound, "the challenge is unknown, used or expired; ask for a new one")
}

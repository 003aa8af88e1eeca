package credat

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"slices"
	"time"

	"github.com/leasegate/leasegate/secret"
)

const (
	randomBytes  = 16
	expiryBytes  = 8
	bindingBytes = 16
	macBytes     = 16
	minKeyBytes  = 32
)

// stamp makes a text that its key knows again without having kept it: content and its
// MAC, in base64url.
func stamp(key secret.Value, content []byte) string {
	return b64.EncodeToString(slices.Concat(content, mac(key, content)))
}

// unstamp returns the content of a text that was stamped with size bytes, or nil.
func unstamp(key secret.Value, text string, size int) []byte {
	if len(text) != b64.EncodedLen(size+macBytes) {
		return nil
	}
	raw, err := b64.DecodeString(text)
	if err != nil || len(raw) != size+macBytes || !hmac.Equal(raw[size:], mac(key, raw[:size])) {
		return nil
	}
	return raw[:size]
}

func mac(key secret.Value, content []byte) []byte {
	h := hmac.New(sha256.New, []byte(key.Reveal()))
	h.Write(content)
	return h.Sum(nil)[:macBytes]
}

func (a *Auth) keys(ctx context.Context) (Keys, error) {
	keys, err := a.opts.Store.Keys(ctx)
	if err == nil && min(len(keys.Nonce.Reveal()), len(keys.Session.Reveal())) < minKeyBytes {
		err = fmt.Errorf("the store's keys need at least %d bytes", minKeyBytes)
	}
	if err != nil {
		return Keys{}, storeFailed(err)
	}
	return keys, nil
}

func random(size int) []byte {
	content := make([]byte, size)
	_, _ = rand.Read(content) // never fails
	return content
}

// newNonce stamps random bytes, an expiry and a hash that binds them to the session.
func newNonce(key secret.Value, session Session, expiry time.Time) string {
	unique := random(randomBytes)
	millis := binary.BigEndian.AppendUint64(nil, uint64(expiry.UnixMilli()))
	return stamp(key, slices.Concat(unique, millis, binding(unique, session)))
}

// checkNonce returns the expiry of a nonce that is ours, current and of this session.
func (a *Auth) checkNonce(ctx context.Context, nonce string, session Session) (time.Time, error) {
	keys, err := a.keys(ctx)
	if err != nil {
		return time.Time{}, err
	}
	content := unstamp(keys.Nonce, nonce, randomBytes+expiryBytes+bindingBytes)
	if content == nil {
		return time.Time{}, staleNonce()
	}
	expiry := time.UnixMilli(int64(binary.BigEndian.Uint64(content[randomBytes:])))
	if a.opts.Now().After(expiry) {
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

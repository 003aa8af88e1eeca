package credat

import (
	"context"
	"crypto/hmac"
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
)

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

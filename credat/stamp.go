package credat

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/leasegate/leasegate/secret"
)

const (
	macBytes    = 16
	minKeyBytes = 32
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

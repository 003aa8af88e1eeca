package credat

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

const (
	// A new login sees a list that is all but current; one that exists, a recent list.
	listMaxAgeAtLogin = time.Second
	listMaxAge        = 30 * time.Second

	maxListBytes   = 1 << 20 // before and after decompression
	maxCachedLists = 128
)

// StatusEntry is a delegation's bit in its owner's status list.
type StatusEntry struct {
	URL string `json:"uri"`
	// Index is nil in an entry that names no bit.
	Index *int `json:"idx"`
}

// statusList has a bit for each delegation, the most significant first. One is revoked.
type statusList struct {
	bits   []byte
	expiry instant
}

// Vouch returns nil if the owner still stands behind a delegation: the key that signed
// it is still the owner's, and the status list, refetched after 30 seconds, does not
// revoke it. [Auth.Login] does this itself; Vouch is for what outlives a login.
func (a *Auth) Vouch(ctx context.Context, s Standing) error {
	if owner := (*a.owners.Load())[s.Owner]; owner != nil {
		keys, err := owner.keys(ctx)
		if err != nil {
			return err
		}
		if slices.ContainsFunc(keys, func(key PublicKey) bool { return key.String() == s.OwnerKey }) {
			return owner.checkStatus(ctx, s.Status, listMaxAge)
		}
	}
	return refuse(DelegationSignatureInvalid, "the key that signed the delegation is no longer trusted")
}

func (o *owner) checkStatus(ctx context.Context, entry *StatusEntry, maxAge time.Duration) error {
	if entry == nil {
		return nil
	}
	list, err := o.lists.get(ctx, entry.URL, maxAge)
	if err == nil && list.expiry.present && !o.now().Before(list.expiry.Time) {
		err = errors.New("the list has expired")
	}
	switch index := entry.Index; {
	case err != nil:
		return &Error{Code: DelegationInvalid, Message: "the delegation's status list cannot be checked", Cause: err}
	case index == nil || *index < 0 || *index/8 >= len(list.bits):
		return refuse(DelegationInvalid, "the delegation is not in its status list")
	case list.bits[*index/8]&(0x80>>(*index%8)) != 0:
		return refuse(DelegationRevoked, "the owner has revoked the delegation")
	}
	return nil
}

func (o *owner) loadStatusList(ctx context.Context, url string) (statusList, error) {
	text, err := o.web.get(ctx, url, maxListBytes)
	if err != nil {
		return statusList{}, err
	}
	keys, err := o.keys(ctx)
	if err != nil {
		return statusList{}, err
	}
	var claims struct {
		Issuer string  `json:"iss"`
		URL    string  `json:"sub"`
		Expiry instant `json:"exp"`
		List   struct {
			BitsPerEntry int    `json:"bits"`
			Compressed   string `json:"lst"`
		} `json:"status_list"`
	}
	token, ok := parseJWT(strings.TrimSpace(string(text)), &claims)
	if !ok || token.Type != "statuslist+jwt" || claims.List.BitsPerEntry != 1 {
		return statusList{}, errors.New("the reply is not a statuslist+jwt with one bit an entry")
	}
	if _, ok := token.signer(keys); !ok || claims.Issuer != o.DID || claims.URL != url {
		return statusList{}, errors.New("the list is not the one that the owner signed for this URL")
	}
	bits, err := decompress(claims.List.Compressed)
	if err != nil {
		return statusList{}, fmt.Errorf("the list's bits are unreadable: %w", err)
	}
	return statusList{bits: bits, expiry: claims.Expiry}, nil
}

func decompress(encoded string) ([]byte, error) {
	compressed, err := b64.DecodeString(encoded)
	if err != nil {
		return nil, err
	}
	reader, err := gzip.NewReader(bytes.NewReader(compressed))
	if err != nil {
		return nil, err
	}
	return readAtMost(reader, maxListBytes)
}

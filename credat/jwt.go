package credat

import (
	"encoding/json"
	"strings"
	"time"
)

// lastSecond is the end of the year 9999, past which a time has no text form.
const lastSecond = 253402300799

// signedToken is a JWT that has been split but not verified.
type signedToken struct {
	Algorithm string          `json:"alg"`
	Type      string          `json:"typ"`
	Critical  json.RawMessage `json:"crit"`

	input, signature string
}

// parseJWT decodes a token's payload into claims.
func parseJWT[Claims any](text string, claims *Claims) (token signedToken, ok bool) {
	header, rest, _ := strings.Cut(text, ".")
	payload, signature, ok := strings.Cut(rest, ".")
	if !ok || !decodeJSON(header, &token) || !decodeJSON(payload, claims) {
		return signedToken{}, false
	}
	token.input, token.signature = text[:len(header)+1+len(payload)], signature
	return token, token.Critical == nil
}

func decodeJSON[T any](encoded string, into *T) bool {
	text, err := b64.DecodeString(encoded)
	return err == nil && json.Unmarshal(text, into) == nil
}

// signer returns the key that signed the token, with the algorithm that it names.
func (t signedToken) signer(keys []PublicKey) (PublicKey, bool) {
	for _, key := range keys {
		if key.algorithm() == t.Algorithm && key.signed(t.input, t.signature) {
			return key, true
		}
	}
	return PublicKey{}, false
}

// instant is a claim that holds a time: Unix seconds, or an ISO date. Decoding never
// fails, so that a claim that is there but unreadable, null included, can deny.
type instant struct {
	time.Time
	present, unreadable bool
}

func (i *instant) UnmarshalJSON(text []byte) error {
	*i = instant{present: true}
	var seconds *float64
	if json.Unmarshal(text, &seconds) == nil && seconds != nil {
		i.Time = time.Unix(int64(min(max(*seconds, 0), lastSecond)), 0).UTC()
		return nil
	}
	var date string
	if json.Unmarshal(text, &date) == nil {
		for _, layout := range []string{time.RFC3339, "2006-01-02T15:04Z07:00", time.DateOnly} {
			if t, err := time.Parse(layout, date); err == nil {
				i.Time = earlier(t, time.Unix(lastSecond, 0)).UTC()
				return nil
			}
		}
	}
	i.unreadable = true
	return nil
}

func earlier(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}

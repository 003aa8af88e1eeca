// Package secret holds sensitive text so that it cannot be printed by accident.
//
// A [Value] reads "[redacted]" under every fmt verb, in slog and in JSON, also
// from inside an unexported field. [Value.Reveal] is the one way to its text,
// so a search for that name finds every place where a secret is used.
package secret

import (
	"crypto/sha256"
	"crypto/subtle"
	"fmt"
	"io"
	"log/slog"
)

const redacted = "[redacted]"

// Value is an immutable secret. The zero Value is empty.
type Value struct {
	text *string // behind a pointer, so that reflection prints only an address
}

// New wraps text.
func New(text string) Value {
	if text == "" {
		return Value{}
	}
	return Value{&text}
}

// Reveal returns the text.
func (v Value) Reveal() string {
	if v.text == nil {
		return ""
	}
	return *v.text
}

// IsZero reports whether v is empty.
func (v Value) IsZero() bool { return v.text == nil }

// Equal compares two secrets without its timing telling where they differ.
func (v Value) Equal(other Value) bool {
	a, b := sha256.Sum256([]byte(v.Reveal())), sha256.Sum256([]byte(other.Reveal()))
	return subtle.ConstantTimeCompare(a[:], b[:]) == 1
}

// String returns "[redacted]".
func (Value) String() string { return redacted }

// Format prints "[redacted]" for every verb.
func (Value) Format(f fmt.State, _ rune) { _, _ = io.WriteString(f, redacted) }

// LogValue logs "[redacted]".
func (Value) LogValue() slog.Value { return slog.StringValue(redacted) }

// MarshalText encodes "[redacted]".
func (Value) MarshalText() ([]byte, error) { return []byte(redacted), nil }

// Sealable is a Value inside a record that is encrypted as a whole. It keeps
// its text in binary encodings and is redacted everywhere else.
type Sealable struct{ Value }

// MarshalBinary returns the text.
func (s Sealable) MarshalBinary() ([]byte, error) { return []byte(s.Reveal()), nil }

// UnmarshalBinary sets the text.
func (s *Sealable) UnmarshalBinary(text []byte) error {
	s.Value = New(string(text))
	return nil
}

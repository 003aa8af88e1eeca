package secret

import (
	"errors"
	"strings"
)

// Scheme is the kind of place that a [Ref] points to.
type Scheme string

// The places that can hold a root secret.
const (
	Env   Scheme = "env"
	File  Scheme = "file"
	Vault Scheme = "vault"
)

// ErrLiteral refuses text that is not a reference. It does not quote the text,
// which is most likely the secret itself.
var ErrLiteral = errors.New("a secret must be a reference (env:NAME, file:PATH or vault:NAME), not a literal")

// Ref names where a secret is kept, and is not itself sensitive. The zero Ref
// names nothing.
type Ref struct {
	Scheme Scheme
	Name   string
}

// ParseRef reads "env:NAME", "file:PATH" or "vault:NAME".
func ParseRef(text string) (Ref, error) {
	scheme, name, _ := strings.Cut(text, ":")
	if s := Scheme(scheme); name != "" && (s == Env || s == File || s == Vault) {
		return Ref{s, name}, nil
	}
	return Ref{}, ErrLiteral
}

// IsZero reports whether r names nothing.
func (r Ref) IsZero() bool { return r == Ref{} }

func (r Ref) String() string { return string(r.Scheme) + ":" + r.Name }

// UnmarshalText is [ParseRef].
func (r *Ref) UnmarshalText(text []byte) (err error) {
	*r, err = ParseRef(string(text))
	return err
}

// A Resolver looks secrets up. Resolve is cheap enough to call for each use,
// which is how holders of a Ref follow rotation. It is safe for concurrent use,
// and its errors never contain a secret.
type Resolver interface {
	Resolve(Ref) (Value, error)
}

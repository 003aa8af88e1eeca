// Package secrets resolves references to root secrets: env:, file: and vault:.
//
// A secret that changes is in use within [MaxAge], with nothing running in the
// background. A failure concerns one reference alone, and is never remembered.
package secrets

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/leasegate/leasegate/internal/memo"
	"github.com/leasegate/leasegate/internal/vault"
	"github.com/leasegate/leasegate/secret"
)

const (
	// MaxAge is how long a secret is used before it is read again.
	MaxAge = time.Second

	maxBytes  = 64 << 10
	maxCached = 200_000
)

// Error says why a reference does not resolve.
type Error struct {
	Ref secret.Ref
	// Cause names no path or variable, so that a caller may see it.
	Cause string
}

func (e *Error) Error() string { return e.Ref.String() + ": " + e.Cause }

// Resolver is a [secret.Resolver] with a bounded cache. Its errors are [*Error].
type Resolver struct {
	vault *vault.Vault
	cache *memo.Cache[secret.Ref, reading]
}

type reading struct {
	value secret.Value
	at    time.Time
}

// NewResolver returns a resolver whose vault: references are looked up in v.
func NewResolver(v *vault.Vault) *Resolver {
	return &Resolver{v, memo.New[secret.Ref, reading](maxCached)}
}

// Resolve returns a secret. While its text stays the same, so does the Value, under ==.
func (r *Resolver) Resolve(ref secret.Ref) (secret.Value, error) {
	last, ok := r.cache.Get(ref)
	if ok && time.Since(last.at) < MaxAge {
		return last.value, nil
	}
	now := time.Now()
	value, err := r.Read(ref)
	if err != nil {
		r.cache.Delete(ref)
		return secret.Value{}, err
	}
	if value.Reveal() == last.value.Reveal() {
		value = last.value
	}
	r.cache.Set(ref, reading{value, now})
	return value, nil
}

// Read returns a secret as it is now, past the cache.
func (r *Resolver) Read(ref secret.Ref) (value secret.Value, err error) {
	switch ref.Scheme {
	case secret.Env:
		value, err = readEnv(ref.Name)
	case secret.File:
		value, err = readFile(ref.Name)
	case secret.Vault:
		value, err = r.vault.Get(ref.Name)
	default:
		err = errors.New("no secret is configured")
	}
	if err != nil {
		return secret.Value{}, &Error{ref, withoutPath(err)}
	}
	return value, nil
}

func withoutPath(err error) string {
	if errors.Is(err, fs.ErrNotExist) {
		return "the file does not exist"
	}
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		return "the file cannot be read: " + failure.Err.Error()
	}
	return err.Error()
}

func readEnv(name string) (secret.Value, error) {
	text, set := os.LookupEnv(name)
	if !set {
		return secret.Value{}, errors.New("the environment variable is not set")
	}
	return ReadFrom(strings.NewReader(text))
}

func readFile(path string) (secret.Value, error) {
	// Opening a pipe would wait for a writer, and a secret is read more than once.
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return secret.Value{}, errors.New("it is not a regular file")
	}
	file, err := os.Open(path)
	if err != nil {
		return secret.Value{}, err
	}
	defer file.Close()
	return ReadFrom(file)
}

// ReadFrom reads one secret, less what editors and shells add: a byte order mark
// and line ends at the end.
func ReadFrom(source io.Reader) (secret.Value, error) {
	data, err := io.ReadAll(io.LimitReader(source, maxBytes+1))
	if err != nil {
		return secret.Value{}, err
	}
	if len(data) > maxBytes {
		return secret.Value{}, fmt.Errorf("the secret is larger than %d KiB", maxBytes>>10)
	}
	data, _, _ = transform.Bytes(unicode.BOMOverride(transform.Nop), data) // bad UTF-16 is replaced
	text := strings.TrimRight(string(data), "\r\n")
	if strings.TrimSpace(text) == "" {
		return secret.Value{}, errors.New("the secret is empty")
	}
	return secret.New(text), nil
}

package authn

import (
	"context"
	"crypto/rsa"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-jose/go-jose/v4"
)

const (
	// refetchInterval spaces the fetches that tokens or failures can cause.
	refetchInterval = 3 * time.Second
	// maxKeyAge is how long keys outlast an outage of their source.
	maxKeyAge  = time.Hour
	minRSABits = 2048
)

var (
	errUnknownKey   = fmt.Errorf("%w: the issuer has no key with the token's ID and algorithm", ErrUnauthenticated)
	errBadSignature = fmt.Errorf("%w: the token's signature is wrong", ErrUnauthenticated)
)

// signingUses are the values of "use" on keys that sign JWTs. The last is a SPIFFE bundle's.
var signingUses = []string{"", "sig", "jwt-svid"}

// keySet follows an issuer's keys, with one fetch at a time.
type keySet struct {
	read func(context.Context) ([]byte, error)
	// freshFor is how long keys are used before they are read again.
	freshFor time.Duration
	state    atomic.Pointer[keyState]

	mu sync.Mutex
	// fetching is closed when the fetch under way ends, and nil between fetches.
	fetching chan struct{}
	// lastMiss is when a token that no key fits last caused a fetch.
	lastMiss time.Time
}

// keyState is the keys last read, and how the latest attempt went.
type keyState struct {
	keys            []jose.JSONWebKey
	edition         digest
	readAt, triedAt time.Time
	err             error
}

func newKeySet(read func(context.Context) ([]byte, error), freshFor time.Duration) *keySet {
	s := &keySet{read: read, freshFor: freshFor}
	s.state.Store(&keyState{})
	return s
}

// verify checks a signature, and returns the edition of the keys that did so.
func (s *keySet) verify(ctx context.Context, signed *jose.JSONWebSignature) (digest, error) {
	state, err := s.current(ctx)
	if err != nil {
		return digest{}, err
	}
	if state.verify(signed) == nil {
		return state.edition, nil
	}
	// A wrong signature can be a rotation too: some issuers reuse key IDs, or give none.
	if err := await(ctx, s.fetchIf(s.takeMiss)); err != nil {
		return digest{}, err
	}
	state = s.state.Load()
	if err = state.verify(signed); errors.Is(err, errUnknownKey) && state.err != nil {
		err = state.unavailable()
	}
	return state.edition, err
}

func (s *keySet) takeMiss() bool {
	if time.Since(s.lastMiss) < refetchInterval {
		return false
	}
	s.lastMiss = time.Now()
	return true
}

// current returns keys that are fresh or, while their source is down, not too old.
func (s *keySet) current(ctx context.Context) (*keyState, error) {
	state := s.state.Load()
	if time.Since(state.readAt) < s.freshFor {
		return state, nil
	}
	done := s.fetchIf(func() bool {
		latest := s.state.Load()
		return latest == state && (latest.err == nil || time.Since(latest.triedAt) >= refetchInterval)
	})
	// Once the source is known to be down, callers do not wait for each retry.
	if state.err == nil || !state.usable() {
		if err := await(ctx, done); err != nil {
			return nil, err
		}
		state = s.state.Load()
	}
	if !state.usable() {
		return nil, state.unavailable()
	}
	return state, nil
}

// fetchIf starts a fetch if none is under way and due says so. It returns the
// channel of the fetch under way, or nil.
func (s *keySet) fetchIf(due func() bool) <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.fetching == nil && due() {
		s.fetching = make(chan struct{})
		go s.fetch()
	}
	return s.fetching
}

// fetch has its own deadline, so that a caller who gives up does not end it for the others.
func (s *keySet) fetch() {
	ctx, cancel := context.WithTimeout(context.Background(), fetchTimeout)
	defer cancel()
	next := *s.state.Load()
	document, err := s.read(ctx)
	var keys []jose.JSONWebKey
	if err == nil {
		keys, err = parseKeys(document)
	}
	if next.err, next.triedAt = err, time.Now(); err == nil {
		next.keys, next.edition, next.readAt = keys, sha256.Sum256(document), next.triedAt
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	s.state.Store(&next)
	close(s.fetching)
	s.fetching = nil
}

func await(ctx context.Context, done <-chan struct{}) error {
	if done == nil {
		return nil
	}
	select {
	case <-done:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("%w: %w", ErrUnavailable, ctx.Err())
	}
}

func (k *keyState) usable() bool { return time.Since(k.readAt) < maxKeyAge }

func (k *keyState) unavailable() error { return fmt.Errorf("%w: %w", ErrUnavailable, k.err) }

func (k *keyState) verify(signed *jose.JSONWebSignature) error {
	header, err := signed.Signatures[0].Header, errUnknownKey
	for _, key := range k.keys {
		if header.KeyID != "" && key.KeyID != "" && header.KeyID != key.KeyID || key.Algorithm != "" && key.Algorithm != header.Algorithm {
			continue
		}
		if _, wrong := signed.Verify(key.Key); wrong == nil {
			return nil
		}
		err = errBadSignature
	}
	return err
}

// parseKeys returns the public signing keys of a JWK Set. As RFC 7517 asks, it
// passes over those that it cannot use.
func parseKeys(document []byte) ([]jose.JSONWebKey, error) {
	var set struct {
		Keys []json.RawMessage `json:"keys"`
	}
	if err := json.Unmarshal(document, &set); err != nil || set.Keys == nil {
		return nil, errors.New(`not a JWK Set, which is a JSON object with a list of "keys"`)
	}
	var keys []jose.JSONWebKey
	for _, text := range set.Keys {
		var key jose.JSONWebKey
		if key.UnmarshalJSON(text) != nil || !key.IsPublic() || !slices.Contains(signingUses, key.Use) {
			continue
		}
		if public, ok := key.Key.(*rsa.PublicKey); !ok || public.N.BitLen() >= minRSABits {
			keys = append(keys, key)
		}
	}
	return keys, nil
}

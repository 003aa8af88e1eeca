package credat

import (
	"context"
	"errors"
	"maps"
	"sync"
	"time"

	"github.com/leasegate/leasegate/secret"
)

// Store keeps what replicas must agree on. It is written to only for presentations
// that verify. Its methods are called concurrently, and any error denies.
type Store interface {
	// Keys is called for every challenge, so it should cost no I/O.
	Keys(ctx context.Context) (Keys, error)
	// Spend marks a nonce as used, at least until the time given. Of all calls with
	// one nonce, on all replicas, exactly one is the first.
	Spend(ctx context.Context, nonce string, until time.Time) (first bool, err error)
	// Save keeps a login until the time given, in place of any that its session has.
	// A Login survives encoding as JSON. An [*Error] reaches the agent as it is.
	Save(ctx context.Context, login *Login, until time.Time) error
	// Load returns the login of a session, or nil if there is none.
	Load(ctx context.Context, session Session) (*Login, error)
	// Delete removes the login of a session, if there is one.
	Delete(ctx context.Context, session Session) error
}

// Keys are random secrets of 32 bytes or more, the same on every replica.
type Keys struct {
	// Nonce authenticates nonces. It must change whenever marks may have been lost.
	Nonce secret.Value
	// Session authenticates the IDs from [Auth.NewSessionID].
	Session secret.Value
}

const (
	maxMemoryEntries = 100_000
	sweepInterval    = time.Minute
)

// memoryStore refuses new entries when it is full, since dropping a nonce's mark would
// allow a replay.
type memoryStore struct {
	now  func() time.Time
	keys Keys

	mu      sync.Mutex
	entries map[memoryKey]memoryEntry
	swept   time.Time
}

type memoryKey struct {
	nonce   string
	session Session
}

type memoryEntry struct {
	login *Login
	until time.Time
}

func newMemoryStore(now func() time.Time) *memoryStore {
	keys := Keys{Nonce: secret.New(string(random(minKeyBytes))), Session: secret.New(string(random(minKeyBytes)))}
	return &memoryStore{now: now, keys: keys, entries: map[memoryKey]memoryEntry{}}
}

func (s *memoryStore) Keys(context.Context) (Keys, error) { return s.keys, nil }

func (s *memoryStore) Spend(_ context.Context, nonce string, until time.Time) (bool, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	key := memoryKey{nonce: nonce}
	if _, used := s.entries[key]; used {
		return false, nil
	}
	return true, s.put(key, memoryEntry{until: until})
}

func (s *memoryStore) Save(_ context.Context, login *Login, until time.Time) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.put(memoryKey{session: login.Session}, memoryEntry{login, until})
}

func (s *memoryStore) put(key memoryKey, entry memoryEntry) error {
	if now := s.now(); now.Sub(s.swept) >= sweepInterval {
		maps.DeleteFunc(s.entries, func(_ memoryKey, e memoryEntry) bool { return now.After(e.until) })
		s.swept = now
	}
	if len(s.entries) >= maxMemoryEntries {
		return errors.New("the memory store is full")
	}
	s.entries[key] = entry
	return nil
}

func (s *memoryStore) Load(_ context.Context, session Session) (*Login, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.entries[memoryKey{session: session}].login, nil
}

func (s *memoryStore) Delete(_ context.Context, session Session) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.entries, memoryKey{session: session})
	return nil
}

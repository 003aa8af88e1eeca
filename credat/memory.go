package credat

import (
	"context"
	"errors"
	"maps"
	"sync"
	"time"

	"github.com/leasegate/leasegate/secret"
)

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

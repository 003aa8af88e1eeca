package authn

import (
	"crypto/sha256"
	"sync"
	"sync/atomic"
	"time"

	"github.com/leasegate/leasegate/secret"
)

// tokensFreshFor is how long the table stands before the secrets are resolved again.
const tokensFreshFor = 100 * time.Millisecond

type digest = [sha256.Size]byte

// tokenTable finds the parties that hold a token. It compares only digests, so
// the time that a wrong guess takes says nothing about any token.
type tokenTable struct {
	secrets secret.Resolver
	refs    map[int]secret.Ref

	rebuilding sync.Mutex
	latest     atomic.Pointer[tokenSnapshot]
}

type tokenSnapshot struct {
	holders map[digest][]int
	takenAt time.Time
}

func (t *tokenTable) holders(token string) []int {
	if len(t.refs) == 0 {
		return nil
	}
	return t.snapshot().holders[sha256.Sum256([]byte(token))]
}

func (t *tokenTable) snapshot() *tokenSnapshot {
	if latest := t.latest.Load(); latest.fresh() {
		return latest
	}
	t.rebuilding.Lock()
	defer t.rebuilding.Unlock()
	if latest := t.latest.Load(); latest.fresh() {
		return latest
	}
	holders := make(map[digest][]int, len(t.refs))
	for position, ref := range t.refs {
		// A secret that is missing shuts out its own party and no other.
		if token, err := t.secrets.Resolve(ref); err == nil && !token.IsZero() {
			id := sha256.Sum256([]byte(token.Reveal()))
			holders[id] = append(holders[id], position)
		}
	}
	latest := &tokenSnapshot{holders, time.Now()}
	t.latest.Store(latest)
	return latest
}

func (s *tokenSnapshot) fresh() bool { return s != nil && time.Since(s.takenAt) < tokensFreshFor }

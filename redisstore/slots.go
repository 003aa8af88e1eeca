package redisstore

import (
	"context"
	"slices"
	"sync"
	"time"
)

const (
	// slotLifetime is how long a concurrency slot outlives its last renewal.
	slotLifetime = 10 * time.Second
	renewEvery   = slotLifetime / 4
)

// slots holds the receipts whose concurrency slots this process keeps alive.
type slots struct {
	mu   sync.Mutex
	held map[*receipt]struct{}
}

func (s *slots) add(r *receipt) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.held == nil {
		s.held = map[*receipt]struct{}{}
	}
	s.held[r] = struct{}{}
}

func (s *slots) remove(r *receipt) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.held, r)
}

func (s *slots) holds(r *receipt) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, ok := s.held[r]
	return ok
}

func (s *slots) all() (receipts []*receipt) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for r := range s.held {
		receipts = append(receipts, r)
	}
	return receipts
}

// renewSlots also puts back slots that lapsed during an outage. A renewal may thus
// undo a release that it races with, which is then made again.
func (s *Store) renewSlots(ctx context.Context) {
	for receipts := range slices.Chunk(s.slots.all(), chunkSize) {
		var renewals, releases []*step
		for _, r := range receipts {
			renewals = append(renewals, renewScript.step(r.slots, r.id, slotLifetime.Milliseconds()))
		}
		_ = s.run(ctx, renewals...) // the next round tries again
		for _, r := range receipts {
			if !s.slots.holds(r) {
				releases = append(releases, r.release())
			}
		}
		_ = s.run(ctx, releases...)
	}
}

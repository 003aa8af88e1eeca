package boltstore

import (
	"context"
	"encoding/binary"
	"sync/atomic"
	"time"

	"github.com/leasegate/leasegate/internal/wait"
	"github.com/leasegate/leasegate/lease"
)

const (
	// setbackName is the store's own record of [clock.setback].
	setbackName = "clock:setback"
	// leastSetback is more than two clocks drift apart between sweeps.
	leastSetback = 100 * time.Millisecond
)

type clock struct {
	latest  atomic.Int64 // the greatest time that Now has told
	setback atomic.Int64 // how far the machine's clock has been set back in all
}

// Now is the machine's clock, held still if that is set back.
func (s *Store) Now() time.Time {
	for now := time.Now().UnixNano(); ; {
		latest := s.clock.latest.Load()
		if now <= latest || s.clock.latest.CompareAndSwap(latest, now) {
			return time.Unix(0, max(now, latest))
		}
	}
}

// Lag implements [lease.Fleet]. It counts what the clock lost while the store was open.
func (s *Store) Lag() time.Duration {
	setback := time.Duration(s.clock.setback.Load())
	if setback == 0 {
		return 0
	}
	return max(setback-time.Until(s.Now()), 0)
}

// wallClock is the machine's clock at a moment, without the monotonic reading.
func wallClock(moment time.Time) time.Time { return moment.Round(0) }

// watchClock sets a wall clock against the monotonic one, until ctx ends.
func (s *Store) watchClock(ctx context.Context, wall func(time.Time) time.Time) {
	before := time.Now()
	for wallBefore := wall(before); wait.For(ctx, sweepEvery); {
		now := time.Now()
		wallNow := wall(now)
		if lost := now.Sub(before) - wallNow.Sub(wallBefore); lost > leastSetback {
			s.countSetback(ctx, lost)
		}
		before, wallBefore = now, wallNow
	}
}

func (s *Store) countSetback(ctx context.Context, lost time.Duration) {
	total := binary.BigEndian.AppendUint64(nil, uint64(s.clock.setback.Add(int64(lost))))
	old, _ := s.Record(ctx, setbackName)
	_ = s.Swap(ctx, lease.Write{Name: setbackName, Old: old, New: total, Durable: true}) // it is committed when the disk allows
}

func (s *Store) recallSetback(ctx context.Context) {
	if total, _ := s.Record(ctx, setbackName); len(total) == 8 {
		s.clock.setback.Store(int64(binary.BigEndian.Uint64(total)))
	}
}

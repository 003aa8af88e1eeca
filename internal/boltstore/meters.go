package boltstore

import (
	"context"
	"slices"
	"time"

	"github.com/leasegate/leasegate/lease"
)

const rateWindow = 60 * second

type meterRow struct {
	Key     lease.Key `cbor:"1,keyasint"`
	Used    int64     `cbor:"2,keyasint"`
	Buckets []bucket  `cbor:"3,keyasint,omitempty"`
}

// bucket holds the requests of one second. They all count until the last of them
// is a minute old, so a rate is never passed.
type bucket struct {
	Last  instant `cbor:"1,keyasint"`
	Count int64   `cbor:"2,keyasint"`
}

type meter struct {
	meterRow
	id       rowID // zero once dropped
	inFlight int64
}

// rateWait returns how long it is until the rate has room.
func (m *meter) rateWait(rate int64, now instant) time.Duration {
	m.Buckets = slices.DeleteFunc(m.Buckets, func(b bucket) bool { return b.Last+rateWindow <= now })
	for _, b := range slices.Backward(m.Buckets) {
		if rate -= b.Count; rate <= 0 {
			return (b.Last + rateWindow).since(now)
		}
	}
	return 0
}

// bucketAt returns the bucket of an instant's second, or nil.
func (m *meter) bucketAt(at instant) *bucket {
	for i, b := range slices.Backward(m.Buckets) {
		if b.Last/second == at/second {
			return &m.Buckets[i]
		}
	}
	return nil
}

func (m *meter) take(limits lease.Limits, now instant) {
	m.Used++
	if limits.Concurrency > 0 {
		m.inFlight++
	}
	if limits.RatePerMinute == 0 {
		return
	}
	if b := m.bucketAt(now); b != nil {
		b.Last, b.Count = max(b.Last, now), b.Count+1
	} else {
		m.Buckets = append(m.Buckets, bucket{Last: now, Count: 1})
	}
}

func (s *Store) saveMeter(m *meter) {
	if m.id != 0 {
		s.file.put(m.id, row{Meter: &m.meterRow})
	}
}

func (s *Store) dropMeter(n *node) {
	if n.meter != nil {
		s.file.delete(n.meter.id)
		n.meter.id, n.meter = 0, nil
	}
}

func (s *Store) findMeter(key lease.Key, now instant) (*meter, error) {
	if n := s.find(key, now); n != nil && n.meter != nil {
		return n.meter, nil
	}
	return nil, lease.ErrGone
}

// share is one meter's part in a request.
type share struct {
	*meter
	limits lease.Limits
}

// refusal says why the shares cannot all be taken, or nil.
func refusal(shares []share, now instant) error {
	var wait time.Duration
	var crowded bool
	for _, s := range shares {
		if s.limits.Uses > 0 && s.Used >= s.limits.Uses {
			return lease.ErrUsedUp
		}
		if s.limits.RatePerMinute > 0 {
			wait = max(wait, s.rateWait(s.limits.RatePerMinute, now))
		}
		crowded = crowded || s.limits.Concurrency > 0 && s.inFlight >= s.limits.Concurrency
	}
	switch {
	case wait > 0:
		return &lease.FullError{Cap: lease.RateCap, RetryAfter: wait}
	case crowded:
		return &lease.FullError{Cap: lease.ConcurrencyCap, RetryAfter: time.Second}
	}
	return nil
}

// Spend implements [lease.Leases].
func (s *Store) Spend(ctx context.Context, meters []lease.Meter) (lease.Receipt, error) {
	r := &receipt{store: s}
	err := s.write(ctx, func(now instant) error {
		shares := make([]share, len(meters))
		for i, asked := range meters {
			m, err := s.findMeter(asked.Key, now)
			if err != nil {
				return err
			}
			shares[i] = share{m, asked.Limits}
		}
		if err := refusal(shares, now); err != nil {
			return err
		}
		for _, share := range shares {
			share.take(share.limits, now)
			s.saveMeter(share.meter)
		}
		r.shares, r.at = shares, now
		return nil
	})
	if err != nil {
		r.Refund(ctx) // of a spend that the disk refused
		return nil, err
	}
	return r, nil
}

// Used implements [lease.Leases].
func (s *Store) Used(ctx context.Context, key lease.Key) (used int64, err error) {
	err = s.read(ctx, func(now instant) error {
		m, err := s.findMeter(key, now)
		if err == nil {
			used = m.Used
		}
		return err
	})
	return used, err
}

type receipt struct {
	store  *Store
	shares []share
	at     instant
}

func (r *receipt) Release(context.Context) {
	for _, share := range r.shares {
		if share.limits.Concurrency > 0 {
			r.store.mu.Lock()
			share.inFlight--
			r.store.mu.Unlock()
		}
	}
}

func (r *receipt) Refund(ctx context.Context) {
	if len(r.shares) == 0 {
		return
	}
	r.Release(ctx)
	// A refund that never reaches the disk errs on the safe side.
	_ = r.store.writeRegardless(context.WithoutCancel(ctx), func(instant) error {
		for _, share := range r.shares {
			share.Used--
			if b := share.bucketAt(r.at); b != nil {
				b.Count--
			}
			r.store.saveMeter(share.meter)
		}
		return nil
	})
}

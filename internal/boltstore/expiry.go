package boltstore

import (
	"cmp"
	"context"
	"math"
	"time"

	"github.com/leasegate/leasegate/lease"
)

// instant is a time in Unix milliseconds.
type instant int64

const (
	second         = instant(time.Second / time.Millisecond)
	grace          = instant(lease.Grace / time.Millisecond)
	never  instant = math.MaxInt64 / 2
)

func instantOf(t time.Time) instant {
	if t.IsZero() {
		return never
	}
	return instant(t.UnixMilli())
}

func (i instant) since(earlier instant) time.Duration {
	return time.Duration(min(i-earlier, math.MaxInt64/instant(time.Millisecond))) * time.Millisecond
}

// place is where a lease or a record is in the file, and when it leaves.
type place struct {
	id     rowID
	leaves instant
}

// expiry schedules the end of a lease or else of a record.
type expiry struct {
	place
	lease  *node
	record string
}

func (e expiry) before(other expiry) bool {
	return cmp.Or(cmp.Compare(e.leaves, other.leaves), cmp.Compare(e.id, other.id)) < 0
}

// sweep frees what has expired. Steps never rely on it: each checks the time.
func (s *Store) sweep(ctx context.Context) {
	for more := true; more; {
		err := s.writeRegardless(ctx, func(now instant) error {
			if more = s.dropExpired(now); !more {
				for name := range s.rolls {
					s.prune(name, now)
				}
			}
			return nil
		})
		if err != nil {
			return // Ready reports it, and the next sweep commits again
		}
	}
}

func (s *Store) dropExpired(now instant) (more bool) {
	for range sweepLimit {
		switch e, ok := s.expiries.Min(); {
		case !ok || e.leaves > now:
			return false
		case e.lease != nil:
			s.dropLease(e.lease)
		default:
			s.dropRecord(e.record)
		}
	}
	return true
}

package storetest

import (
	"time"

	"github.com/leasegate/leasegate/lease"
)

func meter(e lease.Entry, limits lease.Limits) lease.Meter {
	return lease.Meter{Key: e.Key, Limits: limits}
}

// spend makes one whole request.
func (s subject) spend(meters ...lease.Meter) error {
	receipt, err := s.Spend(s.t.Context(), meters)
	if err == nil {
		receipt.Release(s.t.Context())
	}
	return err
}

// begin leaves a request in flight.
func (s subject) begin(meters ...lease.Meter) lease.Receipt {
	s.t.Helper()
	receipt, err := s.Spend(s.t.Context(), meters)
	s.is(err, nil)
	return receipt
}

func (s subject) used(m lease.Meter) int64 {
	s.t.Helper()
	used, err := s.Used(s.t.Context(), m.Key)
	s.is(err, nil)
	return used
}

var meterCases = map[string]func(subject){
	"a spend takes from every meter or from none": func(s subject) {
		top := s.create(root)
		parent := meter(top, lease.Limits{Uses: 3})
		child, sibling := meter(s.create(top.Key), lease.Limits{Uses: 2}), meter(s.create(top.Key), lease.Limits{Uses: 2})
		s.is(s.spend(parent, child), nil)
		s.is(s.spend(parent, child), nil)
		s.is(s.spend(parent, child), lease.ErrUsedUp)
		s.is(s.spend(sibling, parent), nil)
		s.is(s.spend(sibling, parent), lease.ErrUsedUp)
		same(s, "uses", []int64{s.used(parent), s.used(child), s.used(sibling)}, 3, 2, 1)
	},

	"a missing meter denies": func(s subject) {
		e := s.entry(root)
		e.Metered = false
		s.is(s.CreateLease(s.t.Context(), e), nil)
		s.is(s.spend(meter(e, lease.Limits{Uses: 1})), lease.ErrGone)
	},

	"refusals come in order of preference": func(s subject) {
		top := s.create(root)
		crowded, hurried := meter(top, lease.Limits{Concurrency: 1}), meter(s.create(top.Key), lease.Limits{RatePerMinute: 1})
		spent, revoked := meter(s.create(top.Key), lease.Limits{Uses: 1}), meter(s.create(top.Key), lease.Limits{Uses: 9})
		defer s.begin(crowded, hurried, spent).Release(s.t.Context())
		s.revoke(revoked.Key)
		s.is(s.spend(crowded, hurried, spent, revoked), lease.ErrGone)
		s.is(s.spend(crowded, hurried, spent), lease.ErrUsedUp)
		s.full(s.spend(crowded, hurried), lease.RateCap)
	},

	"a rate counts across seconds, and says when it has room": func(s subject) {
		m, began := meter(s.create(root), lease.Limits{RatePerMinute: 2}), s.Now()
		s.is(s.spend(m), nil)
		s.awaitPast(s.Now().Add(time.Second))
		s.is(s.spend(m), nil)
		wait := s.full(s.spend(m), lease.RateCap)
		if least := 59*time.Second - s.Now().Sub(began); wait < least || wait > 59500*time.Millisecond {
			s.t.Errorf("told to wait %v, want until the first request is a minute old", wait)
		}
		equal(s, "uses", s.used(m), 2)
	},

	"a release frees a slot, and only its own": func(s subject) {
		m := meter(s.create(root), lease.Limits{Concurrency: 2})
		first, second := s.begin(m), s.begin(m)
		if s.full(s.spend(m), lease.ConcurrencyCap) <= 0 {
			s.t.Error("told not to wait")
		}
		first.Release(s.t.Context())
		third := s.begin(m)
		s.full(s.spend(m), lease.ConcurrencyCap)
		second.Release(s.t.Context())
		third.Release(s.t.Context())
		equal(s, "uses", s.used(m), 3)
	},

	"a refund undoes the whole spend": func(s subject) {
		top, limits := s.create(root), lease.Limits{Uses: 1, RatePerMinute: 1, Concurrency: 1}
		parent, child := meter(top, limits), meter(s.create(top.Key), limits)
		s.begin(parent, child).Refund(s.t.Context())
		s.is(s.spend(parent, child), nil)
		s.is(s.spend(child), lease.ErrUsedUp)
	},

	"a refund does not revive a revoked meter": func(s subject) {
		m := meter(s.create(root), lease.Limits{Uses: 1})
		receipt := s.begin(m)
		s.revoke(m.Key)
		receipt.Refund(s.t.Context())
		s.is(s.spend(m), lease.ErrGone)
	},

	"racing requests get exactly the limit": func(s subject) {
		refused := func(err error) bool { return byCap(err) || by(lease.ErrUsedUp)(err) }
		for _, limits := range []lease.Limits{{Uses: 25}, {RatePerMinute: 25}, {Concurrency: 25}} {
			top := s.create(root)
			children := []lease.Entry{s.create(top.Key), s.create(top.Key)}
			equal(s, "requests admitted", s.race(100, refused, func(i int) error {
				_, err := s.Spend(s.t.Context(), []lease.Meter{meter(children[i%2], limits), meter(top, limits)})
				return err
			}), 25)
		}
	},
}

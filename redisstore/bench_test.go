package redisstore

import (
	"fmt"
	"testing"

	"github.com/leasegate/leasegate/internal/redistest"
	"github.com/leasegate/leasegate/lease"
)

func inParallel(b *testing.B, step func() error) {
	b.SetParallelism(32)
	b.ResetTimer()
	b.RunParallel(func(pb *testing.PB) {
		for pb.Next() {
			if err := step(); err != nil {
				b.Error(err)
			}
		}
	})
}

func BenchmarkCreateLease(b *testing.B) {
	s := open(b, Options{URL: redistest.Start(b).URL()})
	inParallel(b, func() error { return s.CreateLease(b.Context(), entry(s, root)) })
}

func BenchmarkSpend(b *testing.B) {
	s := open(b, Options{URL: redistest.Start(b).URL()})
	meters := []lease.Meter{{Key: create(b, s, root), Limits: lease.Limits{Uses: 1e12, RatePerMinute: 1e12}}}
	inParallel(b, func() error {
		_, err := s.Spend(b.Context(), meters)
		return err
	})
}

// BenchmarkRevoke includes the notice, on a fleet of three.
func BenchmarkRevoke(b *testing.B) {
	o := Options{URL: redistest.Start(b).URL()}
	s, _, _ := open(b, o), open(b, o), open(b, o)
	awaitRegistry(b, s)
	for _, size := range []int{1, 1000} {
		b.Run(fmt.Sprint("leases=", size), func(b *testing.B) {
			for b.Loop() {
				b.StopTimer()
				top := create(b, s, root)
				for range size - 1 {
					create(b, s, top)
				}
				b.StartTimer()
				revoke(b, s, top)
			}
		})
	}
}

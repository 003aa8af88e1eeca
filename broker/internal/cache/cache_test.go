package cache

import (
	"context"
	"testing"
	"time"

	"github.com/leasegate/leasegate/lease"
)

type freshness struct {
	lease.Fleet
	fresh bool
}

func (f *freshness) Fresh() bool { return f.fresh }

// countingCache holds how many times it has fetched.
func countingCache(t *testing.T, fleet lease.Fleet, duringFetch func()) (c *Cache[string, int], get func() int) {
	fetches := 0
	c = New(fleet, 1<<20, time.Hour, func(context.Context, string) (*int, error) {
		fetches++
		duringFetch()
		return new(fetches), nil
	}, func(*int) int { return 1 })
	return c, func() int {
		value, err := c.Get(t.Context(), "name")
		if err != nil {
			t.Fatal(err)
		}
		return *value
	}
}

func TestTheCacheIsTrustedOnlyWhileFresh(t *testing.T) {
	fleet := &freshness{fresh: true}
	_, get := countingCache(t, fleet, func() {})
	if first, second := get(), get(); first != 1 || second != 1 {
		t.Errorf("while fresh: fetched %d, then %d", first, second)
	}
	if fleet.fresh = false; get() != 2 {
		t.Error("a replica that may have missed a change served from its cache")
	}
}

func TestAFillThatWasOvertakenIsDiscarded(t *testing.T) {
	for name, overtake := range map[string]func(*Cache[string, int]){
		"drop":  func(c *Cache[string, int]) { c.Drop("name") },
		"clear": (*Cache[string, int]).Clear,
	} {
		var c *Cache[string, int]
		c, get := countingCache(t, &freshness{fresh: true}, func() { overtake(c) })
		if get(); get() != 2 {
			t.Errorf("a value that was read before a %s was kept", name)
		}
	}
}

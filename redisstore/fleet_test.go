package redisstore

import (
	"fmt"
	"testing"
	"time"

	"github.com/leasegate/leasegate/internal/redistest"
	"github.com/leasegate/leasegate/internal/testenv"
	"github.com/leasegate/leasegate/lease/storetest"
)

// awaitRegistry returns once publishers no longer wait out a new registry's window.
func awaitRegistry(t testing.TB, s *Store) { must(t, s.Publish(t.Context(), "first")) }

func TestACutOffReplicaIsStaleWhenPublishReturns(t *testing.T) {
	t.Parallel()
	for name, meanwhile := range map[string]func(*redistest.Server){
		"registered":     func(*redistest.Server) {},
		"after FLUSHALL": func(r *redistest.Server) { r.Do("FLUSHALL") },
		"after a step of the clock": func(r *redistest.Server) {
			r.Do("EVAL", `for _, field in ipairs(redis.call('HKEYS', KEYS[1])) do
				if field:find('^replica:') then redis.call('HSET', KEYS[1], field, '1 0') end
			end
			return redis.call('HINCRBY', KEYS[1], 'last', -120000)`, 1, fleetKey)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := redistest.Start(t)
			relay := redistest.StartRelay(t, server.Addr)
			a, b := open(t, Options{URL: server.URL()}), open(t, Options{URL: relay.URL()})
			awaitRegistry(t, a)
			cache := storetest.NewCache(b)
			cache.Fill("name")

			relay.Cut()
			meanwhile(server)
			must(t, a.Publish(t.Context(), "name"))
			if b.Fresh() && cache.Holds("name") {
				t.Fatal("it still trusts its cache")
			}
			relay.Heal()
			awaitReady(t, b)
			if cache.Holds("name") {
				t.Error("it became fresh without hearing")
			}
		})
	}
}

// The silent replica may be on a new primary, which the publisher has not heard of.
func TestPublishFailsIfRedisGoesWhileItWaits(t *testing.T) {
	t.Parallel()
	testenv.Eventually(t, "Redis goes within the window", func() bool {
		server := redistest.Start(t)
		s := open(t, Options{URL: server.URL()})
		server.Do("HSET", fleetKey, "replica:silent", fmt.Sprint(time.Now().Add(3*window).UnixMilli(), " 0"))
		began, published := time.Now(), make(chan error, 1)
		go func() { published <- s.Publish(t.Context(), "name") }()
		testenv.Eventually(t, "the notice is written", func() bool {
			return len(published) > 0 || server.Client().XLen(t.Context(), streamKey).Val() > 0
		})
		server.Kill()
		inTime := time.Since(began) < window
		if err := <-published; inTime && err == nil {
			t.Fatal("it vouched for a replica that never answered")
		}
		return inTime
	})
}

func TestAGapInTheStreamEmptiesTheCache(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	s := open(t, Options{URL: server.URL()})
	cache := storetest.NewCache(s)
	cache.Fill("name")
	server.Do("HINCRBY", fleetKey, "head", 1) // a notice that was trimmed unheard
	testenv.Eventually(t, "the cache is emptied", func() bool { return !cache.Holds("name") })
}

func TestAClosedReplicaLeavesTheRegistry(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	s := open(t, Options{URL: server.URL()})
	registered := func() bool { return server.Client().HExists(t.Context(), fleetKey, s.fleet.id).Val() }
	before := registered()
	must(t, s.Close())
	if !before || registered() || s.Fresh() {
		t.Errorf("registered: %v before, %v after; fresh: %v", before, registered(), s.Fresh())
	}
}

func TestNowFollowsRedisNotThisMachine(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	for _, skew := range []time.Duration{-2 * time.Minute, 2 * time.Minute} {
		s := open(t, Options{URL: server.URL(), LocalClock: func() time.Time { return time.Now().Add(skew) }})
		if off := time.Until(s.Now()).Abs(); off > time.Minute {
			t.Errorf("with a skew of %v, Now is off by %v", skew, off)
		}
	}
}

func TestTheClockSlowsRatherThanTurnsBack(t *testing.T) {
	local, redis := time.Unix(0, 0), time.Unix(1000, 0)
	c := newClock(func() time.Time { return local })
	c.set(redis, 0)
	c.set(redis.Add(-2*time.Second), 2*time.Second)
	for _, want := range []int64{1000, 1009, 1018, 1028} {
		if got := c.now(); !got.Equal(time.Unix(want, 0)) {
			t.Errorf("after %ds it shows %v, want %d", local.Unix(), got.Unix(), want)
		}
		if passed := c.now().Add(c.lag()).Sub(redis); passed != local.Sub(time.Unix(0, 0)) {
			t.Errorf("after %ds it has counted %v, with its lag", local.Unix(), passed)
		}
		local = local.Add(10 * time.Second)
	}
}

func TestAClockThatWasSetBackWhileNoReplicaRanIsCountedOnce(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	must(t, open(t, Options{URL: server.URL()}).Close())
	server.Do("HINCRBY", fleetKey, "last", time.Hour.Milliseconds())
	for range 2 {
		if lag := open(t, Options{URL: server.URL()}).Lag(); lag.Round(10*time.Minute) != time.Hour {
			t.Errorf("the lag is %v", lag)
		}
	}
}

package redisstore

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/leasegate/leasegate/internal/redistest"
	"github.com/leasegate/leasegate/internal/testenv"
	"github.com/leasegate/leasegate/lease"
)

func TestAnOutageDeniesAndThenPasses(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t, logged...)
	server.Kill()
	s := start(t, Options{URL: server.URL()})
	if s.Ready() == nil || s.Fresh() || s.Epoch() != 0 {
		t.Fatal("the store claims a Redis that it never reached")
	}
	server.Restart()
	awaitReady(t, s)
	key, epoch := create(t, s, root), s.Epoch()

	server.Pause()
	if _, err := s.Leases(t.Context(), []lease.Key{key}); err == nil || errors.Is(err, lease.ErrGone) {
		t.Errorf("a paused Redis gave %v", err)
	}
	testenv.Eventually(t, "the store knows", func() bool { return s.Ready() != nil && !s.Fresh() })
	server.Resume()
	wantKept(t, s, key, epoch)
}

func TestAReadEndsAtItsDeadline(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	s := open(t, Options{URL: server.URL()})
	key := create(t, s, root)
	still(s)
	server.Pause()
	defer server.Resume()
	testenv.Eventually(t, "the caller's deadline ends a read, and not the store's patience", func() bool {
		ctx, cancel := context.WithTimeout(t.Context(), patience/2)
		defer cancel()
		_, err := s.Leases(ctx, []lease.Key{key})
		return err != nil && err.Error() == context.DeadlineExceeded.Error()
	})
}

func TestALostReplyIsNeverSpentTwice(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	relay := redistest.StartRelay(t, server.Addr)
	s := open(t, Options{URL: relay.URL()})
	still(s) // so that the spend is the only traffic
	key := create(t, s, root)
	meters := []lease.Meter{{Key: key, Limits: lease.Limits{Uses: 10}}}
	_, err := s.Spend(t.Context(), meters)
	must(t, err)

	relay.LoseReply()
	if _, err = s.Spend(t.Context(), meters); err == nil {
		t.Error("a spend succeeded without its answer")
	}
	if used, err := s.Used(t.Context(), key); used != 2 {
		t.Errorf("%d uses (%v), want 2", used, err)
	}
}

func TestFullMemoryRefusesGrantsButNotRevocations(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	s, ctx := open(t, Options{URL: server.URL()}), t.Context()
	key := create(t, s, root)
	server.Do("SCRIPT", "FLUSH")
	free := server.FillMemory()
	if s.CreateLease(ctx, entry(s, root)) == nil {
		t.Error("a lease was granted")
	}
	revoke(t, s, key)
	must(t, s.Swap(ctx, lease.Write{Name: "quarantine:a", New: []byte("a"), Durable: true}))
	open(t, Options{URL: server.URL()})
	free()
	create(t, s, root)
}

func TestSlotsLastAsLongAsTheirProcess(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	holder, other := open(t, Options{URL: server.URL()}), open(t, Options{URL: server.URL()})
	key := create(t, holder, root)
	meters, slots := []lease.Meter{{Key: key, Limits: lease.Limits{Concurrency: 1}}}, keysOf(key).slots()
	held, err := holder.Spend(t.Context(), meters)
	must(t, err)
	age := func() { server.Do("ZINCRBY", slots, -slotLifetime.Milliseconds(), held.(*receipt).id) }

	age()
	holder.renewSlots(t.Context())
	if _, err := other.Spend(t.Context(), meters); err == nil {
		t.Fatal("a living replica lost its slot")
	}
	must(t, holder.Close())
	age()
	_, err = other.Spend(t.Context(), meters)
	must(t, err)
}

func TestTheRateForgetsOnlyWhatIsAMinuteOld(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	s := open(t, Options{URL: server.URL()})
	key := create(t, s, root)
	// Three requests a minute ago, and two half a minute ago.
	now := s.Now().UnixMilli()
	server.Do("EVAL", `return redis.call('SET', KEYS[1], struct.pack('>dddddd', 5, 5, ARGV[1], 3, ARGV[2], 2))`,
		1, keysOf(key).meter(), now-60_000, now-30_000)
	meters := []lease.Meter{{Key: key, Limits: lease.Limits{RatePerMinute: 5}}}
	for range 3 {
		_, err := s.Spend(t.Context(), meters)
		must(t, err)
	}
	_, err := s.Spend(t.Context(), meters)
	if full, ok := errors.AsType[*lease.FullError](err); !ok || full.RetryAfter > 30*time.Second {
		t.Errorf("got %#v, want a wait of up to half a minute", err)
	}
}

func TestEveryKeyOfALeaseIsSmallAndExpires(t *testing.T) {
	t.Parallel()
	const leases = 3000
	server := redistest.Start(t)
	s, ctx := open(t, Options{URL: server.URL()}), t.Context()
	parent := create(t, s, root)
	memory := func() int { n, _ := strconv.Atoi(server.Info("used_memory")); return n }
	before := memory()
	var creators sync.WaitGroup
	for range 30 {
		creators.Go(func() {
			for range leases / 30 {
				if err := s.CreateLease(ctx, entry(s, root)); err != nil {
					t.Error(err)
				}
			}
		})
	}
	creators.Wait()
	each := (memory() - before) / leases
	if t.Logf("%d bytes for each lease", each); each > 1500 {
		t.Error("that is over 1.5 kB")
	}

	child := create(t, s, parent)
	create(t, s, child)
	_, err := s.Spend(ctx, []lease.Meter{{Key: child, Limits: lease.Limits{RatePerMinute: 1, Concurrency: 1}}})
	must(t, err)
	revokeQuietly(t, s, child)
	lasting, _ := server.Do("EVAL", `local lasting = {}
		for _, key in ipairs(redis.call('KEYS', '*')) do
			if not key:find('^leasegate:') or redis.call('PTTL', key) < 0 and not key:find(':mark$') then table.insert(lasting, key) end
		end
		return lasting`, 0).StringSlice()
	if len(lasting) != 1 || lasting[0] != fleetKey {
		t.Errorf("these keys never expire: %q", lasting)
	}
}

func TestBadOptionsNeverShowThePassword(t *testing.T) {
	const canary = "canary-password"
	for _, o := range []Options{
		{}, {URL: "redis://:" + canary + "@127.0.0.1:port"}, {URL: "http://:" + canary + "@127.0.0.1"},
		{SentinelMaster: "name"}, {URL: "redis://127.0.0.1:1", ClusterAddrs: []string{"127.0.0.1:1"}},
	} {
		if _, err := Open(o); err == nil || strings.Contains(err.Error(), canary) {
			t.Errorf("%+v gave %v", o, err)
		}
	}

	var log bytes.Buffer
	server := redistest.Start(t, "--requirepass", "another")
	s := start(t, Options{
		URL: server.URL(), Password: password(canary),
		Logger: slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelDebug})),
	})
	told := fmt.Sprint(s.Ready())
	must(t, s.Close())
	if told += log.String(); !strings.Contains(told, "WRONGPASS") || strings.Contains(told, canary) {
		t.Errorf("a wrong password gave %s", told)
	}
}

func TestCheck(t *testing.T) {
	t.Parallel()
	severities := func(server *redistest.Server) string {
		findings, err := Check(t.Context(), Options{URL: server.URL()})
		must(t, err)
		var words []string
		for _, f := range findings {
			words = append(words, f.Setting+"="+[]string{OK: "ok", Warning: "warning", Fatal: "fatal"}[f.Severity])
		}
		return strings.Join(words, " ")
	}
	careless := redistest.Start(t, "--maxmemory", "1gb", "--maxmemory-policy", "allkeys-lru", "--rename-command", "CONFIG", "")
	careful := redistest.Start(t, append([]string{"--min-replicas-to-write", "1"}, logged...)...)
	replica := redistest.StartReplica(t, careful.Addr)
	careful.AwaitInfo("min_slaves_good_slaves", "1")
	for server, want := range map[*redistest.Server]string{
		careless: "version=ok persistence=warning maxmemory-policy=fatal replicas=warning",
		careful:  "version=ok persistence=ok maxmemory-policy=ok replicas=ok",
		replica:  "version=ok persistence=warning maxmemory-policy=ok role=fatal",
	} {
		if got := severities(server); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	if old := judgeVersion(info{"redis_version": "6.2.14"}); old.Severity != Fatal {
		t.Errorf("Redis 6.2 is judged %+v", old)
	}
}

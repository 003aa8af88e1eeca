package fleettest

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/leasegate/leasegate/crp"
	"github.com/leasegate/leasegate/internal/gatewaytest"
	"github.com/leasegate/leasegate/internal/redistest"
	"github.com/leasegate/leasegate/internal/seal"
)

const draining = "drain_delay: 2s\ndrain_timeout: 25s\n"

// load is callers behind a balancer, for whom every failure counts.
type load struct {
	*fleet
	front *balancer
	stop  func()

	rounds, timedOut, refused atomic.Int64
	// stalled is set when a replica has logged that it waited a whole second for Redis.
	stalled bool
	// kept holds some of the leases that the callers were granted.
	kept sync.Map
}

func (f *fleet) startLoad(held ...crp.Handle) *load {
	l := &load{fleet: f, front: startBalancer(f.t, f.replicas)}
	work := slices.Repeat([]func(){l.lifecycle}, times(2, 8))
	for _, h := range held {
		work = append(work, func() { l.request(h, http.StatusOK) })
	}
	l.stop = repeat(f.t, 10*time.Millisecond, work...)
	return l
}

func (l *load) lifecycle() {
	client, ctx, round := l.front.crp(), l.t.Context(), l.rounds.Add(1)
	var parent, child crp.Handle
	use := func(h *crp.Handle, params crp.UseParams) (err error) {
		*h, err = client.Use(ctx, params)
		return err
	}
	if !l.succeeds(func() error { return use(&parent, withUses(crm(fmt.Sprint("agent-", round%50)), 100)) }) ||
		!l.succeeds(func() error { return use(&child, childOf(parent)) }) {
		return
	}
	l.request(child, http.StatusOK)
	l.succeeds(func() error {
		_, err := client.Renew(ctx, crp.LeaseParams{LeaseID: parent.Lease.ID})
		return err
	})
	if l.succeeds(func() error { return l.front.revoke(child) }) {
		l.request(child, http.StatusForbidden)
	}
	if round%10 == 0 {
		l.kept.Store(round, parent)
	}
}

func (l *load) succeeds(call func() error) bool {
	began := time.Now()
	err := call()
	if err != nil {
		l.fail(isOutage(err), began, err.Error())
	}
	return err == nil
}

func (l *load) request(h crp.Handle, want int) {
	began := time.Now()
	if got := l.front.call(h); got.status != want {
		l.fail(got.outage(), began, got.String())
	}
}

// fail excuses only what an overloaded machine does: a gateway that waits long for
// Redis gives up on the call, or logs that Redis is down and refuses others at once.
func (l *load) fail(outage bool, began time.Time, got string) {
	switch {
	case !outage:
		l.t.Errorf("a call got %s", got)
	case time.Since(began) > 500*time.Millisecond:
		l.timedOut.Add(1)
	default:
		l.refused.Add(1)
	}
}

func (l *load) noteStalls(p *gatewaytest.Process) {
	l.stalled = l.stalled || strings.Contains(p.Log(), "Redis is unavailable")
}

// roll restarts each replica in turn, after a change to its folder.
func (l *load) roll(change func(*gatewaytest.Setup)) {
	l.t.Helper()
	for i, old := range l.processes {
		rounds := l.rounds.Load()
		l.await("the callers are busy", func() bool { return l.rounds.Load() > rounds+10 })
		old.Signal(syscall.SIGTERM)
		if status := old.Wait(); status != 0 {
			l.t.Fatalf("replica %d exited with %d", i, status)
		}
		l.noteStalls(old)
		change(old.Setup)
		l.replace(i)
		l.front.point(i, l.replicas[i])
		l.await("the balancer takes it back", l.front.backends[i].ready.Load)
	}
}

// finish stops the callers, and checks that none failed and that their leases live.
func (l *load) finish() {
	l.t.Helper()
	l.stop()
	for _, p := range l.processes {
		l.noteStalls(p)
	}
	l.t.Logf("%d lifecycles of six calls; %d calls timed out on Redis and %d were refused", l.rounds.Load(), l.timedOut.Load(), l.refused.Load())
	if l.refused.Load() > 0 && !l.stalled {
		l.t.Error("calls were refused while Redis was up")
	}
	for _, h := range l.kept.Range {
		l.expect(h.(crp.Handle), http.StatusOK)
	}
}

func TestARollingRestartFailsNoRequest(t *testing.T) {
	t.Parallel()
	common := redisAt(redistest.Start(t).URL()) + draining
	f := start(t, common)
	l := f.startLoad(f.use(crm("ann")), f.use(withSlots(crm("ann"), 100)))
	for round := range times(1, 5) {
		added := fmt.Sprint("added-", round)
		service := fmt.Sprintf(`  - {name: %s, upstream: %s/api, credential: {type: api_key, secret: "file:api.key"}}`, added, f.URL)
		l.roll(func(s *gatewaytest.Setup) {
			s.WriteConfig(t, f.Services()+service+grants+common+fmt.Sprintf("caps: {mints_per_provider: %d}", 8+round))
		})
		f.expect(f.use(crp.UseParams{Service: added}), http.StatusOK)
	}
	l.finish()
	if asks := f.Asks("ann"); asks != 1 {
		t.Errorf("a token that lasts an hour was minted %d times", asks)
	}
}

// The phases are those of docs/secrets.md.
func TestRotatingTheMasterKeyUnderLoad(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	common := strings.Replace(f.Services(), "file:api.key", "vault:models", 1) + grants + redisAt(redistest.Start(t).URL()) + draining
	for range 3 {
		setup := gatewaytest.Prepare(t, common, f.Options()...)
		f.command(setup, gatewaytest.APIKey, "secret", "set", "models")
		f.add(setup)
	}
	fromVault, idle, spent := f.use(crp.UseParams{Service: "models"}), f.use(crm("idle")), f.use(withUses(crm("idle"), 1))
	f.await("its one use is spent", func() bool { return f.replicas[0].call(spent).code == "lease_used_up" })
	f.quarantine("barred")
	l := f.startLoad(f.use(crm("ann")), fromVault)

	old := "master.key"
	for round := range times(1, 3) {
		next, key := fmt.Sprint("next.key.", round), seal.GenerateKey().Reveal()
		keys := func(master, others string) string {
			return fmt.Sprintf("%smaster_key: file:%s\nother_keys: [%s]\n", common, master, others)
		}
		l.roll(func(s *gatewaytest.Setup) {
			s.WriteFile(t, next, key)
			s.WriteConfig(t, keys(old, `"file:`+next+`"`))
		})

		l.roll(func(s *gatewaytest.Setup) { s.WriteConfig(t, keys(next, `"file:`+old+`"`)) })
		for _, p := range f.processes {
			f.command(p.Setup, "", "key", "rotate")
		}
		f.await("the store is sealed anew", func() bool {
			return slices.ContainsFunc(f.processes, func(p *gatewaytest.Process) bool {
				return strings.Contains(p.Log(), "the store is sealed with the new master key")
			})
		})

		l.roll(func(s *gatewaytest.Setup) {
			s.WriteConfig(t, keys(next, ""))
			f.must(os.Remove(filepath.Join(s.Dir, old)))
		})
		old = next
	}
	l.finish()

	f.expect(fromVault, http.StatusOK)
	f.expect(idle, http.StatusOK)
	for i, r := range f.replicas {
		if got := r.settle(t, spent); got.code != "lease_used_up" {
			t.Errorf("a lease with no uses left got %v", got)
		}
		f.await("the quarantine holds", func() bool { return r.quarantines("barred") })
		f.command(f.processes[i].Setup, "", "audit", "verify")
	}
	if asks := f.Asks("idle"); asks != 1 {
		t.Errorf("a token that lasts an hour was minted %d times", asks)
	}
}

// command runs leasegate in a replica's folder.
func (f *fleet) command(s *gatewaytest.Setup, input string, args ...string) {
	f.t.Helper()
	command := s.Command(f.t, args...)
	command.Stdin = strings.NewReader(input)
	if output, err := command.CombinedOutput(); err != nil {
		f.t.Fatalf("leasegate %s: %v\n%s", strings.Join(args, " "), err, output)
	}
}

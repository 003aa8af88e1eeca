package fleettest

import (
	"context"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/leasegate/leasegate/crp"
	"github.com/leasegate/leasegate/internal/gatewaytest"
	"github.com/leasegate/leasegate/internal/redistest"
	"github.com/leasegate/leasegate/lease"
)

func TestATreeSpendsItsBudgetExactly(t *testing.T) {
	t.Parallel()
	const budget, requests = 100, 400
	f := start(t, redisAt(redistest.Start(t).URL()))
	for range times(1, 20) {
		leases := []crp.Handle{f.use(withUses(crm("ann"), budget))}
		for parent := range 3 { // two children and four grandchildren
			leases = append(leases, f.use(childOf(leases[parent])), f.use(childOf(leases[parent])))
		}
		before, _ := f.Requests()
		var admitted, doubtful atomic.Int64
		var callers sync.WaitGroup
		for i := range requests {
			callers.Go(func() {
				switch got := f.replicas[i%3].call(leases[i%len(leases)]); {
				case got.status == http.StatusOK:
					admitted.Add(1)
				case got.outage():
					doubtful.Add(1)
				case got.code != "lease_used_up":
					t.Errorf("got %v", got)
				}
			})
		}
		callers.Wait()
		after, _ := f.Requests()
		reached, unanswered := after-before, int(doubtful.Load())
		t.Logf("%d admitted, %d reached the upstream, %d met an outage", admitted.Load(), reached, unanswered)
		if reached > budget || int(admitted.Load()) < budget-unanswered || reached < int(admitted.Load()) {
			t.Fatalf("want exactly %d", budget)
		}
	}
}

func TestADeadReplicasSlotsComeBack(t *testing.T) {
	t.Parallel()
	f := start(t, redisAt(redistest.Start(t).URL()))
	dying, living := f.use(withSlots(crm("ann"), 1)), f.use(withSlots(crm("ann"), 1))
	livingClosed := f.openStream(f.replicas[1], living)
	dyingClosed := f.openStream(f.replicas[victim], dying)
	if got := f.replicas[0].settle(t, dying); got.code != "concurrency_limited" && !dyingClosed() {
		t.Fatalf("with its one slot taken, a lease got %v", got)
	}

	f.processes[victim].Kill()
	f.await("the slot comes back", func() bool { return f.replicas[0].call(dying).status == http.StatusOK })
	if got := f.replicas[0].settle(t, living); got.code != "concurrency_limited" && !livingClosed() {
		t.Errorf("the older slot of a living replica lapsed too: %v", got)
	}
}

func TestAStreamOnACutOffReplicaCloses(t *testing.T) {
	t.Parallel()
	server, f := redistest.Start(t), newFleet(t)
	relay := redistest.StartRelay(t, server.Addr)
	f.join(redisAt(server.URL()))
	f.join(redisAt(relay.URL()))
	for range times(1, 10) {
		parent := f.use(crm("ann"))
		child := f.use(childOf(parent))
		closed := f.openStream(f.replicas[1], child)

		relay.Cut()
		f.revoke(parent)
		returned := time.Now()
		f.await("the stream closes", closed)
		t.Logf("closed %v after the revocation returned", time.Since(returned))
		if got := f.replicas[1].call(child); got.status != http.StatusServiceUnavailable {
			t.Fatalf("the cut-off replica answered %v", got)
		}
		relay.Heal()
		f.expect(child, http.StatusForbidden)
	}
}

// interrupted runs something between a request's check of its lease and its spending.
type interrupted struct {
	lease.Store
	beforeSpend *atomic.Pointer[func(lease.Store)]
}

func (s interrupted) Spend(ctx context.Context, meters []lease.Meter) (lease.Receipt, error) {
	if interrupt := s.beforeSpend.Swap(nil); interrupt != nil {
		(*interrupt)(s.Store)
	}
	return s.Store.Spend(ctx, meters)
}

func TestARequestUnderWayCannotSpendFromAnOldSnapshot(t *testing.T) {
	t.Parallel()
	server, f := redistest.Start(t), newFleet(t)
	var beforeSpend atomic.Pointer[func(lease.Store)]
	g := f.prepare(redisAt(server.URL()), gatewaytest.WithStore(func(s lease.Store) lease.Store { return interrupted{s, &beforeSpend} })).Start(t)
	f.replicas = []replica{replica(g.URL())}
	h := f.use(withUses(crm("ann"), 1))
	server.Do("SAVE")
	f.await("its one use is spent", func() bool { return f.replicas[0].call(h).code == "lease_used_up" })

	beforeSpend.Store(new(func(s lease.Store) {
		epoch := s.Epoch()
		server.Restart()
		f.await("the store is back", func() bool { return s.Epoch() != epoch && s.Ready() == nil })
	}))
	f.expect(h, http.StatusForbidden)
	if reached, _ := f.Requests(); reached > 1 {
		t.Errorf("one use let %d requests through", reached)
	}
}

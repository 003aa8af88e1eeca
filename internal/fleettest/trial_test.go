package fleettest

import (
	"crypto/rand"
	"errors"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/leasegate/leasegate/crp"
)

// fate is the statuses that a fault may leave a live lease with.
type fate []int

var (
	kept = fate{http.StatusOK}
	void = fate{http.StatusForbidden}
	// keptOrVoid is for a failover, which may or may not lose the latest notice.
	keptOrVoid = slices.Concat(kept, void)
)

// trial holds a fleet to its promises through a fault of Redis: no revoked lease is
// admitted, no expired token sent and no quarantine lifted, no call hangs, and the
// same processes serve afterwards.
type trial struct {
	*fleet
	tokenWatch
	live, revoked crp.Handle
	barred        string

	mu sync.Mutex
	// ended holds the leases whose revocation has returned.
	ended []crp.Handle
}

func (f *fleet) endure(want fate, fault func(*trial)) {
	f.t.Helper()
	f.newTrial().run(want, fault)
}

// newTrial grants the leases, and has every replica cache them.
func (f *fleet) newTrial() *trial {
	f.SetLifetime(tokenLifetime)
	tr := &trial{fleet: f, live: f.use(crm("ann")), revoked: f.use(crm("ann")), barred: "barred-" + strings.ToLower(rand.Text())}
	tr.ended = []crp.Handle{tr.revoked, f.use(childOf(tr.revoked)), f.use(crm(tr.barred))}
	for _, h := range tr.ended {
		f.expect(h, http.StatusOK)
	}
	return tr
}

func (tr *trial) run(want fate, fault func(*trial)) {
	tr.t.Helper()
	tr.revoke(tr.revoked)
	tr.quarantine(tr.barred)
	var work []func()
	for _, r := range tr.replicas {
		work = append(work, func() { tr.probe(r) }, func() { tr.churn(r) })
	}
	stop := repeat(tr.t, 20*time.Millisecond, work...)
	defer stop()

	tr.awaitRevocations(3)
	fault(tr)
	tr.awaitRevocations(6)
	minted := tr.Asks("ann")
	tr.await("a token is minted after the fault", func() bool { return tr.Asks("ann") > minted })
	stop()

	for _, r := range tr.replicas {
		tr.await("the replica is ready", func() bool { return r.readiness().status == http.StatusOK })
		tr.await("the replica names the quarantine", func() bool { return r.quarantines(tr.barred) })
	}
	got := tr.replicas[0].settle(tr.t, tr.live)
	if !slices.Contains(want, got.status) {
		tr.t.Fatalf("a lease from before the fault got %v, want %v", got, want)
	}
	tr.expect(tr.live, got.status)
	tr.expect(tr.use(crm("ann")), http.StatusOK)
	for _, h := range tr.ended {
		tr.expect(h, http.StatusForbidden)
	}
	tr.t.Logf("%d revocations held, and a live lease got %d", len(tr.ended), got.status)
	tr.judge(tr.fleet)
}

func (tr *trial) revocations() []crp.Handle {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	return slices.Clip(tr.ended)
}

func (tr *trial) awaitRevocations(more int) {
	tr.t.Helper()
	want := len(tr.revocations()) + more
	tr.await("leases are granted, used and revoked", func() bool { return len(tr.revocations()) >= want })
}

// probe uses the live lease, and tries what must stay refused.
func (tr *trial) probe(r replica) {
	tr.answered(tr.call(r, tr.live).err)
	ended := tr.revocations()
	for _, h := range slices.Concat(ended[:3], ended[len(ended)-1:]) {
		tr.refuses(r, h)
	}
	_, err := r.crp().Use(tr.t.Context(), crm(tr.barred))
	if tr.answered(err); err == nil {
		tr.t.Error("a quarantined agent got a lease")
	}
}

// churn has every replica cache a new lease, and revokes it.
func (tr *trial) churn(r replica) {
	h, err := r.crp().Use(tr.t.Context(), crm("ann"))
	if tr.answered(err); err != nil {
		return
	}
	admitted := 0
	for _, other := range tr.replicas {
		if tr.call(other, h).status == http.StatusOK {
			admitted++
		}
	}
	err = r.revoke(h)
	if tr.answered(err); err != nil || admitted == 0 {
		return
	}
	for _, other := range tr.replicas {
		tr.refuses(other, h)
	}
	tr.mu.Lock()
	defer tr.mu.Unlock()
	tr.ended = append(tr.ended, h)
}

func (tr *trial) refuses(r replica, h crp.Handle) {
	if got := r.call(h); got.code == "lease_ended" || got.status != http.StatusForbidden && got.status != http.StatusServiceUnavailable {
		tr.t.Errorf("a revoked lease got %v", got)
	}
}

func (tr *trial) answered(err error) {
	if failure, ok := errors.AsType[net.Error](err); ok && failure.Timeout() {
		tr.t.Errorf("a call hung: %v", err)
	}
}

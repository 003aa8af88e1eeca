package fleettest

import (
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/leasegate/leasegate/crp"
	"github.com/leasegate/leasegate/internal/redistest"
)

func TestThreeReplicasMintOnce(t *testing.T) {
	t.Parallel()
	const calls = 300
	f := start(t, redisAt(redistest.Start(t).URL()))
	f.OnMint(func(http.ResponseWriter, *http.Request) bool {
		time.Sleep(200 * time.Millisecond) // so that calls pile up behind it
		return false
	})
	for round := range times(1, 20) {
		agent := fmt.Sprint("agent-", round)
		var outages atomic.Int64
		var callers sync.WaitGroup
		for i := range calls {
			callers.Go(func() {
				if _, err := f.replicas[i%3].crp().Use(t.Context(), crm(agent)); isOutage(err) {
					outages.Add(1) // a mint whose lock or token could not be written is made again
				} else if err != nil {
					t.Error(err)
				}
			})
		}
		callers.Wait()
		f.expect(f.use(crm(agent)), http.StatusOK)
		t.Logf("%d provider calls, %d outages", f.Asks(agent), outages.Load())
		if f.Asks(agent) > 1+int(outages.Load()) {
			t.Fatal("want one provider call")
		}
	}
}

func TestARefreshIsTakenOverFromAKilledReplica(t *testing.T) {
	t.Parallel()
	f := start(t, redisAt(redistest.Start(t).URL()))
	f.SetLifetime(5 * time.Second)
	var refreshing atomic.Bool
	f.OnMint(func(_ http.ResponseWriter, r *http.Request) bool {
		if len(f.Tokens()) == 0 || refreshing.Swap(true) {
			return false
		}
		f.SetLifetime(time.Hour)
		<-r.Context().Done()
		return true
	})

	// Only the first replica has used the token, so it is the one that refreshes.
	h := f.use(crm("ann"))
	f.await("the refresh begins", refreshing.Load)
	asked := f.Asks("ann")
	var callers sync.WaitGroup
	for _, r := range f.replicas[1:] {
		callers.Go(func() { r.call(h) })
	}
	f.processes[0].Kill()
	callers.Wait()

	f.await("another replica mints, with no caller waiting", func() bool { return len(f.Tokens()) > 1 })
	f.replicas = f.replicas[1:]
	f.expect(h, http.StatusOK)
	if asks := f.Asks("ann") - asked; asks != 1 {
		t.Errorf("two survivors made %d provider calls, want 1", asks)
	}
}

// tokenLifetime makes tokens expire several times during a fault.
const tokenLifetime = 3 * time.Second

// tokenWatch tells a token that was sent after its expiry from one that expired on
// its way, as it can when an overloaded machine holds a request up.
type tokenWatch struct{ heldUp atomic.Int64 }

func (w *tokenWatch) call(r replica, h crp.Handle) answer {
	const margin = tokenLifetime / 10
	began := time.Now()
	got := r.call(h)
	if time.Since(began) > margin && got.code != "store_unavailable" {
		w.heldUp.Add(1)
	}
	return got
}

func (w *tokenWatch) judge(f *fleet) {
	f.t.Helper()
	all, expired := f.Requests()
	f.t.Logf("%d requests reached the upstream, %d with an expired token; %d were held up", all, expired, w.heldUp.Load())
	if expired > int(w.heldUp.Load()) {
		f.t.Error("an expired token was sent")
	}
}

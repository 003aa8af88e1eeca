package broker_test

import (
	"net/http"
	"testing"

	"github.com/leasegate/leasegate/crp"
	"github.com/leasegate/leasegate/internal/audit"
	"github.com/leasegate/leasegate/lease"
)

func TestAnEndedLeaseCannotFloodTheLog(t *testing.T) {
	t.Parallel()
	f := start(t, false, "")
	revoked, usedUp := f.a.Use(t, crm("ann")), f.a.Use(t, withLimits(crm("bob"), crp.Limits{Uses: new(int64(2))}))
	ok(t, f.a.Client().Release(t.Context(), revoked.Lease.ID))
	f.expect(t, usedUp, 200, "bob")
	const calls = 200
	ended := map[string]crp.Handle{"ann": revoked, "bob": usedUp}
	for _, h := range ended {
		for range calls {
			send(t, "GET", on(f.a, h)+"/x")
		}
	}
	f.a.Stop(t)

	for agent, h := range ended {
		var inFull, summed int
		for _, r := range events(t, f.a, audit.Refusal) {
			if r.Identity == agent && r.Lease == lease.ID(h.Lease.ID).String() {
				if summed += r.Count; r.Path == "/x" {
					inFull++
				}
			}
		}
		if inFull < 20 || inFull > 30 || inFull+summed != calls {
			t.Errorf("of %s's %d refusals, %d are logged in full and %d summed up", agent, calls, inFull, summed)
		}
	}
}

func TestTheSessionTokenOfAVoidLeaseAuthenticatesNobody(t *testing.T) {
	t.Parallel()
	f := start(t, true, "")
	h := f.a.Use(t, crm("ann"))
	ok(t, f.redis.Do("DEL", f.keys(t, "*standing:agent:ann")[0]).Err())
	newcomer := f.join(t, "")
	newcomer.AwaitReady(t)
	hasStatus(t, http.StatusUnauthorized, "", errOf(newcomer.ClientWith(h.SessionToken).Renew(t.Context(), renewal(h, 60))))
}

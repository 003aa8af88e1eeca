package broker_test

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/leasegate/leasegate/broker"
	"github.com/leasegate/leasegate/crp"
	"github.com/leasegate/leasegate/internal/audit"
	"github.com/leasegate/leasegate/internal/testenv"
	"github.com/leasegate/leasegate/lease"
)

const longLeasesNeedApproval = `
approvals: {max_pending: 3}
grants:
  - {consumer: test, services: ["*"], identities: ["*"]}
  - {name: long, effect: require_approval, when: "request.lifetime > 600"}`

func (f *fleet) askApproval(t *testing.T, params crp.UseParams) string {
	t.Helper()
	return refused(t, crp.RequireApproval, errOf(f.a.Client().Use(t.Context(), params))).Data.ApprovalID
}

func TestAnApprovalYieldsOneLease(t *testing.T) {
	onBothStores(t, longLeasesNeedApproval, func(t *testing.T, f *fleet) {
		ctx, params := t.Context(), withTTL(crm("ann"), 1000)
		id := f.askApproval(t, params)
		params.Context = json.RawMessage(`{"purpose":"again"}`)
		if again := refused(t, crp.RequireApproval, errOf(f.b.Client().Use(ctx, params))); again.Data.ApprovalID != id || len(f.Tokens()) > 0 {
			t.Fatalf("a retry found %s, not %s; %d tokens were minted", again.Data.ApprovalID, id, len(f.Tokens()))
		}
		ok(t, errOf(f.b.Broker().Decide(ctx, "ops", id, broker.Approved)))
		for _, other := range []crp.UseParams{withTTL(crm("bob"), 1000), withTTL(crm("ann"), 1001)} {
			if f.askApproval(t, other) == id {
				t.Error("another request found the approval")
			}
		}

		var granted atomic.Pointer[crp.Handle]
		var racers sync.WaitGroup
		for range 8 {
			racers.Go(func() {
				if h, err := f.b.Client().Use(ctx, params); err == nil && granted.Swap(&h) != nil {
					t.Error("one approval gave two leases")
				}
			})
		}
		racers.Wait()
		h := *granted.Load()
		child := f.a.Use(t, childOf(h))
		f.expect(t, child, 200, "ann")
		if request := events(t, f.b, audit.Request)[0]; request.Approval != id || request.ApprovedBy != "ops" {
			t.Errorf("the request is audited under %+v", request.Party)
		}
		ok(t, errOf(f.a.Client().Renew(ctx, renewal(h, 800))))
		if err := errOf(f.a.Client().Renew(ctx, renewal(h, 1200))); !errors.Is(err, crp.RequireApproval) && !errors.Is(err, crp.RateLimited) {
			t.Errorf("a renewal past the approval got %v", err)
		}
	})
}

func TestRenewingDodgesNoRule(t *testing.T) {
	onBothStores(t, longLeasesNeedApproval, func(t *testing.T, f *fleet) {
		h := f.a.Use(t, withTTL(crm("ann"), 500))
		f.Clock.Advance(400 * time.Second)
		id := refused(t, crp.RequireApproval, errOf(f.a.Client().Renew(t.Context(), renewal(h, 500)))).Data.ApprovalID
		ok(t, errOf(f.b.Broker().Decide(t.Context(), "ops", id, broker.Approved)))
		ok(t, errOf(f.b.Client().Renew(t.Context(), renewal(h, 500))))
		f.Clock.Advance(400 * time.Second)
		f.expect(t, h, 200, "ann")
	})
}

func TestApprovalsAreDeniedCappedAndExpire(t *testing.T) {
	onBothStores(t, longLeasesNeedApproval, func(t *testing.T, f *fleet) {
		ctx := t.Context()
		denied, lapsing := f.askApproval(t, crm("a")), f.askApproval(t, crm("b"))
		f.askApproval(t, crm("c"))
		refused(t, crp.RateLimited, errOf(f.b.Client().Use(ctx, crm("d"))))

		ok(t, errOf(f.b.Broker().Decide(ctx, "ops", denied, broker.Denied)))
		refused(t, crp.PolicyDenied, errOf(f.a.Client().Use(ctx, crm("a"))))
		if _, err := f.a.Broker().Decide(ctx, "ops", denied, broker.Approved); broker.Refuse(err).Status != 409 {
			t.Errorf("approving a denied request: %v", err)
		}
		if pending, err := f.b.Broker().Approvals(ctx); err != nil || len(pending) != 2 || pending[0].Grant != "long" {
			t.Errorf("pending: %+v, %v", pending, err)
		}

		f.Clock.Advance(16 * time.Minute)
		if _, err := f.a.Broker().Decide(ctx, "ops", lapsing, broker.Approved); broker.Refuse(err).Status != 404 || f.askApproval(t, crm("b")) == lapsing {
			t.Errorf("an expired approval lives on: %v", err)
		}
	})
}

func TestQuarantine(t *testing.T) {
	onBothStores(t, `
grants:
  - {consumer: test, services: ["*"], identities: ["agent-*"]}
  - {name: tripwire, effect: quarantine, when: "has(request.context.trap)"}`, func(t *testing.T, f *fleet) {
		ctx := t.Context()
		trap := func(p crp.UseParams) crp.UseParams {
			p.Context = json.RawMessage(`{"trap":true}`)
			return p
		}
		held, other := f.a.Use(t, crp.UseParams{Service: "models", IdentityScope: "agent-a"}), f.a.Use(t, crm("agent-b"))
		helping := childOf(held)
		helping.IdentityScope = "agent-helper"
		delegated, stream := f.a.Use(t, helping), openStream(t, on(f.b, held))
		f.expect(t, delegated, 200, "")

		refused(t, crp.Quarantine, errOf(f.a.Client().Use(ctx, trap(crm("agent-a")))))
		f.expect(t, held, 403, "quarantined")
		f.expect(t, delegated, 403, "")
		refused(t, crp.Quarantine, errOf(f.b.Client().Use(ctx, crm("agent-a"))))
		testenv.Eventually(t, "the stream ends", isClosed(stream))

		// An identity that the caller may not name is not the one to suffer.
		refused(t, crp.Quarantine, errOf(f.a.Client().Use(ctx, trap(crm("victim")))))
		f.expect(t, other, 200, "agent-b")
		listed, err := f.b.Broker().Quarantines(ctx)
		if err != nil || len(listed) != 2 || listed[0].Agent != "agent-a" || listed[0].Grant != "tripwire" || listed[1].Agent != "consumer:test" {
			t.Fatalf("quarantines: %+v, %v", listed, err)
		}

		ok(t, f.b.Broker().ReleaseQuarantine(ctx, "ops", "agent-a"))
		f.expect(t, f.a.Use(t, crm("agent-a")), 200, "agent-a")
		f.expect(t, held, 403, "lease_revoked")
	})
}

func TestOperatorsFindAndRevoke(t *testing.T) {
	onBothStores(t, "", func(t *testing.T, f *fleet) {
		ctx, b := t.Context(), f.b.Broker()
		printOf := func(h crp.Handle) string { return lease.ID(h.Lease.ID).String() }
		one, ann, bob := f.a.Use(t, crm("one")), f.a.Use(t, crm("ann")), f.a.Use(t, crm("bob"))
		child, models := f.a.Use(t, childOf(one)), f.a.Use(t, crp.UseParams{Service: "models"})

		var listed []broker.LeaseInfo
		for page := (broker.LeasePage{}); len(listed) == 0 || page.Cursor != ""; listed = append(listed, page.Leases...) {
			var err error
			page, err = b.Leases(ctx, broker.LeaseFilter{Service: "crm"}, page.Cursor, 3)
			ok(t, err)
		}
		tree, err := b.LeaseTree(ctx, printOf(one))
		shown, _ := json.Marshal([]any{listed, tree})
		if err != nil || len(listed) != 4 || len(tree.Descendants) != 1 || strings.Contains(string(shown), lease.IDPrefix) {
			t.Fatalf("%s, %v", shown, err)
		}

		live := []crp.Handle{one, child, ann, bob, models}
		for _, c := range []struct {
			revocation broker.Revocation
			ends       int
		}{
			{broker.Revocation{Fingerprint: printOf(one)}, 2}, {broker.Revocation{Agent: "ann"}, 1},
			{broker.Revocation{Service: "crm"}, 1}, {broker.Revocation{Consumer: "test"}, 1},
		} {
			for _, h := range live {
				f.expect(t, h, 200, "")
			}
			affected, err := b.RevokeAs(ctx, "ops", c.revocation)
			for _, h := range live[:c.ends] {
				if f.expect(t, h, 403, "lease_revoked"); err != nil || len(affected) != c.ends || !slices.Contains(affected, printOf(h)) {
					t.Fatalf("%+v affected %v, %v", c.revocation, affected, err)
				}
			}
			live = live[c.ends:]
		}
		f.expect(t, f.a.Use(t, crm("ann")), 200, "ann")
		if records := events(t, f.b, audit.Revoke); len(records) != 4 || slices.ContainsFunc(records, func(r audit.Record) bool { return r.Operator != "ops" }) {
			t.Errorf("audited: %+v", records)
		}
	})
}

func TestQuarantinesByGrantAreCapped(t *testing.T) {
	onBothStores(t, `
caps: {quarantines_per_consumer: 1}
grants:
  - {consumer: test, services: ["*"], identities: ["*"]}
  - {services: [models], effect: quarantine}`, func(t *testing.T, f *fleet) {
		ctx, held := t.Context(), f.a.Use(t, crm("second"))
		trip := func(agent string) {
			refused(t, crp.Quarantine, errOf(f.a.Client().Use(ctx, crp.UseParams{Service: "models", IdentityScope: agent})))
		}
		trip("first")
		trip("second")
		f.expect(t, held, 403, "lease_revoked")
		if listed, err := f.b.Broker().Quarantines(ctx); err != nil || len(listed) != 1 {
			t.Errorf("quarantines: %+v, %v", listed, err)
		}
		ok(t, f.b.Broker().ReleaseQuarantine(ctx, "ops", "first"))
		trip("second")
		refused(t, crp.Quarantine, errOf(f.b.Client().Use(ctx, crm("second"))))
	})
}

func TestAnApprovedLeaseCarriesThePurposeThatWasApproved(t *testing.T) {
	onBothStores(t, longLeasesNeedApproval, func(t *testing.T, f *fleet) {
		for agent, approved := range map[string]string{"ann": `{"purpose":"read one mail"}`, "bob": ""} {
			params := crm(agent)
			params.Context = json.RawMessage(approved)
			ok(t, errOf(f.a.Broker().Decide(t.Context(), "ops", f.askApproval(t, params), broker.Approved)))
			params.Context = json.RawMessage(`{"purpose":"delete everything"}`)
			shown, err := f.a.Broker().LeaseTree(t.Context(), lease.ID(f.a.Use(t, params).Lease.ID).String())
			ok(t, err)
			grants := events(t, f.a, audit.Grant)
			if grant := grants[len(grants)-1]; string(shown.Context) != approved || string(grant.Context) != approved || grant.Detail == "" {
				t.Errorf("the lease has %s, and its record %s with the detail %q", shown.Context, grant.Context, grant.Detail)
			}
		}
	})
}

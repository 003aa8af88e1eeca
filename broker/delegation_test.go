package broker_test

import (
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/leasegate/leasegate/crp"
	"github.com/leasegate/leasegate/internal/gatewaytest"
	"github.com/leasegate/leasegate/internal/testenv"
)

func TestAChildOnlyNarrows(t *testing.T) {
	onBothStores(t, "", func(t *testing.T, f *fleet) {
		ctx, client := t.Context(), f.b.Client()
		params := withLimits(withTTL(crm("ann"), 100), crp.Limits{Uses: new(int64(10)), Routes: []string{"GET /x", "GET /docs/**"}})
		params.Scopes, params.Delegation = []string{"read"}, &crp.Delegation{MaxDepth: new(2)}
		parent := f.a.Use(t, params)

		wider := childOf(parent)
		wider.Scopes = []string{"write"}
		refused(t, crp.ScopeUnavailable, errOf(client.Use(ctx, wider)))
		wider = childOf(parent)
		wider.Service = "models"
		refused(t, crp.PolicyDenied, errOf(client.Use(ctx, wider)))
		refused(t, crp.PolicyDenied, errOf(client.Use(ctx, withLimits(childOf(parent), crp.Limits{Uses: new(int64(11))}))))
		refused(t, crp.PolicyDenied, errOf(client.Use(ctx, withLimits(childOf(parent), crp.Limits{Routes: []string{"GET /**"}}))))

		narrow := withLimits(childOf(parent), crp.Limits{Routes: []string{"GET /docs/*"}})
		narrow.Delegation.MaxDepth = new(9)
		child := f.b.Use(t, narrow)
		if !child.Lease.ExpiresAt.Equal(parent.Lease.ExpiresAt) || child.Lease.DelegationDepth != 1 || !slices.Equal(child.GrantedScopes, []string{"read"}) {
			t.Errorf("child: %+v", child)
		}
		f.expect(t, child, 403, "route_not_allowed")
		grandchild := f.a.Use(t, childOf(child))
		if _, body := send(t, "GET", on(f.b, grandchild)+"/docs/1"); body != "ann 1" {
			t.Errorf("the grandchild got %s", body)
		}
		refused(t, crp.DelegationDepthExceeded, errOf(client.Use(ctx, childOf(grandchild))))

		renewed, err := client.Renew(ctx, renewal(child, 3600))
		if ok(t, err); renewed.Lease.ExpiresAt.After(parent.Lease.ExpiresAt) {
			t.Error("the child was renewed past its parent")
		}
		ok(t, errOf(client.Renew(ctx, renewal(parent, 30))))
		f.Clock.Advance(31 * time.Second)
		f.expect(t, grandchild, 403, "lease_expired")
	})
}

func TestAChildInheritsItsParentsContext(t *testing.T) {
	t.Parallel()
	f := start(t, false, `
grants:
  - {consumer: test, services: ["*"], identities: ["*"], when: "has(request.context.ticket)"}`)
	params := crm("ann")
	params.Context = json.RawMessage(`{"ticket":"T-1"}`)
	child := childOf(f.a.Use(t, params))
	f.expect(t, f.a.Use(t, child), 200, "ann")
	child.Context = json.RawMessage(`{}`)
	refused(t, crp.PolicyDenied, errOf(f.a.Client().Use(t.Context(), child)))
}

func TestRevocationCascades(t *testing.T) {
	onBothStores(t, "", func(t *testing.T, f *fleet) {
		root := f.a.Use(t, crm("ann"))
		child, sibling := f.a.Use(t, childOf(root)), f.a.Use(t, childOf(root))
		grandchild, released := f.b.Use(t, childOf(child)), f.b.Use(t, childOf(child))
		ok(t, f.a.Client().Release(t.Context(), released.Lease.ID))
		f.expect(t, grandchild, 200, "ann")
		stream, siblingStream := openStream(t, on(f.b, grandchild)), openStream(t, on(f.b, sibling))

		result, err := f.a.Client().Revoke(t.Context(), crp.RevokeParams{LeaseID: child.Lease.ID, Reason: crp.PolicyViolation})
		if ok(t, err); !slices.Equal(result.AffectedLeases, []string{child.Lease.ID, grandchild.Lease.ID}) {
			t.Errorf("%d leases were affected, want the child and the grandchild", len(result.AffectedLeases))
		}
		f.expect(t, child, 403, "lease_revoked")
		f.expect(t, grandchild, 403, "lease_revoked")
		f.expect(t, sibling, 200, "ann")
		refused(t, crp.LeaseNotFound, errOf(f.b.Client().Use(t.Context(), childOf(grandchild))))
		testenv.Eventually(t, "the stream ends", isClosed(stream))
		if isClosed(siblingStream)() {
			t.Error("the sibling's stream ended too")
		}
	})
}

func TestNoChildEscapesARacingRevocation(t *testing.T) {
	onBothStores(t, "", func(t *testing.T, f *fleet) {
		for range 10 {
			parent := f.a.Use(t, crm("ann"))
			children := make([]crp.Handle, 8)
			var racers sync.WaitGroup
			for i := range children {
				racers.Go(func() {
					var err error
					if children[i], err = f.b.Client().Use(t.Context(), childOf(parent)); err != nil && !errors.Is(err, crp.LeaseNotFound) {
						t.Error(err)
					}
				})
			}
			result, err := f.a.Client().Revoke(t.Context(), crp.RevokeParams{LeaseID: parent.Lease.ID})
			racers.Wait()
			ok(t, err)
			for _, child := range children {
				if child.Lease.ID != "" {
					if f.expect(t, child, 403, ""); !slices.Contains(result.AffectedLeases, child.Lease.ID) {
						t.Fatal("a child that was granted is not among the affected leases")
					}
				}
			}
		}
	})
}

func TestSessionToken(t *testing.T) {
	onBothStores(t, `
  - {name: strict, upstream: WORLD/api, require_session: true, credential: {type: api_key, secret: "file:api.key", shared: true}}`,
		func(t *testing.T, f *fleet) {
			ctx, params := t.Context(), crp.UseParams{Service: "strict", IdentityScope: "ann"}
			h, other := f.a.Use(t, params), f.a.Use(t, params)
			session := f.b.ClientWith(h.SessionToken)

			f.expect(t, h, 403, "session_required")
			for token, want := range map[string]int{h.SessionToken: 200, other.SessionToken: 403} {
				if reply, body := send(t, "GET", on(f.b, h)+"/x", "Authorization", "Bearer "+token); reply.StatusCode != want {
					t.Errorf("got %d %s, want %d", reply.StatusCode, body, want)
				}
			}

			refused(t, crp.PolicyDenied, errOf(f.a.Client().Use(ctx, childOf(h))))
			ok(t, errOf(session.Use(ctx, childOf(h))))
			ok(t, errOf(session.Renew(ctx, renewal(h, 60))))
			renamed := childOf(h)
			renamed.IdentityScope = "bob"
			refused(t, crp.PolicyDenied, errOf(session.Use(ctx, renamed)))
			refused(t, crp.PolicyDenied, errOf(session.Use(ctx, params)))
			refused(t, crp.PolicyDenied, errOf(session.List(ctx, crp.ListParams{})))
			refused(t, crp.PolicyDenied, errOf(session.Revoke(ctx, crp.RevokeParams{LeaseID: h.Lease.ID})))
			refused(t, crp.LeaseNotFound, session.Release(ctx, other.Lease.ID))

			forged := f.b.ClientWith(h.SessionToken[:len(h.SessionToken)-8] + "AAAAAAAA")
			if err, _ := errors.AsType[*crp.Error](forged.Release(ctx, h.Lease.ID)); err == nil || err.Status != http.StatusUnauthorized {
				t.Errorf("a forged session token got %v", err)
			}
			ok(t, session.Release(ctx, h.Lease.ID))
		})
}

func TestATreeSharesOneBudget(t *testing.T) {
	onBothStores(t, "", func(t *testing.T, f *fleet) {
		root := f.a.Use(t, withLimits(crm("ann"), crp.Limits{Uses: new(int64(25))}))
		child := f.a.Use(t, childOf(root))
		tree := []crp.Handle{root, child, f.a.Use(t, childOf(child))}
		if reply, _ := send(t, "DELETE", on(f.a, root)+"/x"); reply.StatusCode != http.StatusForbidden {
			t.Fatalf("a route outside the lease got %d", reply.StatusCode)
		}
		var callers sync.WaitGroup
		for i := range 100 {
			callers.Go(func() { send(t, "GET", on([]*gatewaytest.Gateway{f.a, f.b}[i%2], tree[i%3])+"/x") })
		}
		callers.Wait()
		if reached, _ := f.Requests(); reached != 25 {
			t.Errorf("%d requests reached the upstream, want 25", reached)
		}
	})
}

func TestRateAndConcurrency(t *testing.T) {
	onBothStores(t, `
  - {name: capped, upstream: WORLD/api, limits: {rate_per_minute: 2}, credential: {type: api_key, secret: "file:api.key"}}`,
		func(t *testing.T, f *fleet) {
			rated := f.a.Use(t, withLimits(crp.UseParams{Service: "capped"}, crp.Limits{RatePerMinute: new(int64(1000))}))
			f.expect(t, rated, 200, "")
			if reply, body := send(t, "GET", on(f.b, rated)+"/x"); reply.StatusCode != http.StatusTooManyRequests || reply.Header.Get("Retry-After") == "" {
				t.Errorf("past the service's ceiling: %d %s", reply.StatusCode, body)
			}

			single := f.a.Use(t, withLimits(crm("ann"), crp.Limits{Concurrency: new(int64(1))}))
			child := f.a.Use(t, childOf(single))
			openStream(t, on(f.a, child))
			f.expect(t, single, 429, "concurrency_limited")
			ok(t, f.b.Client().Release(t.Context(), child.Lease.ID))
			testenv.Eventually(t, "the slot comes back", func() bool {
				_, body := send(t, "GET", on(f.b, single)+"/x")
				return strings.HasPrefix(body, "ann")
			})
		})
}

func TestACallersLeasesAreCapped(t *testing.T) {
	onBothStores(t, "caps: {leases_per_caller: 2}", func(t *testing.T, f *fleet) {
		first := f.a.Use(t, crm("ann"))
		f.b.Use(t, childOf(first))
		if refusal := refused(t, crp.RateLimited, errOf(f.a.Client().Use(t.Context(), crm("ann")))); refusal.Data.RetryAfter <= 0 {
			t.Error("no retryAfter")
		}
		ok(t, f.b.Client().Release(t.Context(), first.Lease.ID))
		f.a.Use(t, crm("ann"))
		f.a.Use(t, crm("ann"))
	})
}

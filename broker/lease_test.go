package broker_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/leasegate/leasegate/broker"
	"github.com/leasegate/leasegate/crp"
	"github.com/leasegate/leasegate/internal/audit"
	"github.com/leasegate/leasegate/internal/gatewaytest"
	"github.com/leasegate/leasegate/internal/testenv"
	"github.com/leasegate/leasegate/lease"
)

func Example() {
	// Whatever a broker returns, Refuse says what a caller may be told of it.
	refusal := broker.Refuse(lease.ErrUsedUp)
	fmt.Println(refusal.Status, refusal.Code)
	// Output: 403 lease_used_up
}

func TestLifecycle(t *testing.T) {
	onBothStores(t, "", func(t *testing.T, f *fleet) {
		ctx := t.Context()
		h := f.a.Use(t, crm("ann"))
		want := crp.Descriptor{Type: "oauth_bearer", Brokered: true, AutoRefresh: true, Classification: crp.Internal}
		if h.Lease.TTL != 900 || !h.Lease.Renewable || h.CredentialDescriptor != want || !slices.Equal(h.GrantedScopes, []string{"read", "write"}) {
			t.Errorf("handle: %+v", h)
		}
		f.expect(t, h, 200, "ann 1")

		renewed, err := f.a.Client().Renew(ctx, renewal(h, 1e6))
		ok(t, err)
		if renewed.ProxyBaseURL != h.ProxyBaseURL || renewed.Lease.TTL != 3600 {
			t.Errorf("renewal: %+v", renewed)
		}
		f.Clock.Advance(20 * time.Minute)
		f.expect(t, h, 200, "ann 1")

		ok(t, f.b.Client().Release(ctx, h.Lease.ID))
		f.expect(t, h, 403, "lease_revoked")
		refused(t, crp.LeaseNotFound, errOf(f.a.Client().Renew(ctx, renewal(h, 60))))
	})
}

func TestExpiryAndLifetime(t *testing.T) {
	onBothStores(t, `
  - {name: brief, upstream: WORLD/api, max_ttl: 10m, max_lifetime: 15m, credential: {type: api_key, secret: "file:api.key"}}`,
		func(t *testing.T, f *fleet) {
			h := f.a.Use(t, crp.UseParams{Service: "brief"})
			stream := openStream(t, on(f.b, h))
			f.Clock.Advance(9 * time.Minute)
			refused(t, crp.LeaseNotRenewable, errOf(f.a.Client().Renew(t.Context(), renewal(h, 600))))
			f.expect(t, h, 200, "shared")

			f.Clock.Advance(time.Minute)
			f.expect(t, h, 403, "lease_expired")
			refused(t, crp.LeaseExpired, errOf(f.a.Client().Renew(t.Context(), renewal(h, 1))))
			testenv.Eventually(t, "the stream ends", isClosed(stream))
		})
}

func TestLeasesAndTokensSurviveARestart(t *testing.T) {
	onBothStores(t, "", func(t *testing.T, f *fleet) {
		live, revoked := f.a.Use(t, withLimits(crm("ann"), crp.Limits{Uses: new(int64(2))})), f.a.Use(t, crm("ann"))
		ok(t, errOf(f.a.Client().Revoke(t.Context(), crp.RevokeParams{LeaseID: revoked.Lease.ID})))
		send(t, "GET", on(f.a, live)+"/x")
		f.a.Stop(t)

		g := f.a.Start(t)
		g.AwaitReady(t)
		for i, want := range []string{"ann 1", "lease_used_up"} {
			if _, body := send(t, "GET", on(g, live)+"/x"); !strings.Contains(body, want) {
				t.Errorf("call %d: got %s, want %s", i, body, want)
			}
		}
		if reply, _ := send(t, "GET", on(g, revoked)+"/x"); reply.StatusCode != http.StatusForbidden {
			t.Errorf("the revoked lease got %d", reply.StatusCode)
		}
	})
}

func TestBadRequestsLeaveNoLease(t *testing.T) {
	t.Parallel()
	f := start(t, false, `
  - {name: single, upstream: WORLD/api, credential: {type: api_key, secret: "file:api.key"}}
  - {name: listed, upstream: WORLD/api, credential: {type: api_key, identities: {ann: {secret: "file:api.key"}}}}
  - {name: hidden, upstream: WORLD/api, credential: {type: api_key, secret: "file:api.key"}}
grants: [{consumer: test, services: [crm, single, listed], identities: ["a*"]}]`)
	cases := []struct {
		params crp.UseParams
		code   crp.Code
		field  string
	}{
		{crp.UseParams{}, crp.InvalidParams, "service"},
		{withTTL(crm("ann"), 0), crp.InvalidParams, "ttl"},
		{crm(""), crp.InvalidParams, "identityScope"},
		{crm("a\nb"), crp.InvalidParams, "identityScope"},
		{crm("ann "), crp.InvalidParams, "identityScope"},
		{crm(strings.Repeat("a", 513)), crp.InvalidParams, "identityScope"},
		{withLimits(crm("ann"), crp.Limits{Uses: new(int64(0))}), crp.InvalidParams, "limits.uses"},
		{withLimits(crm("ann"), crp.Limits{Routes: []string{"GET /a/../b"}}), crp.InvalidParams, "limits.routes[0]"},
		{withLimits(crm("ann"), crp.Limits{Routes: []string{}}), crp.InvalidParams, "limits.routes"},
		{crp.UseParams{Service: "single", Context: json.RawMessage(`"text"`)}, crp.InvalidParams, "context"},
		{crp.UseParams{Service: "crm", IdentityScope: "ann", SubjectToken: "t"}, crp.InvalidParams, "subjectToken"},
		{crp.UseParams{Service: "nowhere"}, crp.ServiceNotFound, ""},
		{crp.UseParams{Service: "hidden"}, crp.PolicyDenied, ""},
		{crm("bob"), crp.PolicyDenied, ""},
		{crm("self"), crp.PolicyDenied, ""},
		{crp.UseParams{Service: "crm", IdentityScope: "ann", Scopes: []string{"admin"}}, crp.ScopeUnavailable, ""},
		{crp.UseParams{Service: "single", IdentityScope: "ann"}, crp.CredentialUnavailable, ""},
		{crp.UseParams{Service: "listed", IdentityScope: "amy"}, crp.CredentialUnavailable, ""},
	}
	for _, c := range cases {
		if got := refused(t, c.code, errOf(f.a.Client().Use(t.Context(), c.params))); got.Data.Field != c.field {
			t.Errorf("%v names the field %q, want %q", got, got.Data.Field, c.field)
		}
	}
	census, err := f.a.Broker().Census(t.Context())
	if audited := len(events(t, f.a, audit.Refusal)); err != nil || census.Leases != 0 || len(f.Tokens()) != 0 || audited != len(cases) {
		t.Errorf("%d leases, %d tokens, %d audited refusals, %v", census.Leases, len(f.Tokens()), audited, err)
	}
}

const twoConsumers = `
consumers: [{name: test, token: "file:token"}, {name: other, token: "file:other"}]
grants:
  - {consumer: test, services: ["*"], identities: ["*"]}
  - {consumer: other, services: [crm], identities: ["*"], scopes: [read]}`

const otherToken = "token-of-the-other-consumer-0123456789"

func TestOnlyItsCallerTouchesALease(t *testing.T) {
	onBothStores(t, twoConsumers, func(t *testing.T, f *fleet) {
		ctx, h, other := t.Context(), f.a.Use(t, crm("ann")), f.b.ClientWith(otherToken)
		refused(t, crp.LeaseNotFound, errOf(other.Renew(ctx, renewal(h, 60))))
		refused(t, crp.LeaseNotFound, other.Release(ctx, h.Lease.ID))
		refused(t, crp.LeaseNotFound, errOf(other.Revoke(ctx, crp.RevokeParams{LeaseID: h.Lease.ID})))
		refused(t, crp.LeaseNotFound, errOf(other.Use(ctx, childOf(h))))
		f.expect(t, h, 200, "ann")
	}, gatewaytest.WithFile("other", otherToken))
}

func TestList(t *testing.T) {
	t.Parallel()
	f := start(t, false, twoConsumers, gatewaytest.WithFile("other", otherToken))
	names := func(client *crp.Client, params crp.ListParams) (string, string) {
		page, err := client.List(t.Context(), params)
		ok(t, err)
		var listed []string
		for _, s := range page.Services {
			listed = append(listed, fmt.Sprint(s.Service, s.AvailableScopes))
		}
		return strings.Join(listed, " "), page.Cursor
	}
	first, cursor := names(f.a.Client(), crp.ListParams{Limit: new(1)})
	second, end := names(f.a.Client(), crp.ListParams{Limit: new(1), Cursor: cursor})
	others, _ := names(f.a.ClientWith(otherToken), crp.ListParams{})
	keys, _ := names(f.a.Client(), crp.ListParams{Filter: crp.ListFilter{CredentialType: "api_key"}})
	prefixed, _ := names(f.a.Client(), crp.ListParams{Filter: crp.ListFilter{ServicePrefix: "c"}})
	got := []string{first, second, end, others, keys, prefixed}
	if want := []string{"crm[read write]", "models[]", "", "crm[read]", "models[]", "crm[read write]"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestARemovedGrantRefusesWithoutRevoking(t *testing.T) {
	t.Parallel()
	f := start(t, true, "")
	h := f.a.Use(t, crm("ann"))
	stream := openStream(t, on(f.a, h))

	f.a.Reconfigure(t, f.yaml(`grants: [{consumer: test, services: [models]}]`))
	if _, body := send(t, "GET", on(f.a, h)+"/x"); !strings.Contains(body, "lease_not_allowed") {
		t.Errorf("the reloaded replica answered %s", body)
	}
	if _, body := send(t, "GET", on(f.b, h)+"/x"); body != "ann 1" {
		t.Errorf("the other replica answered %s", body)
	}
	testenv.Eventually(t, "the stream ends", isClosed(stream))
	f.a.Reconfigure(t, f.yaml(""))
	f.expect(t, h, 200, "ann 1")
}

func TestRequestsAreAuditedWithTheirAncestry(t *testing.T) {
	t.Parallel()
	f := start(t, false, "")
	params := crm("ann")
	params.Context = json.RawMessage(`{"purpose":"sync","traceId":"trace-7"}`)
	parent := f.a.Use(t, params)
	child := f.a.Use(t, childOf(parent))
	send(t, "GET", on(f.a, child)+"/things?password=hunter2")

	if grant := events(t, f.a, audit.Grant)[0]; grant.TraceID != "trace-7" || grant.Grant != "grants[0]" || grant.Identity != "ann" {
		t.Errorf("grant: %+v", grant)
	}
	request := events(t, f.a, audit.Request)[0]
	if request.Lease != lease.ID(child.Lease.ID).String() || !slices.Equal(request.Ancestry, []string{lease.ID(parent.Lease.ID).String()}) ||
		request.Path != "/things" || !slices.Equal(request.QueryKeys, []string{"password"}) {
		t.Errorf("request: %+v %+v", request, request.Party)
	}
	testenv.Eventually(t, "the outcome is logged", func() bool {
		return slices.ContainsFunc(events(t, f.a, audit.Outcome), func(r audit.Record) bool { return r.Of == request.Seq && r.Status == 200 })
	})
}

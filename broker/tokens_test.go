package broker_test

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/leasegate/leasegate/crp"
	"github.com/leasegate/leasegate/exchangers"
	"github.com/leasegate/leasegate/internal/authn/authntest"
	"github.com/leasegate/leasegate/internal/gatewaytest"
	"github.com/leasegate/leasegate/internal/testenv"
)

func failWith(status int, body string, header ...string) func(http.ResponseWriter, *http.Request) bool {
	return func(w http.ResponseWriter, _ *http.Request) bool {
		w.Header().Set("Content-Type", "application/json")
		if len(header) > 0 {
			w.Header().Set(header[0], header[1])
		}
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
		return true
	}
}

func TestNoIdentityGetsAnothersToken(t *testing.T) {
	onBothStores(t, "", func(t *testing.T, f *fleet) {
		var agents sync.WaitGroup
		for i := range 200 {
			agents.Go(func() {
				random, identity := rand.New(rand.NewPCG(7, uint64(i))), fmt.Sprint("agent-", i)
				replica := func() *gatewaytest.Gateway { return []*gatewaytest.Gateway{f.a, f.b}[random.IntN(2)] }
				for range 2 {
					h, err := replica().Client().Use(t.Context(), crm(identity))
					if err != nil {
						t.Error(err)
						return
					}
					for range 1 + random.IntN(3) {
						if _, body := send(t, "GET", on(replica(), h)+"/x"); !strings.HasPrefix(body, identity+" ") {
							t.Errorf("%s was seen as %s", identity, body)
						}
					}
				}
			})
		}
		agents.Wait()
		if minted := len(f.Tokens()); minted != 200 {
			t.Errorf("%d tokens were minted for 200 identities", minted)
		}
	})
}

func TestWhatTellsTokensApart(t *testing.T) {
	t.Parallel()
	f := start(t, false, `
  - name: obo
    upstream: WORLD/api
    credential: {type: token_exchange, token_url: WORLD/token, auth_style: body, client_id: one, client_secret: "file:client.secret", shared: true}`)
	const guid = "0f8fad5b-d9cb-469f-a165-70867728950e"
	reading := crm(guid)
	reading.Scopes = []string{"read"}
	forUser := func(agent, user string) crp.UseParams {
		return crp.UseParams{Service: "obo", IdentityScope: agent, SubjectToken: user}
	}
	for i, c := range []struct {
		params crp.UseParams
		serial int
	}{
		{crm(guid), 1}, {crm(strings.ToUpper(guid)), 1}, {reading, 2},
		{forUser("ann", "user-1"), 3}, {forUser("ann", "user-1"), 3}, {forUser("bob", "user-1"), 4}, {forUser("ann", "user-2"), 5},
	} {
		if body := f.expect(t, f.a.Use(t, c.params), 200, ""); !strings.HasSuffix(body, fmt.Sprint(" ", c.serial)) {
			t.Errorf("case %d used %q, want token %d", i, body, c.serial)
		}
	}
}

func TestASlowProviderIsCalledOnce(t *testing.T) {
	t.Parallel()
	f := start(t, true, "")
	f.OnMint(func(http.ResponseWriter, *http.Request) bool {
		time.Sleep(6 * time.Second) // the provider's slowness, twice the lock's life
		return false
	})
	quitter, quit := context.WithCancel(t.Context())
	go func() { _, _ = f.a.Client().Use(quitter, crm("ann")) }()
	testenv.Eventually(t, "the mint begins", func() bool { return f.Asks("ann") > 0 })
	quit()

	var callers sync.WaitGroup
	for i := range 50 {
		callers.Go(func() {
			if _, err := []*gatewaytest.Gateway{f.a, f.b}[i%2].Client().Use(t.Context(), crm("ann")); err != nil {
				t.Error(err)
			}
		})
	}
	if callers.Wait(); f.Asks("ann") != 1 {
		t.Errorf("the provider was called %d times", f.Asks("ann"))
	}
}

func TestATokenInUseIsRefreshedAndAnIdleOneLapses(t *testing.T) {
	onBothStores(t, "", func(t *testing.T, f *fleet) {
		f.SetLifetime(3 * time.Second)
		ok(t, f.a.Client().Release(t.Context(), f.a.Use(t, crm("gone")).Lease.ID))
		f.a.Use(t, crm("idle"))
		active := f.a.Use(t, crm("ann"))
		for f.Asks("ann") < 4 {
			var used int
			ok(t, errOf(fmt.Sscanf(f.expect(t, active, 200, ""), "ann %d", &used)))
			testenv.Eventually(t, "a refresh happens with no caller waiting", func() bool { return len(f.Tokens()) > used })
		}
		if f.Asks("idle") > 2 || f.Asks("gone") != 1 {
			t.Errorf("an idle lease caused %d mints, and a released one %d", f.Asks("idle"), f.Asks("gone"))
		}
	})
}

func TestWhileTheProviderIsDown(t *testing.T) {
	onBothStores(t, "", func(t *testing.T, f *fleet) {
		f.SetLifetime(10 * time.Minute)
		h := f.a.Use(t, crm("ann"))
		f.OnMint(failWith(503, "down"))
		f.Clock.Advance(8 * time.Minute)
		f.expect(t, h, 200, "ann 1")
		f.Clock.Advance(3 * time.Minute)
		f.expect(t, h, 502, "mint_failed")

		f.OnMint(nil)
		f.Clock.Advance(10 * time.Second)
		f.expect(t, h, 200, "ann 2")
		if _, expired := f.Requests(); expired > 0 {
			t.Error("an expired token was sent")
		}
	})
}

func TestRetryAfterHoldsForTheFleet(t *testing.T) {
	onBothStores(t, "", func(t *testing.T, f *fleet) {
		f.OnMint(failWith(429, "slow down", "Retry-After", "600"))
		for _, g := range []*gatewaytest.Gateway{f.a, f.b, f.a} {
			refusal := refused(t, crp.BrokerFailure, errOf(g.Client().Use(t.Context(), crm("ann"))))
			if !strings.Contains(refusal.Message, "throttling") || refusal.Data.RetryAfter < 300 {
				t.Errorf("got %v, retryAfter %d", refusal, refusal.Data.RetryAfter)
			}
			f.Clock.Advance(time.Minute)
		}
		if f.OnMint(nil); f.Asks("ann") != 1 {
			t.Errorf("the provider was asked %d times", f.Asks("ann"))
		}
		f.a.Use(t, crm("bob"))
		f.Clock.Advance(8 * time.Minute)
		f.b.Use(t, crm("ann"))
	})
}

func TestARejectedTokenIsReplacedOnce(t *testing.T) {
	onBothStores(t, "", func(t *testing.T, f *fleet) {
		h := f.a.Use(t, crm("ann"))
		f.expect(t, h, 200, "ann 1")
		f.Disown()
		if reply, _ := send(t, "POST", on(f.a, h)+"/x"); reply.StatusCode != http.StatusUnauthorized {
			t.Errorf("a POST got %d, want the upstream's 401", reply.StatusCode)
		}
		if _, body := send(t, "POST", on(f.b, h)+"/x"); body != "ann 2" {
			t.Errorf("the other replica got %s", body)
		}

		f.Disown()
		f.expect(t, h, 401, "rejected") // too soon: an agent cannot force a storm of mints
		f.Clock.Advance(time.Minute)
		f.expect(t, h, 200, "ann 3")
	})
}

func TestARevocationDuringAMintHolds(t *testing.T) {
	onBothStores(t, "", func(t *testing.T, f *fleet) {
		f.SetLifetime(5 * time.Minute)
		h := f.a.Use(t, crm("ann"))
		f.Clock.Advance(6 * time.Minute)
		f.OnMint(func(http.ResponseWriter, *http.Request) bool {
			if err := f.a.Client().Release(t.Context(), h.Lease.ID); err != nil {
				t.Error(err)
			}
			return false
		})
		if reply, body := send(t, "GET", on(f.b, h)+"/x"); reply.StatusCode != http.StatusForbidden {
			t.Errorf("got %d %s", reply.StatusCode, body)
		}
	})
}

func TestMintsAreCappedAndAStuckIdentityDelaysNoOther(t *testing.T) {
	onBothStores(t, `
  - name: obo
    upstream: WORLD/api
    credential: {type: token_exchange, token_url: WORLD/token, auth_style: body, client_id: "${identity}", client_secret: "file:client.secret"}
caps: {mints_per_provider: 4}`, func(t *testing.T, f *fleet) {
		var inside atomic.Int32
		unstick := make(chan struct{})
		f.OnMint(func(_ http.ResponseWriter, r *http.Request) bool {
			defer inside.Add(-1)
			if inside.Add(1) > 4 {
				t.Error("more than 4 mints at once")
			}
			if r.PostFormValue("client_id") == "stuck" {
				<-unstick
			}
			time.Sleep(10 * time.Millisecond) // the provider's work, so that mints overlap
			return false
		})
		var stuck, others sync.WaitGroup
		use := func(i int, identity string) {
			params := crp.UseParams{Service: "obo", IdentityScope: identity, SubjectToken: fmt.Sprint("user-", i)}
			if _, err := []*gatewaytest.Gateway{f.a, f.b}[i%2].Client().Use(t.Context(), params); err != nil {
				t.Error(err)
			}
		}
		for i := range 10 {
			stuck.Go(func() { use(i, "stuck") })
		}
		testenv.Eventually(t, "a mint is stuck", func() bool { return f.Asks("stuck") > 0 })
		for i := range 30 {
			others.Go(func() { use(i, fmt.Sprint("agent-", i)) })
		}
		others.Wait()
		close(unstick)
		stuck.Wait()
	})
}

func TestASwappedSecretDropsItsTokens(t *testing.T) {
	t.Parallel()
	f := start(t, false, "")
	h := f.a.Use(t, crm("ann"))
	f.expect(t, h, 200, "ann 1")
	f.a.WriteFile(t, "client.secret", "another secret")
	testenv.Eventually(t, "the old token is out of use", func() bool {
		_, body := send(t, "GET", on(f.a, h)+"/x")
		return strings.Contains(body, "invalid_client")
	})
}

func TestSubjectToken(t *testing.T) {
	t.Parallel()
	issuer := authntest.NewIssuer(t)
	const exchange = `credential: {type: token_exchange, token_url: WORLD/token, auth_style: body, client_id: one, client_secret: "file:client.secret"}`
	f := start(t, true, `
  - {name: opaque, upstream: WORLD/api, `+exchange+`}
  - {name: verified, upstream: WORLD/api, subject_token: {issuer: "`+issuer.URL+`", audience: leasegate}, `+exchange+`}`)
	f.SetLifetime(5 * time.Minute)
	ctx, first, second := t.Context(), issuer.Token("carol"), issuer.Token("carol", authntest.Claims{"jti": "2"})
	replace := func(h crp.Handle, token string) error {
		params := renewal(h, 900)
		params.SubjectToken = token
		return errOf(f.b.Client().Renew(ctx, params))
	}

	refused(t, crp.InvalidParams, errOf(f.a.Client().Use(ctx, crp.UseParams{Service: "opaque"})))
	refused(t, crp.InvalidParams, errOf(f.a.Client().Use(ctx, crp.UseParams{Service: "verified", SubjectToken: "forged"})))
	opaque, verified := f.a.Use(t, crp.UseParams{Service: "opaque", SubjectToken: first}), f.a.Use(t, crp.UseParams{Service: "verified", SubjectToken: first})
	child := f.a.Use(t, childOf(verified))
	f.expect(t, child, 200, "one")
	refused(t, crp.InvalidParams, replace(opaque, second))
	refused(t, crp.PolicyDenied, replace(verified, issuer.Token("mallory")))
	ok(t, replace(verified, second))

	f.OnMint(func(w http.ResponseWriter, r *http.Request) bool {
		return r.PostFormValue("subject_token") == first && failWith(400, `{"error":"invalid_grant"}`)(w, r)
	})
	f.expect(t, opaque, 200, "one")
	f.Clock.Advance(6 * time.Minute)
	f.expect(t, child, 200, "one")
	f.expect(t, opaque, 403, "")
	refused(t, crp.LeaseNotFound, errOf(f.a.Client().Renew(ctx, renewal(opaque, 60))))
}

// careless is an exchanger that does what none should.
type careless struct {
	Panic bool `yaml:"panic"`
}

func (c *careless) Exchange(context.Context, exchangers.Request) (exchangers.Token, error) {
	if c.Panic {
		panic(gatewaytest.ClientSecret)
	}
	return exchangers.Token{}, fmt.Errorf("could not send %s", gatewaytest.ClientSecret)
}

func TestACarelessExchangerLeaksNothing(t *testing.T) {
	t.Parallel()
	f := start(t, false, `
  - {name: fails, upstream: WORLD/api, credential: {type: careless}}
  - {name: panics, upstream: WORLD/api, credential: {type: careless, panic: true}}`,
		gatewaytest.WithKind("careless", func() exchangers.Exchanger { return &careless{} }))
	for _, service := range []string{"fails", "panics"} {
		refusal := refused(t, crp.BrokerFailure, errOf(f.a.Client().Use(t.Context(), crp.UseParams{Service: service})))
		if strings.Contains(fmt.Sprint(refusal.Message, refusal.Data, f.a.Log(), f.a.Audit(t)), gatewaytest.ClientSecret) {
			t.Errorf("%s leaked the secret", service)
		}
	}
}

package login_test

import (
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/leasegate/leasegate/broker"
	"github.com/leasegate/leasegate/credat"
	"github.com/leasegate/leasegate/credat/credattest"
	"github.com/leasegate/leasegate/crp"
	"github.com/leasegate/leasegate/internal/audit"
	"github.com/leasegate/leasegate/internal/gatewaytest"
	"github.com/leasegate/leasegate/internal/seal"
	"github.com/leasegate/leasegate/internal/testenv"
)

func TestScopesBoundALease(t *testing.T) {
	onBothRevisions(t, func(t *testing.T, f *fleet, revision string) {
		a := f.logIn(revision, f.delegate(grant{Scopes: []string{"read", "other"}}))
		for range f.replicas {
			h := a.use("crm")
			if !slices.Equal(h.GrantedScopes, []string{"read"}) {
				t.Errorf("granted %v", h.GrantedScopes)
			}
			f.wantLease(h, 200, "")
			f.wantOnBoth(403, "route_not_allowed", http.MethodPost, h.ProxyBaseURL+"/contacts", nil, "{}")
		}
		a.wantRefusal(crp.ScopeUnavailable, "crm", "write")
		a.wantRefusal(crp.ScopeUnavailable, "pay")
		a.wantRefusal(crp.ScopeUnavailable, "unscoped")
	})
}

func TestConstraints(t *testing.T) {
	onBothRevisions(t, func(t *testing.T, f *fleet, revision string) {
		constrained := func(constraints object) string {
			return f.delegate(grant{Scopes: []string{"read", "write"}, Constraints: constraints})
		}
		f.wantLease(f.logIn(revision, constrained(object{"allowedDomains": []string{"127.0.0.1"}})).use("crm"), 200, "")
		f.logIn(revision, constrained(object{"allowedDomains": []string{"example.com"}})).wantRefusal(crp.PolicyDenied, "crm")
		f.logIn(revision, constrained(object{"allowedDomains": []string{}})).wantRefusal(crp.PolicyDenied, "crm")

		// Logging in again, or taking another lease, gives no new budget.
		limited := constrained(object{"rateLimit": 4})
		f.wantLease(f.logIn(revision, limited).use("crm"), 200, "")
		second := f.logIn(revision, limited).use("crm")
		f.wantLease(second, 200, "")
		f.wantLease(second, 429, "rate_limited")

		payer := f.logIn(revision, constrained(object{"maxTransactionValue": 100}))
		payer.wantRefusal(crp.PolicyDenied, "crm")
		payments := payer.use("pay").ProxyBaseURL + "/payments"
		f.wantOnBoth(200, "", http.MethodPost, payments, nil, `{"amount": 100}`)
		f.wantOnBoth(403, "constraint_violation", http.MethodPost, payments, nil, `{"amount": 100.01}`)
		f.wantOnBoth(403, "constraint_violation", http.MethodPost, payments, nil, `{}`)

		if r := f.present(f.presentation(constrained(object{"region": "eu"}))); r.Code != string(credat.ConstraintViolation) {
			t.Errorf("an unknown constraint gave %+v", r)
		}
		if n := f.reached.Load(); n != 8 {
			t.Errorf("%d requests reached the upstream, want the 8 that were allowed", n)
		}
	})
}

func TestALoginAndItsLeasesEnd(t *testing.T) {
	onBothRevisions(t, func(t *testing.T, f *fleet, revision string) {
		begin := func(g grant) (agent, crp.Handle) {
			a := f.logIn(revision, f.delegate(g))
			h := a.use("crm")
			f.wantLogin(a.header, 200, "")
			f.wantLease(h, 200, "")
			return a, h
		}
		wantEnded := func(a agent, h crp.Handle, loginCode credat.Code, leaseCode string) {
			t.Helper()
			f.wantLogin(a.header, 401, loginCode)
			f.wantLease(h, 403, leaseCode)
		}

		other, otherLease := begin(grant{})
		a, h := begin(grant{})
		if revision == legacy {
			a.Close()
		} else if r := f.send(http.MethodPost, f.url(credat.LogoutPath), a.header, nil); r.status != 204 {
			t.Fatalf("logging out gave %+v", r)
		}
		wantEnded(a, h, credat.NotAuthenticated, "lease_revoked")
		f.wantLease(otherLease, 200, "")

		if _, err := f.replicas[0].Broker().RevokeAs(t.Context(), "ops", broker.Revocation{Consumer: "fleet", Subject: f.agent.DID}); err != nil {
			t.Fatal(err)
		}
		wantEnded(other, otherLease, credat.NotAuthenticated, "lease_revoked")

		until := time.Now().Add(10 * time.Minute)
		a, h = begin(grant{Until: until})
		if h.Lease.ExpiresAt.After(until) {
			t.Errorf("the lease lasts until %v, past its delegation", h.Lease.ExpiresAt)
		}
		f.advance(10 * time.Minute)
		wantEnded(a, h, credat.SessionExpired, "lease_expired")
	})
}

func TestAnAgentLogsInAgainInItsSessionAndKeepsItsLeases(t *testing.T) {
	f := newFleet(t)
	delegation := f.delegate(grant{})
	a := f.logIn(legacy, delegation)
	f.advance(30 * time.Minute)
	h := a.use("crm")
	f.advance(30 * time.Minute)
	if _, err := a.try("crm"); err == nil || !strings.Contains(err.Error(), string(credat.SessionExpired)) {
		t.Fatalf("after an hour: %v", err)
	}
	a.call("credat_authenticate", object{"presentation": f.agent.Present(a.call("credat_challenge", nil).Challenge, delegation)})
	f.wantLease(a.use("crm"), 200, "")
	f.wantLease(h, 200, "")
}

func TestANonceWorksOnceInTheFleet(t *testing.T) {
	f := newFleet(t)
	p := f.presentation(f.delegate(grant{}))
	login := bearer(f.present(p).SessionToken)
	f.wantLogin(login, 200, "")
	replay, _ := json.Marshal(object{"presentation": p})
	f.wantOnBoth(401, "CHALLENGE_NOT_FOUND", http.MethodPost, f.url(credat.AuthenticatePath), nil, string(replay))

	a, stranger := f.connect(legacy, nil), f.connect(legacy, nil)
	answer := object{"presentation": f.agent.Present(a.call("credat_challenge", nil).Challenge, p.Delegation)}
	got := []string{stranger.call("credat_authenticate", answer).Code}
	for range 3 {
		got = append(got, a.call("credat_authenticate", answer).Code)
	}
	if want := []string{"SESSION_MISMATCH", "", "NOT_AUTHENTICATED", "NOT_AUTHENTICATED"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}

	// Redis forgets that the nonce was used, so the nonce must stop being valid.
	epoch := f.replicas[0].Broker().Epoch()
	f.redis.Kill()
	f.redis.Restart()
	for _, replica := range f.replicas {
		testenv.Eventually(t, "the replica is in a new epoch", func() bool {
			return replica.Ready(t.Context()) == nil && replica.Broker().Epoch() != epoch
		})
	}
	f.wantOnBoth(401, "CHALLENGE_NOT_FOUND", http.MethodPost, f.url(credat.AuthenticatePath), nil, string(replay))
	f.wantLogin(login, 401, credat.NotAuthenticated)
	answer = object{"presentation": f.agent.Present(a.call("credat_challenge", nil).Challenge, p.Delegation)}
	if r := a.call("credat_authenticate", answer); r.Code != "" {
		t.Errorf("logging in again in the same session gave %+v", r)
	}
}

func TestWhatIsOpenWithoutALogin(t *testing.T) {
	onBothRevisions(t, func(t *testing.T, f *fleet, revision string) {
		a := f.connect(revision, nil)
		if _, err := a.try("crm"); err == nil || !strings.Contains(err.Error(), "Unauthorized") {
			t.Errorf("crp/use gave %v", err)
		}
		tools, err := a.ListTools(t.Context(), nil)
		if listed, _ := json.Marshal(tools); err != nil || !strings.Contains(string(listed), `"name":"credat_challenge"`) {
			t.Errorf("tools/list gave %s, %v", listed, err)
		}
		r := a.call("credat_challenge", nil)
		if revision == legacy && (r.Nonce == "" || len(a.ID()) < 32 || !strings.HasPrefix(r.From, "did:web:127.0.0.1%3A")) {
			t.Errorf("the session %q got %+v", a.ID(), r)
		}
		if revision == modern && !strings.Contains(r.Error, "POST /credat/challenge and POST /credat/authenticate") {
			t.Errorf("got %+v", r)
		}
	})
}

func TestAnonymousCallersGetAndStoreNothing(t *testing.T) {
	f := newFleet(t)
	f.wantOnBoth(401, "unauthenticated", http.MethodPost, f.url("/mcp"), nil, `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"crp_list"}}`)
	f.wantOnBoth(401, "unauthenticated", http.MethodPost, f.url("/mcp"), bearer("wrong"), `{"jsonrpc":"2.0","id":1,"method":"tools/list"}`)
	f.wantOnBoth(403, "cross_origin", http.MethodPost, f.url(credat.ChallengePath), http.Header{"Origin": {"https://example.com"}}, "")
	f.wantLogin(bearer("credat_wrong"), 401, credat.NotAuthenticated)

	// Go's JSON decoder takes the second method here, and the SDK's the first.
	twoFaced := f.send(http.MethodPost, f.url("/mcp"), nil, []byte(`{"jsonrpc":"2.0","id":1,"method":"crp/list","Method":"ping"}`))
	if !strings.Contains(twoFaced.text, "log in first") {
		t.Errorf("got %s", twoFaced.text)
	}

	chosen := f.connect(legacy, http.Header{credat.SessionHeader: {"1"}})
	if r := chosen.call("credat_challenge", nil); r.Code != string(credat.NotAuthenticated) {
		t.Errorf("a session ID that the client chose got %+v", r)
	}
	stranger := credattest.New(credattest.EdDSA)
	f.present(f.presentation(stranger.Delegate(f.agent.DID, grant{Scopes: []string{"read"}})))
	f.connect(legacy, nil).Close()
	if keys := f.redis.Client().Keys(t.Context(), "*").Val(); slices.ContainsFunc(keys, func(key string) bool {
		return strings.Contains(key, "mark:") || strings.Contains(key, "login:")
	}) {
		t.Errorf("anonymous callers left some of %q", keys)
	}

	header := f.logIn(legacy, f.delegate(grant{})).header
	header.Set("Authorization", "Bearer wrong")
	f.wantLogin(header, 401, "unauthenticated")
}

func TestLoginsAreAuditedWithoutTheirSecrets(t *testing.T) {
	f := newFleet(t)
	p := f.presentation(f.delegate(grant{}))
	token := f.present(p).SessionToken
	f.present(f.presentation(f.delegate(grant{Until: time.Unix(1, 0)})))
	f.send(http.MethodPost, f.url(credat.LogoutPath), bearer(token), nil)

	var records []audit.Record
	testenv.Eventually(t, "all three are in the log", func() bool {
		records = slices.Concat(f.replicas[0].Audit(t), f.replicas[1].Audit(t))
		var decisions []string
		for _, r := range records {
			if r.Event == audit.Login && (r.Decision == "DELEGATION_EXPIRED" || r.Consumer == "fleet" && r.Subject == f.agent.DID) {
				decisions = append(decisions, r.Decision)
			}
		}
		return slices.Equal(slices.Sorted(slices.Values(decisions)), []string{"DELEGATION_EXPIRED", "allow", "revoked"})
	})
	if text, _ := json.Marshal(records); strings.Contains(string(text), token) || strings.Contains(string(text), p.Delegation) {
		t.Errorf("the log holds the token or the delegation: %s", text)
	}
}

func TestReloadsAreFollowed(t *testing.T) {
	f := newFleet(t)
	a := f.logIn(modern, f.delegate(grant{}))
	h, original := a.use("crm"), f.config(f.pinnedOwner())

	f.reconfigure(f.config(fmt.Sprintf("owner: %q, owner_key: %s", f.owner.DID, credattest.New(credattest.ES256).JWK())))
	f.wantLogin(a.header, 401, credat.DelegationSignatureInvalid)
	f.wantLease(h, 403, "delegation_invalid")

	// The owner moves to another consumer, and its old one goes to another owner.
	f.reconfigure(f.config(fmt.Sprintf("owner: %q}}\n  - {name: moved, credat: {%s", f.agent.DID, f.pinnedOwner())))
	f.wantLogin(a.header, 401, credat.NotAuthenticated)
	f.wantLease(h, 403, "delegation_invalid")

	f.reconfigure("services: []")
	f.wantOnBoth(404, "", http.MethodPost, f.url(credat.ChallengePath), nil, "")
	f.wantOnBoth(401, "unauthenticated", http.MethodPost, f.url("/mcp"), nil, `{"jsonrpc":"2.0","id":1,"method":"tools/list"}`)

	f.reconfigure(original)
	f.wantLogin(a.header, 200, "")
	f.wantLease(h, 200, "")
}

func TestLoginsAndChallengesOutlastAMasterKey(t *testing.T) {
	f := newFleet(t)
	a, pending := f.logIn(legacy, f.delegate(grant{})), f.presentation(f.delegate(grant{}))
	next := seal.GenerateKey().Reveal()
	roll := func(keys string) {
		for i, replica := range f.replicas {
			replica.Stop(t)
			replica.WriteFile(t, "next.key", next)
			replica.WriteConfig(t, f.config(f.pinnedOwner())+keys)
			f.replicas[i] = replica.Start(t)
			f.replicas[i].AwaitReady(t)
			f.wantLogin(a.header, 200, "")
		}
	}
	roll(`other_keys: ["file:next.key"]`)
	roll("master_key: file:next.key\nother_keys: [\"file:master.key\"]")
	testenv.Eventually(t, "the store is resealed", func() bool {
		return strings.Contains(f.replicas[0].Log()+f.replicas[1].Log(), "sealed with the new master key")
	})
	roll("master_key: file:next.key")
	if r := f.present(pending); r.status != 200 {
		t.Errorf("answering a challenge from before gave %+v", r)
	}
}

// onTheWeb moves the owner and the agent to did:web, and takes a lease that entry 7 revokes.
func (f *fleet) onTheWeb() (*credattest.Host, agent, crp.Handle) {
	host := credattest.NewHost(f.t)
	host.Publish("owner", f.owner)
	host.Publish("agent", f.agent)
	for _, replica := range f.replicas {
		replica.WriteFile(f.t, "ca.crt", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: host.Certificate().Raw})))
	}
	f.reconfigure(f.config(fmt.Sprintf("owner: %q, ca_file: ca.crt, allow_private_addresses: true", f.owner.DID)))
	a := f.logIn(legacy, f.delegate(grant{StatusURL: host.PublishStatus(f.owner), StatusIndex: 7}))
	return host, a, a.use("crm")
}

func TestAStatusListEndsALoginAndItsLeases(t *testing.T) {
	f := newFleet(t)
	host, a, h := f.onTheWeb()
	f.wantLogin(a.header, 200, "")
	host.PublishStatus(f.owner, 7)
	f.advance(30 * time.Second)
	f.wantLogin(a.header, 401, credat.DelegationRevoked)
	f.wantLease(h, 403, "delegation_invalid")
}

func TestAStatusListReachesALeaseInUse(t *testing.T) {
	testenv.Slow(t)
	f := newFleet(t)
	host, _, h := f.onTheWeb()
	f.wantLease(h, 200, "")
	host.PublishStatus(f.owner, 7)
	time.Sleep(time.Minute) // the documented bound
	f.wantLease(h, 403, "delegation_invalid")
}

func TestALoginOnTheEmbeddedStore(t *testing.T) {
	f := &fleet{t: t, owner: credattest.New(credattest.EdDSA), agent: credattest.New(credattest.ES256), upstream: "http://127.0.0.1:1"}
	f.agent.DID = "did:example:agent"
	g := gatewaytest.Start(t, f.config(fmt.Sprintf("owner: %q, agent_keys: {%q: %s}", f.owner.DID, f.agent.DID, f.agent.JWK())),
		gatewaytest.WithFile("key", "the-real-key-0123456789"))
	f.replicas = [2]*gatewaytest.Gateway{g, g}
	if h := f.logIn(legacy, f.delegate(grant{})).use("crm"); h.Service != "crm" {
		t.Errorf("got %+v", h)
	}
}

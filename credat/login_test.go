package credat_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/leasegate/leasegate/credat"
	"github.com/leasegate/leasegate/credat/credattest"
)

// watchedStore counts writes, and can fail or run a step before a nonce is spent.
type watchedStore struct {
	credat.Store
	writes      atomic.Int64
	down        error
	beforeSpend func()
}

func (s *watchedStore) Spend(ctx context.Context, nonce string, until time.Time) (bool, error) {
	s.writes.Add(1)
	if s.beforeSpend != nil {
		s.beforeSpend()
	}
	first, _ := s.Store.Spend(ctx, nonce, until)
	return first, s.down
}

func (s *watchedStore) Save(ctx context.Context, login *credat.Login, until time.Time) error {
	s.writes.Add(1)
	return s.Store.Save(ctx, login, until)
}

func (s *watchedStore) Load(ctx context.Context, session credat.Session) (*credat.Login, error) {
	login, _ := s.Store.Load(ctx, session)
	return login, s.down
}

func newFleet(t *testing.T) (a, b *fixture, store *watchedStore) {
	store = &watchedStore{}
	a = newFixture(t, func(f *fixture) {
		store.Store = credat.NewMemoryStore(f.now)
		f.opts.Store = store
	})
	return a, a.with(), store
}

func TestTheHandshakeOverHTTP(t *testing.T) {
	f := newFixture(t)
	challenge := f.challenge()
	if challenge.Type != "credat:challenge" || challenge.From != serverDID || challenge.Timestamp != "2030-01-01T12:00:00.000Z" {
		t.Errorf("the challenge is %+v", challenge)
	}
	r := f.present(f.agent.Present(challenge, f.delegate(grant{})))
	want := fmt.Sprintf(`{"authenticated":true,"sessionToken":%q,"expiresAt":%d,"agent":%q,"scopes":["mail:read"]}`+"\n",
		r.SessionToken, start.Add(time.Hour).UnixMilli(), f.agent.DID)
	if r.text != want || len(r.SessionToken) < 43 {
		t.Errorf("got %s, want %s", r.text, want)
	}
	if login := f.wantLogin(r, accepted); strings.Contains(fmt.Sprint(login), r.SessionToken) {
		t.Error("the stored login holds its token")
	}

	logout := httptest.NewRequest(http.MethodPost, credat.LogoutPath, nil)
	logout.Header.Set("Authorization", "Bearer "+r.SessionToken)
	w := httptest.NewRecorder()
	if f.handler.ServeHTTP(w, logout); w.Code != http.StatusNoContent {
		t.Errorf("logging out gave %d", w.Code)
	}
	f.wantLogin(r, credat.NotAuthenticated)
}

func TestRefusalsOverHTTP(t *testing.T) {
	var heard []credat.Code
	f := newFixture(t, func(f *fixture) {
		f.opts.OnRefusal = func(_ context.Context, e *credat.Error) { heard = append(heard, e.Code) }
	})
	for i, c := range []struct {
		got    reply
		status int
		code   credat.Code
	}{
		{f.post(credat.AuthenticatePath, []byte("{")), 400, credat.InvalidRequest},
		{f.post(credat.AuthenticatePath, []byte(`{"presentation": null}`)), 400, credat.InvalidRequest},
		{f.post(credat.AuthenticatePath, []byte(`{"presentation": {"nonce": 1}}`)), 400, credat.InvalidRequest},
		{f.logIn(strings.Repeat("x", 1<<20)), 400, credat.InvalidRequest},
		{f.present(f.agent.Present(credat.Challenge{Nonce: "mine"}, f.delegate(grant{}))), 401, credat.ChallengeNotFound},
		{f.logIn("x"), 401, credat.CredentialInvalidFormat},
		{f.logIn(f.delegate(grant{Constraints: object{"region": "eu"}})), 403, credat.ConstraintViolation},
	} {
		c.got.want(t, c.code)
		if c.got.status != c.status || c.got.Error == "" || c.got.Details[0] != string(c.code)+": "+c.got.Error || heard[i] != c.code {
			t.Errorf("got %d %s, and OnRefusal heard %s; want %d", c.got.status, c.got.text, heard[i], c.status)
		}
	}
}

func TestANonceWorksOnceAcrossReplicas(t *testing.T) {
	a, b, _ := newFleet(t)
	p := a.agent.Present(a.challenge(), a.delegate(grant{}))
	var logins atomic.Int64
	var group sync.WaitGroup
	for i := range 32 {
		group.Go(func() {
			if r := []*fixture{a, b}[i%2].present(p); r.Authenticated {
				logins.Add(1)
			} else if r.Code != credat.ChallengeNotFound {
				t.Errorf("got %s", r.text)
			}
		})
	}
	if group.Wait(); logins.Load() != 1 {
		t.Errorf("one nonce gave %d logins", logins.Load())
	}

	// Base64 decoders skip line breaks, which must not make a used nonce look new.
	respelled := credat.Challenge{Nonce: p.Nonce + "\n"}
	b.present(a.agent.Present(respelled, p.Delegation)).want(t, credat.ChallengeNotFound)
}

func TestANonceExpires(t *testing.T) {
	f, _, store := newFleet(t)
	token := f.delegate(grant{})
	inTime, late := f.challenge(), f.challenge()
	f.advance(5 * time.Minute)
	f.present(f.agent.Present(inTime, token)).want(t, accepted)
	f.advance(time.Millisecond)
	before := store.writes.Load()
	if f.present(f.agent.Present(late, token)).want(t, credat.ChallengeNotFound); store.writes.Load() != before {
		t.Error("an expired nonce reached the store")
	}

	store.beforeSpend = func() { f.advance(time.Hour) }
	f.logIn(token).want(t, credat.ChallengeNotFound)
}

func TestAnonymousCallersStoreNothingAndSpoilNothing(t *testing.T) {
	f, _, store := newFleet(t)
	token, challenge := f.delegate(grant{}), f.challenge()
	stranger := credattest.New(credattest.EdDSA)
	for range 2000 {
		f.challenge()
	}
	f.present(stranger.Present(challenge, token)).want(t, credat.HandshakeVerificationFailed)
	f.present(stranger.Present(challenge, stranger.Delegate(stranger.DID, grant{Scopes: read}))).want(t, credat.DelegationSignatureInvalid)
	if n := store.writes.Load(); n != 0 {
		t.Errorf("anonymous callers made %d writes", n)
	}
	f.present(f.agent.Present(challenge, token)).want(t, accepted)
}

func TestANonceIsNotReplayedIntoAStoreThatLostItsMarks(t *testing.T) {
	f, _, store := newFleet(t)
	p := f.agent.Present(f.challenge(), f.delegate(grant{}))
	f.present(p).want(t, accepted)
	store.beforeSpend = func() { store.Store = credat.NewMemoryStore(f.now) }
	f.present(p).want(t, credat.ChallengeNotFound)
}

type keylessStore struct{ credat.Store }

func (keylessStore) Keys(context.Context) (credat.Keys, error) { return credat.Keys{}, nil }

func TestAStoreWithoutKeysIssuesNoChallenge(t *testing.T) {
	f := newFixture(t, func(f *fixture) { f.opts.Store = keylessStore{} })
	f.post(credat.ChallengePath, nil).want(t, credat.Unavailable)
}

func TestALoginEnds(t *testing.T) {
	a, b, _ := newFleet(t)
	plain, brief := a.logIn(a.delegate(grant{})), a.logIn(a.delegate(grant{Until: start.Add(time.Minute)}))
	revoked := a.logIn(a.delegate(grant{}))

	b.wantLogin(revoked, accepted)
	if err := b.auth.Revoke(t.Context(), b.session(revoked)); err != nil {
		t.Fatal(err)
	}
	a.wantLogin(revoked, credat.NotAuthenticated)

	rekeyed := a.with()
	if err := rekeyed.auth.SetOwners([]credat.Owner{{DID: a.owner.DID, Key: credattest.New(credattest.ES256).Key()}}); err != nil {
		t.Fatal(err)
	}
	rekeyed.wantLogin(plain, credat.DelegationSignatureInvalid)
	disowned := a.with(func(f *fixture) { f.opts.Owners = nil })
	disowned.logIn(a.delegate(grant{})).want(t, credat.ConfigurationError)
	disowned.wantLogin(plain, credat.DelegationSignatureInvalid)

	a.advance(time.Minute)
	b.wantLogin(brief, credat.SessionExpired)
	b.wantLogin(plain, accepted)
	a.advance(59 * time.Minute)
	b.wantLogin(plain, credat.SessionExpired)
}

func TestAFailingStoreDenies(t *testing.T) {
	f, _, store := newFleet(t)
	earlier := f.logIn(f.delegate(grant{}))
	store.down = errors.New("dial 10.1.2.3: refused")
	f.wantLogin(earlier, credat.Unavailable)
	if r := f.logIn(f.delegate(grant{})).want(t, credat.Unavailable); r.status != 503 || strings.Contains(r.text, "10.1.2.3") {
		t.Errorf("got %d %s", r.status, r.text)
	}
}

func TestAFullMemoryStoreForgetsNoNonceAndRecovers(t *testing.T) {
	f := newFixture(t)
	store, until := credat.NewMemoryStore(f.now), start.Add(time.Minute)
	for i := range credat.MaxMemoryEntries {
		if first, err := store.Spend(t.Context(), strconv.Itoa(i), until); !first || err != nil {
			t.Fatal(first, err)
		}
	}
	if _, err := store.Spend(t.Context(), "more", until); err == nil {
		t.Error("the store has no bound")
	}
	if first, _ := store.Spend(t.Context(), "0", until); first {
		t.Error("a used nonce was forgotten")
	}
	f.advance(2 * time.Minute)
	if _, err := store.Spend(t.Context(), "more", f.now()); err != nil {
		t.Errorf("expired entries still fill the store: %v", err)
	}
}

func TestBadOptionsAreNamed(t *testing.T) {
	for want, change := range map[string]func(*credat.Options){
		"ServerDID":       func(o *credat.Options) { o.ServerDID = "example.com" },
		"listed twice":    func(o *credat.Options) { o.Owners = append(o.Owners, o.Owners[0]) },
		"pinned key":      func(o *credat.Options) { o.Owners[0].DID = "did:example:1" },
		"does not hold":   func(o *credat.Options) { o.Owners[0].DID = "did:key:z6Mk" },
		"plain path":      func(o *credat.Options) { o.Owners[0].DID = "did:web:example.com:.." },
		"a DID and a key": func(o *credat.Options) { o.Owners[0].AgentKeys = map[string]credat.PublicKey{serverDID: {}} },
		"ToolPrefix":      func(o *credat.Options) { o.ToolPrefix = "a b" },
		"negative":        func(o *credat.Options) { o.LoginTTL = -1 },
	} {
		opts := newFixture(t).opts
		change(&opts)
		if _, err := credat.New(opts); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

// BenchmarkLogin times the server's whole share of a login, both HTTP handlers and the
// memory store, beside the two signature checks that no verifier can avoid.
func BenchmarkLogin(b *testing.B) {
	for _, algorithm := range algorithms {
		f := newFixture(b, func(f *fixture) {
			f.owner, f.agent = credattest.New(algorithm), credattest.New(algorithm)
			f.opts.Owners = []credat.Owner{{DID: f.owner.DID}}
		})
		token := f.delegate(grant{Constraints: object{"rateLimit": 100, "allowedDomains": []string{"api.example.com"}}})

		b.Run(string(algorithm)+"/signatures", func(b *testing.B) {
			p, ownerKey, agentKey := f.agent.Present(f.challenge(), token), f.owner.Key(), f.agent.Key()
			signed, _, _ := strings.Cut(token, "~")
			dot := strings.LastIndexByte(signed, '.')
			for b.Loop() {
				if !ownerKey.Signed(signed[:dot], signed[dot+1:]) || !agentKey.Signed(p.Nonce, p.Proof) {
					b.Fatal("a signature does not verify")
				}
			}
		})
		b.Run(string(algorithm)+"/login", func(b *testing.B) {
			ask := httptest.NewRequest(http.MethodPost, credat.ChallengePath, nil)
			answers := make([]*http.Request, b.N)
			for i := range answers {
				body, _ := json.Marshal(object{"presentation": f.agent.Present(f.challenge(), token)})
				answers[i] = httptest.NewRequest(http.MethodPost, credat.AuthenticatePath, bytes.NewReader(body))
			}
			b.ResetTimer()
			for _, answer := range answers {
				w := httptest.NewRecorder()
				f.handler.ServeHTTP(httptest.NewRecorder(), ask)
				if f.handler.ServeHTTP(w, answer); w.Code != http.StatusOK {
					b.Fatal(w.Body)
				}
			}
		})
	}
}

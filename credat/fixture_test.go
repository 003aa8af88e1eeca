package credat_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/leasegate/leasegate/credat"
	"github.com/leasegate/leasegate/credat/credattest"
)

type (
	grant  = credattest.Grant
	object = credattest.Object
)

const (
	serverDID = "did:web:server.example.com"
	accepted  = credat.Code("")
)

var (
	start = time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)
	read  = []string{"mail:read"}
)

// fixture is a server with one owner, an agent of that owner, and a clock that stands still.
type fixture struct {
	t            testing.TB
	auth         *credat.Auth
	handler      http.Handler
	opts         credat.Options
	owner, agent *credattest.Identity
	elapsed      *atomic.Int64
}

func newFixture(t testing.TB, changes ...func(*fixture)) *fixture {
	f := &fixture{t: t, owner: credattest.New(credattest.ES256), agent: credattest.New(credattest.EdDSA), elapsed: new(atomic.Int64)}
	f.opts = credat.Options{ServerDID: serverDID, Owners: []credat.Owner{{DID: f.owner.DID}}, Now: f.now}
	return f.with(changes...)
}

// with returns another server, with the same parties and clock.
func (f *fixture) with(changes ...func(*fixture)) *fixture {
	other := *f
	for _, change := range changes {
		change(&other)
	}
	var err error
	if other.auth, err = credat.New(other.opts); err != nil {
		f.t.Fatal(err)
	}
	other.handler = other.auth.Handler()
	return &other
}

func trusting(host *credattest.Host) func(*fixture) {
	return func(f *fixture) {
		f.opts.Owners = []credat.Owner{{DID: f.owner.DID, RootCAs: host.RootCAs(), AllowPrivateAddresses: true}}
	}
}

func (f *fixture) now() time.Time          { return start.Add(time.Duration(f.elapsed.Load())) }
func (f *fixture) advance(d time.Duration) { f.elapsed.Add(int64(d)) }

func (f *fixture) delegate(g grant) string {
	if g.Scopes == nil {
		g.Scopes = read
	}
	return f.owner.Delegate(f.agent.DID, g)
}

// reply is any answer of the handshake.
type reply struct {
	credat.Challenge
	Authenticated bool
	SessionToken  string
	ExpiresAt     int64
	Agent         string
	Scopes        []string
	Error         string
	Code          credat.Code
	Details       []string

	status int
	text   string
}

func parseReply(t testing.TB, text string) reply {
	r := reply{text: text}
	if err := json.Unmarshal([]byte(text), &r); err != nil {
		t.Errorf("the reply %q is not JSON: %v", text, err)
	}
	return r
}

func (f *fixture) post(path string, body []byte) reply {
	w := httptest.NewRecorder()
	f.handler.ServeHTTP(w, httptest.NewRequest(http.MethodPost, path, bytes.NewReader(body)))
	r := parseReply(f.t, w.Body.String())
	r.status = w.Code
	return r
}

func (f *fixture) challenge() credat.Challenge { return f.post(credat.ChallengePath, nil).Challenge }

func (f *fixture) present(p credat.Presentation) reply {
	body, _ := json.Marshal(object{"presentation": p})
	return f.post(credat.AuthenticatePath, body)
}

func (f *fixture) logIn(delegation string) reply {
	return f.present(f.agent.Present(f.challenge(), delegation))
}

func (f *fixture) session(r reply) credat.Session {
	return credat.HeaderSession(http.Header{"Authorization": {"Bearer " + r.SessionToken}})
}

func (f *fixture) wantLogin(r reply, want credat.Code) *credat.Login {
	f.t.Helper()
	login, err := f.auth.Login(f.t.Context(), f.session(r))
	if codeOf(err) != want {
		f.t.Fatalf("Login: got %v, want %q", err, want)
	}
	return login
}

func (r reply) want(t testing.TB, code credat.Code) reply {
	t.Helper()
	if r.Code != code || code != accepted && r.Authenticated {
		t.Fatalf("got %s, want the code %q", r.text, code)
	}
	return r
}

func codeOf(err error) credat.Code {
	if e, ok := errors.AsType[*credat.Error](err); ok {
		return e.Code
	}
	if err != nil {
		return "not a credat.Error"
	}
	return accepted
}

package login_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/leasegate/leasegate/credat"
	"github.com/leasegate/leasegate/credat/credattest"
	"github.com/leasegate/leasegate/crp"
	"github.com/leasegate/leasegate/internal/gatewaytest"
	"github.com/leasegate/leasegate/internal/redistest"
	"github.com/leasegate/leasegate/lease"
)

type (
	grant  = credattest.Grant
	object = credattest.Object
)

const (
	legacy = "2025-11-25"
	modern = "2026-07-28"
)

const configFormat = `
consumers:
  - {name: test, token: "file:token"}
  - {name: fleet, credat: {%s}}
services:
  - name: crm
    upstream: %[2]s
    credential: {type: api_key, secret: "file:key"}
    scopes: {read: {routes: ["GET /**"]}, write: {routes: ["POST /**"]}}
  - name: pay
    upstream: %[2]s
    credential: {type: api_key, secret: "file:key"}
    scopes: {write: {routes: ["POST /**"]}}
    transaction_value: {json: amount}
  - {name: unscoped, upstream: "%[2]s", credential: {type: api_key, secret: "file:key"}}
grants:
  - {consumer: fleet, services: ["*"]}
`

// fleet is two replicas on one Redis, behind a balancer that never sends two requests
// in a row to the same one.
type fleet struct {
	t            *testing.T
	owner, agent *credattest.Identity
	redis        *redistest.Server
	replicas     [2]*gatewaytest.Gateway
	upstream     string
	reached      atomic.Int64
	turn         atomic.Int64
	skew         atomic.Int64
}

// skewedStore lets a test move the fleet's clock.
type skewedStore struct {
	lease.Store
	skew *atomic.Int64
}

func (s skewedStore) Now() time.Time { return s.Store.Now().Add(time.Duration(s.skew.Load())) }

func newFleet(t *testing.T) *fleet {
	t.Parallel()
	f := &fleet{t: t, owner: credattest.New(credattest.ES256), agent: credattest.New(credattest.EdDSA), redis: redistest.Start(t)}
	f.owner.DID = "did:web:owner.example.com"
	upstream := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { f.reached.Add(1) }))
	t.Cleanup(upstream.Close)
	f.upstream = upstream.URL
	for i := range f.replicas {
		f.replicas[i] = gatewaytest.Start(t, f.config(f.pinnedOwner()),
			gatewaytest.WithRedis(f.redis.URL()), gatewaytest.WithFile("key", "the-real-key-0123456789"),
			gatewaytest.WithStore(func(s lease.Store) lease.Store { return skewedStore{s, &f.skew} }))
	}
	return f
}

func (f *fleet) pinnedOwner() string {
	return fmt.Sprintf("owner: %q, owner_key: %q", f.owner.DID, f.owner.Key())
}

func (f *fleet) config(credat string) string { return fmt.Sprintf(configFormat, credat, f.upstream) }

func (f *fleet) reconfigure(yaml string) {
	for _, replica := range f.replicas {
		replica.Reconfigure(f.t, yaml)
	}
}

func (f *fleet) advance(d time.Duration) { f.skew.Add(int64(d)) }

func (f *fleet) delegate(g grant) string {
	if g.Scopes == nil {
		g.Scopes = []string{"read"}
	}
	return f.owner.Delegate(f.agent.DID, g)
}

// balancer adds some headers, and picks the next replica.
type balancer struct {
	*fleet
	header http.Header
}

func (b balancer) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.URL.Host = b.replicas[b.turn.Add(1)%2].Addr("main")
	for name, values := range b.header {
		r.Header[name] = values
	}
	return http.DefaultTransport.RoundTrip(r)
}

func bearer(token string) http.Header { return http.Header{"Authorization": {"Bearer " + token}} }

// reply is any answer of the handshake, or a refusal.
type reply struct {
	credat.Challenge
	SessionToken string
	Error, Code  string

	status int
	text   string
}

func (f *fleet) url(path string) string { return f.replicas[0].URL() + path }

func (f *fleet) send(method, url string, header http.Header, body []byte) reply {
	f.t.Helper()
	req, _ := http.NewRequest(method, url, bytes.NewReader(body))
	req.Header.Set("Content-Type", "application/json")
	resp, err := balancer{f, header}.RoundTrip(req)
	if err != nil {
		f.t.Fatal(err)
	}
	defer resp.Body.Close()
	text, _ := io.ReadAll(resp.Body)
	r := reply{status: resp.StatusCode, text: string(text)}
	_ = json.Unmarshal(text, &r) // not every answer is one of these
	var rpc struct{ Error crp.Error }
	if json.Unmarshal(text, &rpc) == nil && rpc.Error.Code == crp.PolicyDenied {
		r.Code, _, _ = strings.Cut(rpc.Error.Message, ":")
	}
	return r
}

// wantOnBoth sends a request to each replica.
func (f *fleet) wantOnBoth(status int, code, method, url string, header http.Header, body string) {
	f.t.Helper()
	for range f.replicas {
		if r := f.send(method, url, header, []byte(body)); r.status != status || r.Code != code {
			f.t.Fatalf("%s gave %d %q, want %d %q", method, r.status, r.Code, status, code)
		}
	}
}

func (f *fleet) wantLease(h crp.Handle, status int, code string) {
	f.t.Helper()
	f.wantOnBoth(status, code, http.MethodGet, h.ProxyBaseURL+"/contacts", nil, "")
}

func (f *fleet) wantLogin(header http.Header, status int, code credat.Code) {
	f.t.Helper()
	f.wantOnBoth(status, string(code), http.MethodPost, f.url("/mcp"), header, `{"jsonrpc":"2.0","id":1,"method":"crp/list"}`)
}

func (f *fleet) presentation(delegation string) credat.Presentation {
	return f.agent.Present(f.send(http.MethodPost, f.url(credat.ChallengePath), nil, nil).Challenge, delegation)
}

func (f *fleet) present(p credat.Presentation) reply {
	body, _ := json.Marshal(object{"presentation": p})
	return f.send(http.MethodPost, f.url(credat.AuthenticatePath), nil, body)
}

// agent is the official client. Its header names its login in a plain request.
type agent struct {
	*mcp.ClientSession
	t      *testing.T
	header http.Header
}

type useParams struct {
	mcp.ParamsBase
	crp.UseParams
}

type useResult struct {
	mcp.ResultBase
	crp.Handle
}

func (f *fleet) connect(revision string, header http.Header) agent {
	f.t.Helper()
	client := mcp.NewClient(&mcp.Implementation{Name: "agent"}, nil)
	if err := mcp.AddSendingCustomMethod[*useParams, *useResult](client, crp.MethodUse); err != nil {
		f.t.Fatal(err)
	}
	transport := &mcp.StreamableClientTransport{Endpoint: f.url("/mcp"), HTTPClient: &http.Client{Transport: balancer{f, header}}}
	session, err := client.Connect(f.t.Context(), transport, &mcp.ClientSessionOptions{ProtocolVersion: revision})
	if err != nil {
		f.t.Fatal(err)
	}
	f.t.Cleanup(func() { session.Close() })
	if header == nil {
		header = http.Header{credat.SessionHeader: {session.ID()}}
	}
	return agent{session, f.t, header}
}

// logIn uses the tools on the legacy revision, and HTTP on the modern one.
func (f *fleet) logIn(revision, delegation string) agent {
	f.t.Helper()
	if revision == modern {
		r := f.present(f.presentation(delegation))
		if r.status != http.StatusOK {
			f.t.Fatalf("logging in gave %+v", r)
		}
		return f.connect(modern, bearer(r.SessionToken))
	}
	a := f.connect(legacy, nil)
	p := f.agent.Present(a.call("credat:challenge", nil).Challenge, delegation)
	if r := a.call("credat:authenticate", object{"presentation": p}); r.Code != "" {
		f.t.Fatalf("logging in gave %+v", r)
	}
	return a
}

func (a agent) call(tool string, arguments object) (r reply) {
	a.t.Helper()
	result, err := a.CallTool(a.t.Context(), &mcp.CallToolParams{Name: tool, Arguments: arguments})
	if err == nil {
		err = json.Unmarshal([]byte(result.Content[0].(*mcp.TextContent).Text), &r)
	}
	if err != nil {
		a.t.Fatal(err)
	}
	return r
}

func (a agent) try(service string, scopes ...string) (*useResult, error) {
	params := &useParams{UseParams: crp.UseParams{Service: service, Scopes: scopes, TTL: new(int64(3600))}}
	return mcp.CallCustomMethod[*useParams, *useResult](a.t.Context(), a.ClientSession, crp.MethodUse, params)
}

func (a agent) use(service string) crp.Handle {
	a.t.Helper()
	result, err := a.try(service)
	if err != nil {
		a.t.Fatal(err)
	}
	return result.Handle
}

func (a agent) wantRefusal(want crp.Code, service string, scopes ...string) {
	a.t.Helper()
	_, err := a.try(service, scopes...)
	if refusal, ok := errors.AsType[*jsonrpc.Error](err); !ok || crp.Code(refusal.Code) != want {
		a.t.Errorf("%s %v: got %v, want %v", service, scopes, err, want)
	}
}

func onBothRevisions(t *testing.T, test func(t *testing.T, f *fleet, revision string)) {
	t.Parallel()
	for _, revision := range []string{legacy, modern} {
		t.Run(revision, func(t *testing.T) { test(t, newFleet(t), revision) })
	}
}

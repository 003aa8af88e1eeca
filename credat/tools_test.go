package credat_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/leasegate/leasegate/credat"
)

const (
	legacy = "2025-11-25"
	modern = "2026-07-28"
)

type payment struct {
	Value  *float64 `json:"value,omitempty"`
	Domain string   `json:"domain,omitempty"`
	Rate   *int     `json:"rate,omitempty"`
}

func (f *fixture) mcpServer() *mcp.Server {
	server := mcp.NewServer(&mcp.Implementation{Name: "mail"}, nil)
	f.auth.Install(server)
	for name, rule := range map[string]credat.Rule[payment]{
		"read":   {Scopes: read},
		"both":   {Scopes: []string{"mail:read", "mail:send"}},
		"either": {AnyScope: []string{"admin", "mail:send"}},
		"pay": {Action: func(_ *credat.Login, p payment) credat.Action {
			action := credat.Action{TransactionValue: p.Value, Rate: p.Rate}
			if p.Domain != "" {
				action.Domains = []string{p.Domain}
			}
			return action
		}},
	} {
		mcp.AddTool(server, &mcp.Tool{Name: name}, credat.Protect(f.auth, rule,
			func(_ context.Context, _ *mcp.CallToolRequest, _ payment, login *credat.Login) (*mcp.CallToolResult, object, error) {
				return nil, object{"agent": login.Agent}, nil
			}))
	}
	return server
}

type client struct {
	*fixture
	*mcp.ClientSession
}

func (f *fixture) connect(transport mcp.Transport, revision string) client {
	session, err := mcp.NewClient(&mcp.Implementation{Name: "agent"}, nil).
		Connect(f.t.Context(), transport, &mcp.ClientSessionOptions{ProtocolVersion: revision})
	if err != nil {
		f.t.Fatal(err)
	}
	f.t.Cleanup(func() { session.Close() })
	return client{f, session}
}

// pipe connects by the framing that stdio uses.
func (f *fixture) pipe(server *mcp.Server, revision string) (client, *mcp.ServerSession) {
	near, far := mcp.NewInMemoryTransports()
	conn, err := server.Connect(f.t.Context(), far, nil)
	if err != nil {
		f.t.Fatal(err)
	}
	return f.connect(near, revision), conn
}

func (f *fixture) serve(handler http.Handler) string {
	server := httptest.NewServer(handler)
	f.t.Cleanup(server.Close)
	return server.URL
}

func (c client) call(tool string, arguments object) reply {
	c.t.Helper()
	result, err := c.CallTool(c.t.Context(), &mcp.CallToolParams{Name: tool, Arguments: arguments})
	if err != nil {
		c.t.Fatal(err)
	}
	r := parseReply(c.t, result.Content[0].(*mcp.TextContent).Text)
	if result.IsError != (r.Code != accepted) {
		c.t.Errorf("isError is %v for %s", result.IsError, r.text)
	}
	return r
}

func (c client) answer(challenge reply, g grant) reply {
	return c.call("credat:authenticate", object{"presentation": c.agent.Present(challenge.Challenge, c.delegate(g))})
}

func (c client) logIn(g grant) reply { return c.answer(c.call("credat:challenge", nil), g) }

// withHeader sends one header on every request.
type withHeader struct{ name, value string }

func (h withHeader) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Set(h.name, h.value)
	return http.DefaultTransport.RoundTrip(r)
}

func streamable(url, header, value string) mcp.Transport {
	return &mcp.StreamableClientTransport{Endpoint: url, HTTPClient: &http.Client{Transport: withHeader{header, value}}}
}

func TestALoginBelongsToOneConnection(t *testing.T) {
	piped := func(revision string) func(*fixture, *mcp.Server) func() client {
		return func(f *fixture, server *mcp.Server) func() client {
			return func() client { c, _ := f.pipe(server, revision); return c }
		}
	}
	for name, listen := range map[string]func(*fixture, *mcp.Server) func() client{
		"stdio, legacy": piped(legacy),
		"stdio, modern": piped(modern),
		"SSE, which has no session ID": func(f *fixture, server *mcp.Server) func() client {
			url := f.serve(mcp.NewSSEHandler(func(*http.Request) *mcp.Server { return server }, nil))
			return func() client { return f.connect(&mcp.SSEClientTransport{Endpoint: url}, legacy) }
		},
		"stateful HTTP": func(f *fixture, server *mcp.Server) func() client {
			url := f.serve(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, nil))
			return func() client { return f.connect(&mcp.StreamableClientTransport{Endpoint: url}, legacy) }
		},
		"stateless HTTP with issued IDs": func(f *fixture, server *mcp.Server) func() client {
			url := f.serve(stateless(server))
			return func() client { return f.connect(streamable(url, credat.SessionHeader, f.newSessionID()), legacy) }
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			connect := listen(f, f.mcpServer())
			mine, other := connect(), connect()
			mine.call("read", nil).want(t, credat.NotAuthenticated)

			challenge := mine.call("credat_challenge", nil)
			other.answer(challenge, grant{}).want(t, credat.SessionMismatch)
			f.present(f.agent.Present(challenge.Challenge, f.delegate(grant{}))).want(t, credat.SessionMismatch)
			want := fmt.Sprintf(`{"authenticated":true,"agent":%q,"scopes":["mail:read"]}`, f.agent.DID)
			if got := mine.answer(challenge, grant{}).text; got != want {
				t.Errorf("got %s, want %s", got, want)
			}
			mine.answer(challenge, grant{}).want(t, credat.NotAuthenticated)

			if got := mine.call("read", nil).want(t, accepted).Agent; got != f.agent.DID {
				t.Errorf("the handler saw the agent %q", got)
			}
			other.call("read", nil).want(t, credat.NotAuthenticated)
			f.advance(time.Hour)
			mine.call("read", nil).want(t, credat.SessionExpired)
		})
	}
}

func (f *fixture) newSessionID() string {
	id, err := f.auth.NewSessionID(f.t.Context())
	if err != nil {
		f.t.Fatal(err)
	}
	return id
}

func stateless(server *mcp.Server) http.Handler {
	return mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{Stateless: true})
}

func TestWithoutASessionTheToolsPointToHTTP(t *testing.T) {
	f := newFixture(t)
	url := f.serve(stateless(f.mcpServer()))
	for name, c := range map[string]client{
		"no ID":               f.connect(&mcp.StreamableClientTransport{Endpoint: url}, legacy),
		"a made-up ID":        f.connect(streamable(url, credat.SessionHeader, "1"), legacy),
		"another server's ID": f.connect(streamable(url, credat.SessionHeader, f.with().newSessionID()), legacy),
		"the modern revision": f.connect(streamable(url, credat.SessionHeader, f.newSessionID()), modern),
	} {
		for _, r := range []reply{c.call("credat_challenge", nil), c.answer(reply{Challenge: f.challenge()}, grant{})} {
			if r.Code != credat.NotAuthenticated || !strings.Contains(r.Error, "POST /credat/challenge and POST /credat/authenticate") {
				t.Errorf("%s: got %s", name, r.text)
			}
		}
	}

	token := f.logIn(f.delegate(grant{})).SessionToken
	for _, revision := range []string{legacy, modern} {
		f.connect(streamable(url, "Authorization", "Bearer "+token), revision).call("read", nil).want(t, accepted)
		f.connect(streamable(url, "Authorization", "Bearer "+token+"x"), revision).call("read", nil).want(t, credat.NotAuthenticated)
	}
}

func TestAServerInspectsAndRevokesALogin(t *testing.T) {
	f := newFixture(t)
	c, conn := f.pipe(f.mcpServer(), legacy)
	c.logIn(grant{}).want(t, accepted)
	session := f.auth.ConnectionSession(conn)
	if login, err := f.auth.Login(t.Context(), session); err != nil || login.Agent != f.agent.DID {
		t.Fatal(login, err)
	}
	if err := f.auth.Revoke(t.Context(), session); err != nil {
		t.Fatal(err)
	}
	c.call("read", nil).want(t, credat.NotAuthenticated)
}

func TestOnlyUnderscoreNamesAreListed(t *testing.T) {
	f := newFixture(t, func(f *fixture) { f.opts.ToolPrefix = "id" })
	c, _ := f.pipe(f.mcpServer(), legacy)
	var names []string
	for tool, err := range c.Tools(t.Context(), nil) {
		if err != nil {
			t.Fatal(err)
		}
		names = append(names, tool.Name)
	}
	if want := []string{"both", "either", "id_authenticate", "id_challenge", "pay", "read"}; !slices.Equal(names, want) {
		t.Errorf("got %v, want %v", names, want)
	}
	c.call("id:challenge", nil).want(t, accepted)
	c.call("id:authenticate", nil).want(t, credat.InvalidRequest)
}

func TestRules(t *testing.T) {
	f := newFixture(t)
	c, _ := f.pipe(f.mcpServer(), modern)
	value, domains := object{"maxTransactionValue": 100}, object{"allowedDomains": []string{"example.com"}}
	for i, step := range []struct {
		grant     grant
		tool      string
		arguments object
		want      credat.Code
	}{
		{grant{}, "both", nil, credat.InsufficientScopes},
		{grant{}, "either", nil, credat.InsufficientScopes},
		{grant{Scopes: []string{"mail:send"}}, "either", nil, accepted},
		{grant{Scopes: []string{"mail:send", "mail:read"}}, "both", nil, accepted},
		{grant{Scopes: []string{"mail:*", "MAIL:READ"}}, "read", nil, credat.InsufficientScopes},
		{grant{}, "pay", object{"value": 1e9}, accepted},
		{grant{Constraints: value}, "pay", object{"value": 100}, accepted},
		{grant{Constraints: value}, "pay", object{"value": 100.01}, credat.ConstraintViolation},
		{grant{Constraints: value}, "pay", nil, credat.ConstraintViolation},
		{grant{Constraints: value}, "read", nil, credat.ConstraintViolation},
		{grant{Constraints: domains}, "pay", object{"domain": "example.com"}, accepted},
		{grant{Constraints: domains}, "pay", object{"domain": "a.example.com"}, credat.ConstraintViolation},
		{grant{Constraints: domains}, "pay", nil, credat.ConstraintViolation},
		{grant{Constraints: object{"allowedDomains": []string{}}}, "pay", object{"domain": "example.com"}, credat.ConstraintViolation},
		{grant{Constraints: object{"rateLimit": 2}}, "pay", object{"rate": 2}, accepted},
		{grant{Constraints: object{"rateLimit": 2}}, "pay", object{"rate": 3}, credat.ConstraintViolation},
		{grant{Constraints: object{"rateLimit": 2}}, "pay", nil, credat.ConstraintViolation},
	} {
		c.logIn(step.grant).want(t, accepted)
		if got := c.call(step.tool, step.arguments); got.Code != step.want {
			t.Errorf("step %d: got %s, want %q", i, got.text, step.want)
		}
	}
}

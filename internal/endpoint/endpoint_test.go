package endpoint_test

import (
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/leasegate/leasegate/crp"
	"github.com/leasegate/leasegate/internal/authn/authntest"
	"github.com/leasegate/leasegate/internal/gatewaytest"
	"github.com/leasegate/leasegate/internal/redistest"
	"github.com/leasegate/leasegate/internal/testenv"
)

var revisions = []string{"2025-11-25", "2026-07-28"}

func start(t *testing.T, more string, options ...gatewaytest.Option) *gatewaytest.Gateway {
	t.Parallel()
	world := gatewaytest.NewWorld(t)
	return gatewaytest.Start(t, world.Services()+more, world.Options(options...)...)
}

type withToken struct{}

func (withToken) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Set("Authorization", "Bearer "+gatewaytest.Token)
	return http.DefaultTransport.RoundTrip(r)
}

type useParams struct {
	mcp.ParamsBase
	crp.UseParams
}

type useResult struct {
	mcp.ResultBase
	crp.Handle
}

// connect opens the official client on one revision, stating a CRP version.
func connect(t *testing.T, g *gatewaytest.Gateway, revision, version string) (*mcp.ClientSession, error) {
	client := mcp.NewClient(&mcp.Implementation{Name: "test", Version: "1"}, &mcp.ClientOptions{
		Capabilities: &mcp.ClientCapabilities{Experimental: map[string]any{"crp": crp.Capability{Version: version}}},
	})
	if err := mcp.AddSendingCustomMethod[*useParams, *useResult](client, crp.MethodUse); err != nil {
		t.Fatal(err)
	}
	transport := &mcp.StreamableClientTransport{Endpoint: g.URL() + "/mcp", HTTPClient: &http.Client{Transport: withToken{}}}
	session, err := client.Connect(t.Context(), transport, &mcp.ClientSessionOptions{ProtocolVersion: revision})
	if err == nil {
		t.Cleanup(func() { session.Close() })
	}
	return session, err
}

func codeOf(err error) crp.Code {
	if wire, ok := errors.AsType[*jsonrpc.Error](err); ok {
		return crp.Code(wire.Code)
	}
	return 0
}

func TestTheOfficialClientOnBothRevisions(t *testing.T) {
	g := start(t, "")
	for _, revision := range revisions {
		session, err := connect(t, g, revision, "0.2.1")
		if err != nil {
			t.Fatal(err)
		}
		opening := session.InitializeResult()
		advertised, _ := json.Marshal(opening.Capabilities.Experimental["crp"])
		if opening.ProtocolVersion != revision || !strings.Contains(string(advertised), `"conformance":"full"`) {
			t.Errorf("%s: opened %s with %s", revision, opening.ProtocolVersion, advertised)
		}
		use := func(service string) (*useResult, error) {
			return mcp.CallCustomMethod[*useParams, *useResult](t.Context(), session, crp.MethodUse, &useParams{UseParams: crp.UseParams{Service: service, IdentityScope: "ann"}})
		}
		result, err := use("crm")
		if err != nil {
			t.Fatal(err)
		}
		if _, body := gatewaytest.Get(t, result.ProxyBaseURL+"/x"); body != "ann 1" {
			t.Errorf("%s: the upstream answered %s", revision, body)
		}
		if _, err := use("nowhere"); codeOf(err) != crp.ServiceNotFound {
			t.Errorf("%s: got %v", revision, err)
		}
		for _, version := range []string{"0.1", "0.20", "1.0"} {
			if _, err := connect(t, g, revision, version); codeOf(err) != crp.VersionMismatch {
				t.Errorf("%s with CRP %s: got %v", revision, version, err)
			}
		}
	}
}

func TestCurl(t *testing.T) {
	curl := testenv.Program(t, "curl")
	g := start(t, "")
	out, err := exec.Command(curl, "-sS", "--noproxy", "*", g.URL()+"/mcp", "-H", "Authorization: Bearer "+gatewaytest.Token,
		"--json", `{"jsonrpc":"2.0","id":"a","method":"crp/use","params":{"service":"models"}}`).Output()
	var reply struct {
		ID     string
		Result crp.Handle
	}
	if err != nil || json.Unmarshal(out, &reply) != nil || reply.ID != "a" || !strings.HasPrefix(reply.Result.ProxyBaseURL, g.URL()) {
		t.Errorf("%s, %v", out, err)
	}
}

func post(t *testing.T, g *gatewaytest.Gateway, body string, header ...string) (*http.Response, string) {
	t.Helper()
	request, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, g.URL()+"/mcp", strings.NewReader(body))
	for pair := range slices.Chunk(append([]string{"Content-Type", "application/json", "Authorization", "Bearer " + gatewaytest.Token}, header...), 2) {
		if request.Header.Set(pair[0], pair[1]); pair[0] == "Host" {
			request.Host = pair[1]
		}
	}
	reply, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer reply.Body.Close()
	content, _ := io.ReadAll(reply.Body)
	return reply, string(content)
}

func call(params string) string {
	return `{"jsonrpc":"2.0","id":1,"method":"crp/use","params":` + params + `}`
}

// throughSDK adds the member that keeps a call from being plain.
func throughSDK(params string) string { return strings.Replace(params, "{", `{"_meta":{},`, 1) }

func TestWrongParamsAreNamedAndNotEchoed(t *testing.T) {
	g := start(t, "")
	for params, field := range map[string]string{
		`null`:                                      "service",
		`["hunter2"]`:                               "params",
		`{"service":"models","ttl":"hunter2"}`:      "ttl",
		`{"service":"models","ttl":1.5}`:            "ttl",
		`{"service":"models","scopes":"hunter2"}`:   "scopes",
		`{"service":"models","limits":{"uses":""}}`: "limits.uses",
		`{"service":"models","limit":"hunter2"}`:    "limit",
	} {
		for _, params := range []string{params, throughSDK(params)} {
			_, body := post(t, g, call(params))
			var reply struct{ Error crp.Error }
			if json.Unmarshal([]byte(body), &reply) != nil || reply.Error.Code != crp.InvalidParams || reply.Error.Data.Field != field || strings.Contains(body, "hunter2") {
				t.Errorf("%s: %s", params, body)
			}
		}
	}
}

func TestTransport(t *testing.T) {
	g := start(t, "")
	valid := call(`{"service":"models"}`)
	for name, c := range map[string]struct {
		body   string
		header []string
		status int
		want   string
	}{
		"the specification's example": {`{"method":"crp/use","params":{"service":"models","ttl":3600}}`, nil, 200, "proxyBaseUrl"},
		"a file with a BOM":           {"\ufeff" + valid + "\r\n", nil, 200, "proxyBaseUrl"},
		"an earlier revision":         {valid, []string{"MCP-Protocol-Version", revisions[0]}, 200, "proxyBaseUrl"},
		"a notification":              {`{"jsonrpc":"2.0","method":"crp/use","params":{"service":"models"}}`, []string{"MCP-Protocol-Version", revisions[0]}, 400, "id"},
		"a later one without _meta":   {valid, []string{"MCP-Protocol-Version", revisions[1]}, 400, "error"},
		"an unknown revision":         {valid, []string{"MCP-Protocol-Version", "2020-01-01"}, 400, "version"},
		"no token":                    {valid, []string{"Authorization", ""}, 401, "unauthenticated"},
		"a wrong token":               {valid, []string{"Authorization", "Bearer " + gatewaytest.Token + "x"}, 401, "unauthenticated"},
		"a form":                      {valid, []string{"Content-Type", "text/plain"}, 415, "not_json"},
		"another origin":              {valid, []string{"Origin", "https://pages.example"}, 403, "cross_origin"},
		"a rebound name":              {valid, []string{"Host", "pages.example"}, 403, "unknown_host"},
		"over 1 MiB":                  {valid + strings.Repeat(" ", 1<<20), nil, 413, "too_large"},
		"broken JSON":                 {"{", nil, 400, "-32700"},
		"a batch":                     {"[" + valid + "]", nil, 400, "-32600"},
		"an unknown CRP method":       {`{"jsonrpc":"2.0","id":1,"method":"crp/resolve"}`, nil, 200, "-32601"},
		"an unknown method's name":    {`{"method":"crp/resolve"}`, nil, 200, `"name":"method_not_found"`},
	} {
		if reply, body := post(t, g, c.body, c.header...); reply.StatusCode != c.status || !strings.Contains(body, c.want) {
			t.Errorf("%s: %d %s", name, reply.StatusCode, body)
		}
	}
}

func TestAnOutageIsA503(t *testing.T) {
	redis := redistest.Start(t)
	g := start(t, "", gatewaytest.WithRedis(redis.URL()))
	redis.Kill()
	for _, params := range []string{`{"service":"models"}`, throughSDK(`{"service":"models"}`)} {
		if reply, body := post(t, g, call(params)); reply.StatusCode != http.StatusServiceUnavailable || !strings.Contains(body, "provider_error") || strings.Contains(body, redis.Addr) {
			t.Errorf("%s: %d %s", params, reply.StatusCode, body)
		}
	}
	reply, body := post(t, g, `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"crp_use","arguments":{"service":"models"}}}`)
	if reply.StatusCode != http.StatusOK || !strings.Contains(body, `"isError":true`) || !strings.Contains(body, "provider_error") {
		t.Errorf("a model must get to read a tool's failure: %d %s", reply.StatusCode, body)
	}
}

func TestOAuthClientsAreToldWhereToGetAToken(t *testing.T) {
	issuer := authntest.NewIssuer(t)
	g := start(t, `consumers: [{name: test, jwt: {issuer: "`+issuer.URL+`", audience: leasegate}}]`)
	reply, _ := post(t, g, call("{}"))
	_, url, _ := strings.Cut(reply.Header.Get("WWW-Authenticate"), `resource_metadata="`)
	if status, body := gatewaytest.Get(t, strings.TrimSuffix(url, `"`)); status != 200 || !strings.Contains(body, issuer.URL) || !strings.Contains(body, g.URL()+"/mcp") {
		t.Errorf("%d %s", status, body)
	}
	large := issuer.Token("pod", authntest.Claims{"padding": strings.Repeat("x", 24<<10)})
	if _, body := post(t, g, call(`{"service":"models"}`), "Authorization", "Bearer "+large); !strings.Contains(body, "proxyBaseUrl") {
		t.Errorf("a 32 kB bearer: %s", body)
	}
}

func TestOnlyDeclaredCapabilitiesAreServed(t *testing.T) {
	g := start(t, "")
	for _, method := range []string{"prompts/list", "resources/list", "resources/templates/list", "logging/setLevel"} {
		if _, body := post(t, g, `{"jsonrpc":"2.0","id":1,"method":"`+method+`","params":{"level":"info"}}`); !strings.Contains(body, "-32601") {
			t.Errorf("%s: %s", method, body)
		}
	}
	for _, revision := range revisions {
		session, err := connect(t, g, revision, crp.Version)
		if err != nil {
			t.Fatal(err)
		}
		declared := *session.InitializeResult().Capabilities
		declared.Experimental = nil
		if text, _ := json.Marshal(declared); string(text) != `{"tools":{}}` {
			t.Errorf("%s: declares %s", revision, text)
		}
	}
}

package clienttest_test

import (
	"encoding/json"
	"errors"
	"net/http"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/leasegate/leasegate/crp"
	"github.com/leasegate/leasegate/internal/gatewaytest"
	"github.com/leasegate/leasegate/lease"
)

type (
	useParams struct {
		mcp.ParamsBase
		crp.UseParams
	}
	useResult struct {
		mcp.ResultBase
		crp.Handle
	}
	// failure is the text of a tool's result with isError.
	failure struct {
		Code crp.Code
		Name string
		Data crp.ErrorData
	}
)

type withToken struct{}

func (withToken) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Set("Authorization", "Bearer "+gatewaytest.Token)
	return http.DefaultTransport.RoundTrip(r)
}

func connect(t *testing.T, transport mcp.Transport, revision string) *mcp.ClientSession {
	client := mcp.NewClient(&mcp.Implementation{Name: "test", Version: "1"}, nil)
	must(t, mcp.AddSendingCustomMethod[*useParams, *useResult](client, crp.MethodUse))
	session, err := client.Connect(t.Context(), transport, &mcp.ClientSessionOptions{ProtocolVersion: revision})
	must(t, err)
	t.Cleanup(func() { session.Close() })
	if opening := session.InitializeResult(); opening.ProtocolVersion != revision || opening.Capabilities.Experimental["crp"] == nil {
		t.Fatalf("opened %s with %v", opening.ProtocolVersion, opening.Capabilities.Experimental)
	}
	return session
}

func TestGoClient(t *testing.T) {
	f := startFleet(t)
	for _, revision := range []string{legacy, modern} {
		for way, transport := range map[string]mcp.Transport{
			"http":  &mcp.StreamableClientTransport{Endpoint: f.url + "/mcp", HTTPClient: &http.Client{Transport: withToken{}}},
			"stdio": &mcp.CommandTransport{Command: f.command(t, gatewaytest.Binary(t), "mcp")},
		} {
			t.Run(revision+"/"+way, func(t *testing.T) {
				session := connect(t, transport, revision)
				useMethod(t, session)
				useTools(t, session)
				failTools(t, session)
			})
		}
	}
}

func expectProxy(t *testing.T, handle crp.Handle, status int, text string) {
	t.Helper()
	for range 2 { // once on each replica
		if got, body := gatewaytest.Get(t, handle.ProxyBaseURL+"/contacts"); got != status || !strings.Contains(body, text) {
			t.Errorf("the proxy answered %d %s", got, body)
		}
	}
}

func useMethod(t *testing.T, session *mcp.ClientSession) {
	use := func(service string) (*useResult, error) {
		return mcp.CallCustomMethod[*useParams, *useResult](t.Context(), session, crp.MethodUse, &useParams{UseParams: crp.UseParams{Service: service, IdentityScope: "agent-1"}})
	}
	result, err := use("crm")
	if must(t, err); !strings.HasPrefix(result.SessionToken, lease.SessionPrefix) {
		t.Error("the method withheld the session token")
	}
	expectProxy(t, result.Handle, 200, "agent-1")
	_, err = use("models")
	if wire, ok := errors.AsType[*jsonrpc.Error](err); !ok || crp.Code(wire.Code) != crp.RequireApproval || !strings.Contains(string(wire.Data), "approvalId") {
		t.Errorf("got %v", err)
	}
}

// callTool decodes a tool's text, which is a failure exactly when a [failure] is expected.
func callTool[Result any](t *testing.T, session *mcp.ClientSession, name, arguments string) (decoded Result) {
	t.Helper()
	result, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: name, Arguments: json.RawMessage(arguments)})
	must(t, err)
	whole, _ := json.Marshal(result)
	if _, fails := any(decoded).(failure); result.IsError != fails || (result.StructuredContent == nil) != fails {
		t.Fatalf("%s %s: %s", name, arguments, whole)
	}
	if strings.Contains(string(whole), lease.SessionPrefix) {
		t.Errorf("%s returned a session token", name)
	}
	must(t, json.Unmarshal([]byte(result.Content[0].(*mcp.TextContent).Text), &decoded))
	return decoded
}

func useTools(t *testing.T, session *mcp.ClientSession) {
	if listed := callTool[crp.ListResult](t, session, "crp_list", `null`); len(listed.Services) != 2 {
		t.Errorf("listed %v", listed)
	}
	parent := callTool[crp.Handle](t, session, "crp_use", `{"service":"crm","identityScope":"agent-2"}`)
	id := `"` + parent.Lease.ID + `"`
	child := callTool[crp.Handle](t, session, "crp_use", `{"service":"crm","delegation":{"parentLeaseId":`+id+`}}`)
	expectProxy(t, child, 200, "agent-2")
	if renewed := callTool[crp.LeaseResult](t, session, "crp_lease", `{"action":"renew","ttl":1234,"leaseId":`+id+`}`); renewed.Lease.TTL != 1234 {
		t.Errorf("renewed for %d s", renewed.Lease.TTL)
	}
	if revoked := callTool[crp.RevokeResult](t, session, "crp_revoke", `{"leaseId":`+id+`}`); len(revoked.AffectedLeases) != 2 {
		t.Errorf("revoked %d leases", len(revoked.AffectedLeases))
	}
	expectProxy(t, child, 403, "lease_revoked")
}

func failTools(t *testing.T, session *mcp.ClientSession) {
	for arguments, field := range map[string]string{
		`{}`:                                   "service",
		`["crm"]`:                              "params",
		`{"service":"crm"}`:                    "identityScope",
		`{"service":"crm","ttl":"long"}`:       "ttl",
		`{"service":"crm","limit":{"uses":1}}`: "limit",
	} {
		if got := callTool[failure](t, session, "crp_use", arguments); got.Code != crp.InvalidParams || got.Name != "invalid_params" || got.Data.Field != field {
			t.Errorf("%s: %+v", arguments, got)
		}
	}
	if got := callTool[failure](t, session, "crp_use", `{"service":"models"}`); got.Code != crp.RequireApproval || got.Data.ApprovalID == "" || got.Data.RetryAfter == 0 {
		t.Errorf("%+v", got)
	}
}

func TestAnonymousCallersListToolsButCannotCallThem(t *testing.T) {
	f := startFleet(t)
	for _, revision := range []string{legacy, modern} {
		session := connect(t, &mcp.StreamableClientTransport{Endpoint: f.url + "/mcp"}, revision)
		listed, err := session.ListTools(t.Context(), nil)
		if must(t, err); len(listed.Tools) != 6 {
			t.Errorf("%s: listed %d tools", revision, len(listed.Tools))
		}
		if result, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: "crp_list"}); err == nil {
			t.Errorf("%s: got %+v", revision, result)
		}
	}

	// A name given twice passes for an open tool if the two readers of a message choose differently.
	reply, err := http.Post(f.url+"/mcp", "application/json",
		strings.NewReader(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"crp_list","NAME":"credat_challenge"}}`))
	must(t, err)
	defer reply.Body.Close()
	var answer json.RawMessage
	if must(t, json.NewDecoder(reply.Body).Decode(&answer)); !strings.Contains(string(answer), "log in first") {
		t.Errorf("%s", answer)
	}
}

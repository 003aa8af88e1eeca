package crp_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/leasegate/leasegate/crp"
)

const (
	leaseID   = "lease-0123456789"
	proxyBase = "http://gateway.test/t/" + leaseID
)

// provider answers a client without a network, so that time can be simulated, and records what it is sent.
type provider struct {
	answer func(w http.ResponseWriter, r *http.Request, body string)

	mu       sync.Mutex
	requests []string
}

func (p *provider) RoundTrip(r *http.Request) (*http.Response, error) {
	var body []byte
	if r.Body != nil {
		body, _ = io.ReadAll(r.Body)
	}
	p.mu.Lock()
	p.requests = append(p.requests, strings.TrimSpace(fmt.Sprintf("%s %s %s %s", r.Method, r.URL, r.Header.Get("Authorization"), body)))
	p.mu.Unlock()
	recorder := httptest.NewRecorder()
	p.answer(recorder, r, string(body))
	return recorder.Result(), r.Context().Err()
}

func (p *provider) client() *crp.Client {
	return &crp.Client{URL: "http://gateway.test/", Token: crp.StaticToken("consumer-token"), HTTP: &http.Client{Transport: p}}
}

func (p *provider) sent(containing string) []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(p.requests), func(request string) bool { return !strings.Contains(request, containing) })
}

func always(status int, body string) *provider {
	return &provider{answer: func(w http.ResponseWriter, _ *http.Request, _ string) {
		w.Header().Set("Location", "http://elsewhere.test/")
		w.WriteHeader(status)
		fmt.Fprint(w, body)
	}}
}

const granted = `{"result":{"lease":{"id":"` + leaseID + `","ttl":60,"renewable":true},"proxyBaseUrl":"` + proxyBase + `","sessionToken":"session-token"}}`

func refused(code crp.Code, data string) string {
	return fmt.Sprintf(`{"error":{"code":%d,"message":"no","data":{%s}}}`, code, data)
}

func TestRequestsOnTheWire(t *testing.T) {
	p, ctx := always(http.StatusOK, granted), t.Context()
	client := p.client()
	errs := []error{
		second(client.Use(ctx, crp.UseParams{Service: "crm", TTL: new(int64(5))})),
		second(client.List(ctx, crp.ListParams{})),
		second(client.Renew(ctx, crp.LeaseParams{LeaseID: "id"})),
		client.Release(ctx, "id"),
		second(client.Revoke(ctx, crp.RevokeParams{LeaseID: "id", Reason: crp.Rotation})),
		second(client.PutAgent(ctx, "team/a?b", crp.Registration{Subject: "s"})),
		second(client.Agent(ctx, "a")),
		second(client.RetireAgent(ctx, "a")),
	}
	const rpc = `POST http://gateway.test/mcp Bearer consumer-token {"jsonrpc":"2.0","id":1,"method":`
	want := []string{
		rpc + `"crp/use","params":{"service":"crm","ttl":5}}`,
		rpc + `"crp/list","params":{}}`,
		rpc + `"crp/lease","params":{"action":"renew","leaseId":"id"}}`,
		rpc + `"crp/lease","params":{"action":"release","leaseId":"id"}}`,
		rpc + `"crp/revoke","params":{"leaseId":"id","reason":"rotation"}}`,
		`PUT http://gateway.test/api/v1/agents/team%2Fa%3Fb Bearer consumer-token {"subject":"s"}`,
		`GET http://gateway.test/api/v1/agents/a Bearer consumer-token`,
		`DELETE http://gateway.test/api/v1/agents/a Bearer consumer-token`,
	}
	if err := errors.Join(errs...); err != nil || !slices.Equal(p.requests, want) {
		t.Errorf("%v; sent\n%s", err, strings.Join(p.requests, "\n"))
	}
	for _, id := range []string{"", ".", ".."} {
		if _, err := client.RetireAgent(ctx, id); !errors.Is(err, crp.InvalidParams) {
			t.Errorf("retiring %q: %v", id, err)
		}
	}
}

func second[T any](_ T, err error) error { return err }

func TestFailures(t *testing.T) {
	for _, c := range []struct {
		status     int
		body, want string
		refusal    bool
	}{
		{200, refused(crp.LeaseExpired, ""), "no (lease_expired, -33005)", true},
		{400, refused(crp.InvalidParams, ""), "no (invalid_params, -32602)", true},
		{200, `{"error":{"code":-33004,"message":"` + leaseID + ` of consumer-token"}}`, "[redacted] of [redacted] (lease_not_found, -33004)", true},
		{403, `{"code":"policy_denied","detail":"not yours"}`, "not yours (policy_denied, -33003)", true},
		{409, `{"code":"conflict","detail":"taken"}`, "taken (HTTP 409)", true},
		{401, `{"error":"invalid_token"}`, "the provider answered Unauthorized (HTTP 401)", true},
		{502, "<html>" + leaseID, "the provider answered Bad Gateway (HTTP 502)", true},
		{307, "", "the provider answered Temporary Redirect (HTTP 307)", true},
		{200, "<html>", "crp/lease: the reply is not a JSON-RPC result", false},
		{200, `{"result":null}`, "crp/lease: the reply is not a JSON-RPC result", false},
		{200, `{"result":{}}`, "crp/lease: the reply has no lease", false},
		{200, granted + strings.Repeat(" ", 16<<20), "crp/lease: the reply is longer than 16777216 bytes", false},
	} {
		p := always(c.status, c.body)
		_, err := p.client().Renew(t.Context(), crp.LeaseParams{LeaseID: leaseID})
		refusal, ok := errors.AsType[*crp.Error](err)
		if err == nil || err.Error() != c.want || ok != c.refusal || ok && refusal.Status != c.status || len(p.requests) != 1 {
			t.Errorf("after %d requests got %v, want %s", len(p.requests), err, c.want)
		}
	}
}

func TestFileTokenIsReadForEachCall(t *testing.T) {
	p, path := always(http.StatusOK, granted), filepath.Join(t.TempDir(), "token")
	client := p.client()
	client.Token = crp.FileToken(path)
	if err := client.Release(t.Context(), "id"); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("with no file: %v", err)
	}
	for _, token := range []string{"first", "second", ""} {
		if err := os.WriteFile(path, []byte(token+"\n"), 0o600); err != nil {
			t.Fatal(err)
		}
		if err := client.Release(t.Context(), "id"); (err != nil) != (token == "") || token != "" && len(p.sent("Bearer "+token+" {")) != 1 {
			t.Errorf("with %q: %v; sent %q", token, err, p.requests)
		}
	}
}

func TestAgentsFollowsPages(t *testing.T) {
	pages := map[string]crp.AgentPage{
		"":    {Agents: []crp.Agent{{ID: "a"}}, Cursor: "a&b"},
		"a&b": {Cursor: "c"},
		"c":   {Agents: []crp.Agent{{ID: "c"}}},
	}
	p := &provider{answer: func(w http.ResponseWriter, r *http.Request, _ string) {
		_ = json.NewEncoder(w).Encode(pages[r.URL.Query().Get("cursor")])
	}}
	if agents, err := p.client().Agents(t.Context()); err != nil || len(agents) != 2 || agents[1].ID != "c" {
		t.Errorf("got %v, %v", agents, err)
	}
	pages["c"] = pages[""]
	if _, err := p.client().Agents(t.Context()); err == nil {
		t.Error("pages that go round are no error")
	}
}

func TestAwaitApproval(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		decided := time.Now().Add(time.Minute)
		p := &provider{answer: func(w http.ResponseWriter, _ *http.Request, _ string) {
			if time.Now().Before(decided) {
				fmt.Fprint(w, refused(crp.RequireApproval, `"approvalId":"ap1","retryAfter":10`))
			} else {
				fmt.Fprint(w, granted)
			}
		}}
		client := p.client()
		if _, err := client.Use(t.Context(), crp.UseParams{}); !errors.Is(err, crp.RequireApproval) {
			t.Errorf("without waiting: %v", err)
		}

		var announced []string
		client.AwaitApproval = func(pending *crp.Error) { announced = append(announced, pending.Data.ApprovalID) }
		impatient, cancel := context.WithTimeout(t.Context(), 5*time.Second)
		defer cancel()
		if _, err := client.Use(impatient, crp.UseParams{}); !errors.Is(err, crp.RequireApproval) || !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("giving up: %v", err)
		}

		p.requests, announced = nil, nil
		handle, err := client.Use(t.Context(), crp.UseParams{})
		if err != nil || handle.Lease.ID != leaseID || len(p.requests) != 7 || !slices.Equal(announced, []string{"ap1"}) {
			t.Errorf("got %v after %d requests, announcing %q", err, len(p.requests), announced)
		}
	})
}

package cmd_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/leasegate/leasegate/crp"
	"github.com/leasegate/leasegate/internal/gatewaytest"
)

func expectProxied(t *testing.T, url string, want int) {
	t.Helper()
	if status, body := gatewaytest.Get(t, url); status != want {
		t.Errorf("got %d %s, want %d", status, body, want)
	}
}

func TestUseAndDelegate(t *testing.T) {
	startCRM(t, `    scopes: {read: {routes: ["GET /**"]}, write: {}}`)
	parent := printedAs[crp.Handle](runAsConsumer(t, "use", "crm", "--json", "--identity", "agent-1", "--scope", "read", "--ttl", "5m", "--uses", "1"))
	if parent.Lease.TTL != 300 || !slices.Equal(parent.GrantedScopes, []string{"read"}) {
		t.Errorf("got %+v", parent)
	}
	t.Setenv("LEASEGATE_TOKEN", parent.SessionToken)
	child := printedAs[crp.Handle](runAsConsumer(t, "use", "crm", "--json", "--parent", parent.Lease.ID, "--route", "GET /contacts"))
	expectProxied(t, child.ProxyBaseURL+"/deals", http.StatusForbidden)
	expectProxied(t, child.ProxyBaseURL+"/contacts", http.StatusOK)
	expectProxied(t, parent.ProxyBaseURL+"/contacts", http.StatusForbidden)
}

func TestUseRefusals(t *testing.T) {
	startCRM(t, `grants: [{consumer: test, services: [crm]}, {effect: require_approval, when: "request.lifetime > 600"}]`)
	runAsConsumer(t, "use", "mail").expect(1, "service_not_found", "hint:")
	runAsConsumer(t, "use", "crm", "--identity", "agent-1").expect(1, "policy_denied")
	runAsConsumer(t, "use", "crm").expect(1, "require_approval", "--wait", "leasegate approval approve ")
	runAsConsumer(t, "use", "crm", "--subject-token-file", filepath.Join(t.TempDir(), "absent")).expect(1, "--subject-token-file")
	runAsConsumer(t, "use").expect(2)
	for _, flag := range []string{"--ttl=0", "--ttl=-5s", "--ttl=soon", "--uses=0", "--max-depth=-1", "--parent=", "--context=[]", "--context=null"} {
		name, _, _ := strings.Cut(flag, "=")
		runAsConsumer(t, "use", "crm", flag).expect(2, name)
	}
}

func TestUseSendsEveryFlagAndWaits(t *testing.T) {
	sent := make(chan string, 2)
	provider := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if sent <- string(body); len(sent) == 1 {
			_, _ = io.WriteString(w, `{"error":{"code":-33020,"data":{"approvalId":"ap1","approvalUrl":"https://console.example/ap1"}}}`)
		} else {
			_, _ = io.WriteString(w, `{"result":{"lease":{"id":"granted"}}}`)
		}
	}))
	defer provider.Close()
	userToken := filepath.Join(t.TempDir(), "user")
	if err := os.WriteFile(userToken, []byte("of-the-user\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Setenv("LEASEGATE_TOKEN", "any")
	run := runAsConsumer(t, "use", "crm", "--url", provider.URL, "--wait", "--identity=a", "--scope=x,y", "--scope=z", "--ttl=90",
		"--uses=1", "--rate-per-minute=2", "--concurrency=3", "--route=GET /a", "--parent=p", "--max-depth=0",
		`--purpose=say "hi"`, `--context={"n":12345678901234567890}`, "--subject-token-file", userToken).expect(0, "granted")

	const want = `"params":{"service":"crm","scopes":["x,y","z"],"ttl":90,"delegation":{"parentLeaseId":"p","maxDepth":0},"identityScope":"a",` +
		`"context":{"n":12345678901234567890,"purpose":"say \"hi\""},` +
		`"limits":{"uses":1,"ratePerMinute":2,"concurrency":3,"routes":["GET /a"]},"subjectToken":"of-the-user"}`
	if first := <-sent; first != <-sent || !strings.Contains(first, want) {
		t.Errorf("sent %s", first)
	}
	if got := run.stderr.String(); got != "leasegate: waiting for approval ap1 https://console.example/ap1\n" {
		t.Errorf("said %q", got)
	}
}

func TestDurationFlagsTakeDays(t *testing.T) {
	g := startCRM(t, `    max_ttl: 2d
    max_lifetime: 2d
consumers: [{name: test, token: "file:token", manages: {agents: ["*"]}}]`)
	if handle := printedAs[crp.Handle](runAsConsumer(t, "use", "crm", "--json", "--ttl", "1d")); handle.Lease.TTL != 86400 {
		t.Errorf("got %+v", handle.Lease)
	}
	if agent := printedAs[crp.Agent](runAsConsumer(t, "agent", "put", "a", "--json", "--expires", "7d")); time.Until(agent.ExpiresAt).Round(time.Hour) != 7*24*time.Hour {
		t.Errorf("got %+v", agent)
	}
	runAsConsumer(t, "audit", "tail", "--since", "7d", "--config", g.ConfigPath).expect(0, "registered")
}

const database = `  - {name: reports-db, any_sql: true, credential: {type: connection_string, secret: "env:REPORTS"}}
`

func TestUsePrintsADatabasesURL(t *testing.T) {
	t.Setenv("REPORTS", "postgres://reader:the-real-password@127.0.0.1:1/reports")
	g := startCRM(t, database+`postgres: {listen: "127.0.0.1:0"}`)
	printed := runAsConsumer(t, "use", "reports-db").expect(0, "postgres://leasegate:lease-", "@"+g.Addr("postgres")+"/leasegate").stdout.String()
	if strings.Contains(printed, "http://") {
		t.Errorf("printed %s", printed)
	}
	startCRM(t, database)
	runAsConsumer(t, "use", "reports-db").expect(0, "no listener for PostgreSQL")
}

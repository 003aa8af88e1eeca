package cmd_test

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/leasegate/leasegate/crp"
	"github.com/leasegate/leasegate/internal/authn/authntest"
	"github.com/leasegate/leasegate/internal/gatewaytest"
)

func startRegistry(t *testing.T) (*gatewaytest.Gateway, *authntest.Issuer) {
	issuer := authntest.NewIssuer(t)
	return startCRM(t, `
consumers:
  - {name: test, token: "file:token", manages: {agents: ["agent-*"], consumers: [pods]}}
  - {name: pods, jwt: {issuer: "`+issuer.URL+`", audience: leasegate}}
grants: [{consumer: pods, services: [crm], identities: [self], when: "agent.teams == 'a,b=c'"}]
`), issuer
}

func TestAgentFromRegistrationToRetirement(t *testing.T) {
	g, issuer := startRegistry(t)
	const name = "agent-7/α ?#%"
	runAsConsumer(t, "agent", "put", name, "--consumer", "pods", "--subject", "pod-7", "--attribute", "teams=a,b=c", "--expires", "1h").expect(0, name)
	if agent := printedAs[crp.Agent](runAsConsumer(t, "agent", "show", name, "--json")); agent.ID != name || agent.Subject != "pod-7" || agent.ExpiresAt.IsZero() {
		t.Errorf("got %+v", agent)
	}
	runAsConsumer(t, "agent", "list").expect(0, "SUBJECT", "pod-7", "teams=a,b=c")

	held, err := g.ClientWith(issuer.Token("pod-7")).Hold(t.Context(), crp.UseParams{Service: "crm", IdentityScope: crp.Self})
	if err != nil {
		t.Fatal(err)
	}
	expectProxied(t, held.Handle.ProxyBaseURL+"/", http.StatusOK)
	runAsConsumer(t, "agent", "retire", name).expect(0, "leases ended   1")
	expectProxied(t, held.Handle.ProxyBaseURL+"/", http.StatusForbidden)
	if err := held.Close(); err != nil {
		t.Errorf("closing a lease that has ended: %v", err)
	}
	runAsConsumer(t, "agent", "list", "--json").expect(0, `"agents": []`)
}

func TestAgentRefusals(t *testing.T) {
	startRegistry(t)
	runAsConsumer(t, "agent", "put", "agent-1", "--consumer", "pods", "--subject", "pod").expect(0)
	runAsConsumer(t, "agent", "put", "agent-2", "--consumer", "pods", "--subject", "pod").expect(1, "409")
	runAsConsumer(t, "agent", "put", "root").expect(1, "manage")
	runAsConsumer(t, "agent", "show", "agent-2").expect(1, "404")
	runAsConsumer(t, "agent", "put", "agent-2", "--attribute", "team").expect(2, "NAME=VALUE")
	runAsConsumer(t, "agent", "put", "agent-2", "--expires", "tomorrow").expect(2, "24h")
	runAsConsumer(t, "agent", "retire").expect(2)
}

func TestAgentListSpansPages(t *testing.T) {
	g, _ := startRegistry(t)
	const agents = 120
	for i := range agents {
		if _, err := g.Client().PutAgent(t.Context(), fmt.Sprint("agent-", i), crp.Registration{}); err != nil {
			t.Fatal(err)
		}
	}
	if listed := printedAs[crp.AgentPage](runAsConsumer(t, "agent", "list", "--json")); len(listed.Agents) != agents {
		t.Errorf("%d of %d are listed", len(listed.Agents), agents)
	}
}

package cmd_test

import (
	"errors"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/leasegate/leasegate/broker"
	"github.com/leasegate/leasegate/crp"
	"github.com/leasegate/leasegate/internal/admin"
	"github.com/leasegate/leasegate/internal/gatewaytest"
	"github.com/leasegate/leasegate/lease"
)

const operatorToken, viewerToken = "the-token-of-the-operator", "the-token-of-the-viewer"

func startWithOperators(t *testing.T) *gatewaytest.Gateway {
	t.Setenv("ON_CALL", operatorToken)
	t.Setenv("WATCHER", viewerToken)
	g := startCRM(t, `
admin:
  listen: 127.0.0.1:0
  operators: [{name: on-call, token: "env:ON_CALL"}, {name: watcher, token: "env:WATCHER", roles: [viewer]}]
grants:
  - {consumer: test, services: [crm], identities: ["*"]}
  - {identities: ["careful-*"], services: [crm], effect: require_approval}
`)
	t.Setenv("LEASEGATE_ADMIN_URL", "http://"+g.Addr("admin"))
	t.Setenv("LEASEGATE_ADMIN_TOKEN", operatorToken)
	return g
}

func TestLeaseCommands(t *testing.T) {
	g := startWithOperators(t)
	parent := g.Use(t, crp.UseParams{Service: "crm", IdentityScope: "a", Context: []byte(`{"purpose":"` + "\u009b" + `2J"}`)})
	child := g.Use(t, crp.UseParams{Delegation: &crp.Delegation{ParentLeaseID: parent.Lease.ID}})
	other := g.Use(t, crp.UseParams{Service: "crm", IdentityScope: "b"})
	top, below := lease.ID(parent.Lease.ID).String(), lease.ID(child.Lease.ID).String()

	runAsConsumer(t, "lease", "list", "--identity", "a").expect(0, top, below)
	runAsConsumer(t, "lease", "show", top).expect(0, "descendant", below, `\u009b2J`)
	runAsConsumer(t, "lease", "revoke").expect(2, "exactly one")
	runAsConsumer(t, "lease", "revoke", top, "--service", "crm").expect(2, "exactly one")
	runAsConsumer(t, "lease", "revoke", parent.Lease.ID[:40]).expect(2, "whole ID")
	runAsConsumer(t, "lease", "revoke", top, "--reason", "whim").expect(1, "policy_violation")
	runAsConsumer(t, "lease", "revoke", parent.Lease.ID).expect(0, "leases ended  2", below)
	runAsConsumer(t, "lease", "show", top).expect(1, "no such lease", "lease list")
	expectProxied(t, child.ProxyBaseURL+"/", http.StatusForbidden)
	expectProxied(t, other.ProxyBaseURL+"/", http.StatusOK)

	for _, pick := range [][]string{{"--identity", "b"}, {"--consumer", "test"}, {"--service", "crm"}} {
		if ended := printedAs[admin.Ended](runAsConsumer(t, "lease", "revoke", "--json", pick[0], pick[1])); len(ended.AffectedLeases) != 1 {
			t.Errorf("%v ended %v", pick, ended)
		}
		g.Use(t, crp.UseParams{Service: "crm"})
	}
}

func TestLeaseListSpansPages(t *testing.T) {
	g := startWithOperators(t)
	var callers sync.WaitGroup
	for range 21 {
		callers.Go(func() {
			for range 50 {
				_, _ = g.Client().Use(t.Context(), crp.UseParams{Service: "crm"}) // the count tells
			}
		})
	}
	callers.Wait()
	if listed := printedAs[broker.LeasePage](runAsConsumer(t, "lease", "list", "--json")); len(listed.Leases) != 21*50 {
		t.Errorf("%d are listed", len(listed.Leases))
	}
}

func TestApprovalCommands(t *testing.T) {
	g := startWithOperators(t)
	waitsFor := func(identity string) string {
		_, err := g.Client().Use(t.Context(), crp.UseParams{Service: "crm", IdentityScope: identity})
		waiting, _ := errors.AsType[*crp.Error](err)
		return waiting.Data.ApprovalID
	}
	yes, no := waitsFor("careful-1"), waitsFor("careful-2")
	runAsConsumer(t, "approval", "list").expect(0, yes, no, "UNVERIFIED")
	runAsConsumer(t, "approval", "approve", yes).expect(0, "approved")
	runAsConsumer(t, "approval", "deny", no, "--json").expect(0, `"decidedBy": "on-call"`)
	runAsConsumer(t, "approval", "approve", no).expect(1, "denied already")
	runAsConsumer(t, "use", "crm", "--identity", "careful-1").expect(0)
	runAsConsumer(t, "use", "crm", "--identity", "careful-2").expect(1, "denied")
	runAsConsumer(t, "approval", "approve", yes).expect(1, "approval list")
}

func TestQuarantineCommands(t *testing.T) {
	g := startWithOperators(t)
	const agent = "../α ?#%&"
	held := g.Use(t, crp.UseParams{Service: "crm", IdentityScope: agent})
	runAsConsumer(t, "quarantine", "add", agent, "--reason", "loops\x1b[2J").expect(0, "leases ended  1")
	expectProxied(t, held.ProxyBaseURL+"/", http.StatusForbidden)
	runAsConsumer(t, "use", "crm", "--identity", agent).expect(1, "quarantined")
	runAsConsumer(t, "quarantine", "list").expect(0, agent, "on-call", `loops\x1b[2J`)
	runAsConsumer(t, "quarantine", "release", agent).expect(0)
	runAsConsumer(t, "quarantine", "release", agent).expect(1, "quarantine list")
	runAsConsumer(t, "use", "crm", "--identity", agent).expect(0)
}

func TestOperatorCommandsFindTheAdminListener(t *testing.T) {
	g := startWithOperators(t)
	list := func(more ...string) *consumerRun {
		return runAsConsumer(t, append([]string{"lease", "list"}, more...)...)
	}

	t.Setenv("LEASEGATE_ADMIN_TOKEN", viewerToken)
	runAsConsumer(t, "quarantine", "add", "a").expect(1, "role revoker", "admin.operators")
	t.Setenv("LEASEGATE_ADMIN_TOKEN", "mistyped-and-long-enough")
	if run := list().expect(1, "LEASEGATE_ADMIN_TOKEN"); strings.Contains(run.stderr.String(), "mistyped") {
		t.Error("the token is echoed")
	}

	t.Setenv("LEASEGATE_ADMIN_TOKEN", operatorToken)
	t.Setenv("LEASEGATE_ADMIN_URL", "")
	list().expect(1, "is that the admin listener?")
	t.Setenv("LEASEGATE_URL", "http://"+g.Addr("admin"))
	list().expect(0)
	t.Setenv("LEASEGATE_URL", "")
	list().expect(1, "no admin listener")

	t.Setenv("LEASEGATE_ADMIN_TOKEN", "")
	t.Setenv("LEASEGATE_URL", g.URL())
	listener := "admin:\n  listen: " + g.Addr("admin") + "\n  operators:\n    - {name: on-call, token: \"env:ON_CALL\"}\n"
	g.WriteConfig(t, listener+"    - {name: watcher, token: \"env:WATCHER\"}\ngrants: []")
	list("--config", g.ConfigPath).expect(1, "no operator token")
	g.WriteConfig(t, listener+"grants: []")
	list("--config", g.ConfigPath).expect(0)
}

func TestAMistypedNameDoesNotLookLikeSuccess(t *testing.T) {
	g := startWithOperators(t)
	runAsConsumer(t, "lease", "revoke", "--service", "crm").expect(0, "leases ended  0")
	runAsConsumer(t, "lease", "revoke", "--service", "crn").expect(1, `service "crn"`)
	runAsConsumer(t, "lease", "revoke", "--consumer", "tset").expect(1, `consumer "tset"`)

	// Agents and subjects are not configured, and one may be quarantined before its first lease.
	g.Use(t, crp.UseParams{Service: "crm", IdentityScope: "ann"})
	for command, warns := range map[string]bool{
		"quarantine add nan": true, "lease revoke --identity nan": true, "lease revoke --consumer test --subject nan": true, "quarantine add ann": false,
	} {
		if said := runAsConsumer(t, strings.Fields(command)...).expect(0).stderr.String(); strings.Contains(said, "held no lease") != warns {
			t.Errorf("%s said %q", command, said)
		}
	}
}

func TestABrokenConfigurationNamesTheWayAround(t *testing.T) {
	g := startWithOperators(t)
	g.WriteConfig(t, "lisen: 127.0.0.1:0")
	runAsConsumer(t, "quarantine", "add", "a", "--config", g.ConfigPath).expect(0)
	t.Setenv("LEASEGATE_ADMIN_URL", "")
	runAsConsumer(t, "quarantine", "add", "a", "--config", g.ConfigPath).expect(1, "unknown key", "LEASEGATE_ADMIN_URL", "LEASEGATE_ADMIN_TOKEN")
}

package cmd_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/leasegate/leasegate/crp"
	"github.com/leasegate/leasegate/internal/gatewaytest"
)

// None of the secrets here is set.
const explainedConfig = `
consumers:
  - {name: platform, token: "env:UNSET_TOKEN", manages: {agents: ["agent-*"], consumers: [pods]}}
  - {name: pods, jwt: {issuer: "https://issuer.example.com", audience: leasegate, subjects: ["pod-*"]}}
services:
  - name: crm
    upstream: https://crm.example.com
    max_ttl: 1h
    limits: {uses: 10}
    scopes: {read: {}, write: {}}
    credential: {type: oauth_bearer, secret: "env:UNSET_${identity}"}
  - name: mail
    upstream: https://mail.example.com
    credential: {type: token_exchange, token_url: "https://idp.example.com/token", client_id: c, client_secret: "env:NO_SECRET"}
grants:
  - {name: reads, consumer: platform, services: ["*"], identities: ["agent-*"], scopes: [read]}
  - {name: gold, consumer: pods, services: [crm], identities: [self], when: "agent.tier == 'gold' && caller.claims.team == 'a'"}
  - {name: long, effect: require_approval, when: "request.lifetime > 1800"}
  - {name: wire, effect: quarantine, when: "request.depth > 1 && now.getFullYear() == 2031 && request.context.purpose == 'x'"}
`

func TestExplain(t *testing.T) {
	setup := gatewaytest.Prepare(t, explainedConfig)
	explain := func(args string) *consumerRun {
		return runAsConsumer(t, append([]string{"explain", "--config", setup.ConfigPath}, strings.Fields(args)...)...)
	}
	const platform = "crm --consumer platform --identity agent-1"
	const pod = `crm --consumer pods --subject pod-1 --agent agent-1 --identity self --claims {"team":"a"}`
	for args, want := range map[string]struct {
		effect, grant string
		code          crp.Code
	}{
		platform:                        {"allow", "reads", 0},
		platform + " --ttl 2h":          {"require_approval", "long", crp.RequireApproval},
		platform + " --scope write":     {"deny", "", crp.ScopeUnavailable},
		"crm --consumer platform":       {"deny", "", crp.InvalidParams},
		"mail --consumer platform":      {"allow", "reads", 0},
		"chat --consumer platform":      {"deny", "", crp.ServiceNotFound},
		pod + " --attribute tier=gold":  {"allow", "gold", 0},
		pod + " --attribute tier=brass": {"deny", "", crp.PolicyDenied},
		pod:                             {"deny", "gold", crp.PolicyDenied},
		platform + " --depth 2 --at 2031-06-01T00:00:00Z --purpose x": {"quarantine", "wire", crp.Quarantine},
	} {
		got := printedAs[struct {
			Effect, Grant string
			Error         crp.Error
		}](explain(args + " --json"))
		if got.Effect != want.effect || got.Grant != want.grant || got.Error.Code != want.code {
			t.Errorf("%s: got %+v, want %+v", args, got, want)
		}
	}
	explain(platform+" --ttl 2h").expect(0, "1h0m0s", "uses", `no, by consumer: it is for consumer "pods"`, "is false")

	explain("crm").expect(2, "one of: platform, pods")
	explain(platform+" --subject pod-1").expect(2, "no --subject")
	explain(platform+" --claims {}").expect(2, "no --claims")
	explain(platform+" --agent agent-1").expect(2, "no --agent")
	explain("crm --consumer pods").expect(2, "name its --agent")
	explain(pod+" --claims []").expect(2, "JSON object")
	explain(pod+" --subject node-1").expect(1, "401")
	if _, err := os.Stat(filepath.Join(setup.Dir, "data")); err == nil {
		t.Error("explain made a data folder")
	}
}

package policy_test

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/leasegate/leasegate/internal/policy"
	"github.com/leasegate/leasegate/lease"
)

func allowWhen(condition string) []policy.Grant {
	return []policy.Grant{{Consumer: "pods", Services: lease.Patterns{"*"}, Identities: lease.Patterns{"*"}, When: condition}}
}

func explainWhen(t *testing.T, condition string, req request) policy.Step {
	t.Helper()
	p, problems := policy.Compile(allowWhen(condition))
	if problems != nil {
		t.Fatalf("%s: %v", condition, problems)
	}
	_, steps := p.Explain(ofPods(req))
	return steps[0]
}

func TestConditionsSeeTheRequest(t *testing.T) {
	req := request{
		Caller:   lease.Caller{Subject: "sa:one", Claims: json.RawMessage(`{"groups":["ops"],"kubernetes.io":{"namespace":"agents"}}`)},
		Identity: "agent-1", Agent: map[string]string{"tier": "gold"},
		Offered: readWrite, Lifetime: 600*time.Second + time.Millisecond, Depth: 2,
		Context: json.RawMessage(`{"purpose":"Sync","amount":12}`),
		Now:     time.Date(2030, 1, 1, 9, 0, 0, 0, time.UTC),
	}
	for _, condition := range []string{
		`request.service == "crm" && request.classification == "confidential"`,
		`request.identity.startsWith("agent-") && request.scopes == ["read", "write"]`,
		`request.lifetime > 600 && request.lifetime == 601 && request.lifetime < 601.5 && request.depth == 2`,
		`request.context.purpose.lowerAscii() == "sync" && request.context.amount > 10 && request.context.amount == 12`,
		`!has(request.context.ticket) && request.context.?ticket.orValue("") == ""`,
		`caller.consumer == "pods" && caller.subject.split(":")[1] == "one"`,
		`"ops" in caller.claims.groups && caller.claims["kubernetes.io"].namespace == "agents"`,
		`agent.tier == "gold" && has(agent.tier)`,
		`now.getHours("UTC") == 9`,
	} {
		if step := explainWhen(t, condition, req); !step.Matched {
			t.Error(step.Why)
		}
	}
	const empty = `size(request.context) + size(caller.claims) + size(agent) + size(request.scopes) == 0 && request.identity == ""`
	if step := explainWhen(t, empty, request{}); !step.Matched {
		t.Error(step.Why)
	}
}

func TestCostIsBounded(t *testing.T) {
	const condition = `request.context.items.all(a, request.context.items.all(b, a == b))`
	items := func(n int) request {
		return request{Context: json.RawMessage(`{"items":[` + strings.Repeat("1,", n) + `1]}`)}
	}
	if step := explainWhen(t, condition, items(10)); !step.Matched {
		t.Error(step.Why)
	}
	if step := explainWhen(t, condition, items(300)); step.Matched || !strings.Contains(step.Why, "cost limit") {
		t.Errorf("got %+v", step)
	}
}

func TestBadConditionsDoNotLoad(t *testing.T) {
	for condition, want := range map[string]string{
		`request.lifetim > 600`:                  "did you mean 'request.lifetime'",
		`has(caller.claim.x)`:                    "did you mean 'caller.claims'",
		`has(request.identity)`:                  "undeclared reference",
		`request.foo > 1`:                        "request.depth, request.identity",
		`reqest.depth > 1`:                       "did you mean 'request.depth'",
		`request.lifetime > "600"`:               "no matching overload",
		`request.lifetime`:                       "true or false",
		`request.context.urgent`:                 "true or false",
		`request.depth >`:                        "Syntax error",
		` `:                                      "Syntax error",
		`request.service.matches("(")`:           "invalid matches argument",
		`now > timestamp("noon")`:                "invalid timestamp",
		strings.Repeat("true && ", 600) + "true": "size exceeds limit",
	} {
		p, problems := policy.Compile(allowWhen(condition))
		if p != nil || len(problems) != 1 || problems[0].Field != "when" || !strings.Contains(problems[0].Message, want) {
			t.Errorf("%.40s: got %v, want %q", condition, problems, want)
		}
	}
}

func TestBadGrantsAreAllReported(t *testing.T) {
	p, problems := policy.Compile(parse(t, `
		{services: [crm]},
		{consumer: pods},
		{effect: block},
		{effect: deny, max_classification: secret},
		{effect: deny, services: []},
		{effect: deny, identities: []},
		{consumer: pods, services: [crm], identities: [], scopes: []},
		{effect: deny, services: [""]},
		{effect: deny, name: "grants[0]"}`))
	want := []string{"consumer", "services", "effect", "max_classification", "services", "identities", "scopes", "services", "name"}
	if p != nil || len(problems) != len(want) {
		t.Fatalf("got %v", problems)
	}
	for i, problem := range problems {
		if problem.Grant != i || problem.Field != want[i] {
			t.Errorf("got %+v, want the field %s of grant %d", problem, want[i], i)
		}
	}
}

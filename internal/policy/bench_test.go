package policy_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/leasegate/leasegate/internal/policy"
	"github.com/leasegate/leasegate/lease"
)

// shape is one way in which many grants differ, and a request for the last of
// them. In each field, # stands for the grant's number.
type shape struct{ name, grant, consumer, service, identity string }

var shapes = []shape{
	{"consumer", `consumer: c#, services: [crm]`, "c#", "crm", ""},
	{"service", `consumer: c, services: [s#], identities: ["agent-*"]`, "c", "s#", "agent-1"},
	{"service-prefix", `consumer: c, services: ["s#.*"], identities: ["agent-*"]`, "c", "s#.example.com", "agent-1"},
	{"service-suffix", `consumer: c, services: ["*.s#.com"]`, "c", "api.s#.com", ""},
	{"identity", `consumer: c, services: [crm], identities: [a#]`, "c", "crm", "a#"},
	{"identity-prefix", `consumer: c, services: ["*"], identities: ["team#-*"]`, "c", "crm", "team#-agent"},
	{"identity-unnamed", `consumer: c, services: [crm], identities: [a#]`, "c", "crm", ""},
	{"condition", `consumer: c, services: [s#], when: "request.depth <= #"`, "c", "s#", ""},
	{"denied", `consumer: c, services: [s#], identities: ["agent-*"], when: "request.depth > 0"`, "c", "none", "agent-1"},
}

func (s shape) build(t testing.TB, n int) (*policy.Policy, request) {
	numbered := func(text string, i int) string { return strings.ReplaceAll(text, "#", fmt.Sprint(i)) }
	var grants strings.Builder
	for i := range n {
		grants.WriteString("{" + numbered(s.grant, i) + "},")
	}
	return compile(t, grants.String()), ofPods(request{
		Caller:  lease.Caller{Consumer: numbered(s.consumer, n-1)},
		Service: numbered(s.service, n-1), Identity: numbered(s.identity, n-1), Offered: readWrite,
	})
}

func TestIndexLeavesOneGrantOfAThousand(t *testing.T) {
	for _, s := range shapes {
		if p, req := s.build(t, 1000); p.Candidates(req) > 1 {
			t.Errorf("%s: %d grants are tried", s.name, p.Candidates(req))
		}
	}
}

func BenchmarkDecide(b *testing.B) {
	for _, s := range shapes {
		for _, n := range []int{10, 1000} {
			b.Run(fmt.Sprintf("%s/%d", s.name, n), func(b *testing.B) {
				p, req := s.build(b, n)
				for b.Loop() {
					if got := p.Decide(req); (got.Effect == policy.Deny) != (s.name == "denied") {
						b.Fatal(got)
					}
				}
			})
		}
	}
}

package policy_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/leasegate/leasegate/internal/policy"
	"github.com/leasegate/leasegate/lease"
)

// BenchmarkDecide compares ten grants with a thousand that differ in one way.
// In each shape, # stands for the grant's number, and the request is for the last.
func BenchmarkDecide(b *testing.B) {
	for _, shape := range []struct{ name, grant, consumer, service, identity string }{
		{"consumer", `consumer: c#, services: [crm]`, "c#", "crm", ""},
		{"service", `consumer: c, services: [s#], identities: ["agent-*"]`, "c", "s#", "agent-1"},
		{"service-prefix", `consumer: c, services: ["s#.*"], identities: ["agent-*"]`, "c", "s#.example.com", "agent-1"},
		{"service-suffix", `consumer: c, services: ["*.s#.com"]`, "c", "api.s#.com", ""},
		{"identity", `consumer: c, services: [crm], identities: [a#]`, "c", "crm", "a#"},
		{"identity-prefix", `consumer: c, services: ["*"], identities: ["team#-*"]`, "c", "crm", "team#-agent"},
		{"identity-unnamed", `consumer: c, services: [crm], identities: [a#]`, "c", "crm", ""},
		{"condition", `consumer: c, services: [s#], when: "request.depth <= #"`, "c", "s#", ""},
		{"denied", `consumer: c, services: [s#], identities: ["agent-*"], when: "request.depth > 0"`, "c", "none", "agent-1"},
	} {
		for _, n := range []int{10, 1000} {
			b.Run(fmt.Sprintf("%s/%d", shape.name, n), func(b *testing.B) {
				numbered := func(text string, i int) string { return strings.ReplaceAll(text, "#", fmt.Sprint(i)) }
				var grants strings.Builder
				for i := range n {
					grants.WriteString("{" + numbered(shape.grant, i) + "},")
				}
				p := compile(b, grants.String())
				req := ofPods(request{
					Caller:  lease.Caller{Consumer: numbered(shape.consumer, n-1)},
					Service: numbered(shape.service, n-1), Identity: numbered(shape.identity, n-1), Offered: readWrite,
				})
				for b.Loop() {
					if got := p.Decide(req); (got.Effect == policy.Deny) != (shape.name == "denied") {
						b.Fatal(got)
					}
				}
			})
		}
	}
}

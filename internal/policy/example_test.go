package policy_test

import (
	"fmt"
	"time"

	"github.com/leasegate/leasegate/internal/policy"
	"github.com/leasegate/leasegate/lease"
)

func Example() {
	p, _ := policy.Compile([]policy.Grant{
		{Consumer: "pods", Services: lease.Patterns{"crm.*"}},
		{Name: "long", Effect: policy.RequireApproval, When: "request.lifetime > 600"},
	})
	for _, lifetime := range []time.Duration{time.Minute, time.Hour} {
		decision := p.Decide(policy.Request{Caller: lease.Caller{Consumer: "pods"}, Service: "crm.example.com", Lifetime: lifetime})
		fmt.Println(decision.Effect, decision.Grant)
	}
	// Output:
	// allow grants[0]
	// require_approval long
}

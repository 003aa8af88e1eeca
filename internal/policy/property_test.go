package policy_test

import (
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/leasegate/leasegate/crp"
	"github.com/leasegate/leasegate/internal/policy"
	"github.com/leasegate/leasegate/lease"
)

func pick[T any](r *rand.Rand, from ...T) T { return from[r.IntN(len(from))] }

// some picks up to most members, and nil for none.
func some[T any](r *rand.Rand, most int, from ...T) (picked []T) {
	for range r.IntN(most + 1) {
		picked = append(picked, pick(r, from...))
	}
	return picked
}

func randomGrant(r *rand.Rand) policy.Grant {
	grant := policy.Grant{
		Effect:            pick(r, policy.Allow, policy.Allow, policy.Allow, policy.Allow, policy.Allow, policy.RequireApproval, policy.Deny, policy.Quarantine),
		Consumer:          pick(r, "pods", "pods", "pods", "other", ""),
		Services:          some[lease.Pattern](r, 2, "*", "*", "crm", "CRM", "c*", "c*l", "*m", "*a*", "mail"),
		Identities:        some[lease.Pattern](r, 2, "*", "self", "me", "m*", "*ou", "you", "3F25*", guid),
		Scopes:            some[lease.Pattern](r, 2, "read", "write", "admin", "*d*"),
		MaxClassification: pick(r, "", "", crp.Internal, crp.Restricted),
		When: pick(r, "", "", "", "", "request.lifetime > 600", "'write' in request.scopes", "!('admin' in request.scopes)",
			"size(request.scopes) == 1", "size(request.scopes) > 1", "agent.team == 'a'", "request.identity != 'you'", "caller.subject == 'me'"),
	}
	if grant.Effect == policy.Allow && grant.Consumer == "" {
		grant.Consumer = "pods"
	}
	if grant.Effect == policy.Allow && grant.Services == nil {
		grant.Services = lease.Patterns{"*"}
	}
	return grant
}

func randomRequest(r *rand.Rand) request {
	self := pick(r, "", "me", guid)
	return request{
		Caller: lease.Caller{Consumer: "pods", Subject: self}, Self: self,
		Identity:       pick(r, "", "", "me", "you", "self", strings.ToUpper(guid)),
		Agent:          pick(r, nil, map[string]string{"team": "a"}, map[string]string{"team": "b"}),
		Service:        pick(r, "crm", "CRM", "mail", "cal"),
		Classification: pick(r, crp.Public, crp.Confidential),
		Offered:        pick(r, nil, readWrite, []string{"admin", "read", "write"}),
		Scopes:         pick(r, nil, some(r, 2, "read", "write", "admin")),
		Lifetime:       pick(r, time.Minute, time.Hour),
	}
}

func TestProperties(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	seen := map[policy.Effect]int{}
	for range 400 {
		grants := make([]policy.Grant, 1+r.IntN(8))
		for i := range grants {
			grants[i] = randomGrant(r)
		}
		p, problems := policy.Compile(grants)
		slices.Reverse(grants)
		reversed, _ := policy.Compile(grants)
		slices.Reverse(grants)
		if problems != nil {
			t.Fatal(problems)
		}
		for range 50 {
			req := randomRequest(r)
			got := p.Decide(req)
			seen[got.Effect]++
			must := func(holds bool, property string) {
				if !holds {
					t.Fatalf("%s:\ngrants %+v\nrequest %+v\ndecision %+v", property, grants, req, got)
				}
			}

			unindexed, steps := p.Explain(req)
			must(reflect.DeepEqual(got, unindexed), "the index changes no decision")
			must(!slices.ContainsFunc(steps, func(s policy.Step) bool { return s.Grant == "" }), "every grant is explained")
			other := reversed.Decide(req)
			other.Grant, other.Reason = got.Grant, got.Reason
			must(reflect.DeepEqual(got, other), "order decides only which grant is cited")
			if got.Effect == policy.Deny || got.Effect == policy.Quarantine {
				must(got.Scopes == nil, "a refusal gives no scopes")
				continue
			}

			listed, visible := p.Visible(req)
			must(visible && within(got.Scopes, listed), "what can be had is listed")
			must(within(got.Scopes, req.Offered) && (len(got.Scopes) > 0) == (len(req.Offered) > 0), "scopes come from those offered")
			must(req.Scopes == nil || within(got.Scopes, req.Scopes) && within(req.Scopes, got.Scopes), "asked scopes are given exactly")
			req.Scopes = got.Scopes
			must(reflect.DeepEqual(got, p.Decide(req)), "deciding again gives the same answer")
		}
	}
	for _, effect := range []policy.Effect{policy.Allow, policy.RequireApproval, policy.Deny, policy.Quarantine} {
		if seen[effect] < 100 {
			t.Errorf("only %d decisions were %s", seen[effect], effect)
		}
	}
}

func within(part, whole []string) bool {
	return !slices.ContainsFunc(part, func(s string) bool { return !slices.Contains(whole, s) })
}

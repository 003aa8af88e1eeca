package demo

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"sync"
	"time"

	"github.com/leasegate/leasegate/crp"
	"github.com/leasegate/leasegate/internal/wait"
)

// Keep prints lines to paste, and has sample agents call until ctx ends.
func (d *Demo) Keep(ctx context.Context) error {
	yours := reading("agent-yours")
	yours.TTL = new(int64(time.Hour.Seconds()))
	handle, err := d.client.Use(ctx, yours)
	if err != nil {
		return err
	}
	admin := d.gateway.Broker().Config().Admin.PublicURL
	fmt.Fprintf(d.out, `
Console, with live sample traffic: %[1]s
Sign in with the operator token:   %[2]s

To paste into another shell:

  export LEASEGATE_URL=%[3]s LEASEGATE_TOKEN=%[4]s
  export LEASEGATE_ADMIN_URL=%[1]s LEASEGATE_ADMIN_TOKEN=%[2]s
  curl %[5]s/contacts
  curl $LEASEGATE_URL/mcp -H "Authorization: Bearer $LEASEGATE_TOKEN" --json '{"jsonrpc":"2.0","id":1,"method":"crp/use","params":{"service":"crm","identityScope":"agent-7","scopes":["contacts:read"]}}'
  leasegate lease list
  leasegate audit tail --follow --config %[6]s

Press Ctrl-C to stop.
`, admin, d.operatorToken, d.gateway.URL(), d.token, handle.ProxyBaseURL, d.configPath())

	var agents sync.WaitGroup
	for _, name := range []string{"agent-billing", "agent-research", "agent-support", "agent-triage"} {
		agents.Go(func() {
			_, _ = d.client.PutAgent(ctx, name, crp.Registration{Attributes: map[string]string{"team": name[len("agent-"):]}})
			for wait.For(ctx, time.Second) {
				d.work(ctx, name)
			}
		})
	}
	agents.Wait()
	return nil
}

// work is one task of a sample agent. Failures are part of the picture: the
// operator may have revoked or quarantined it.
func (d *Demo) work(ctx context.Context, agent string) {
	params := reading(agent)
	params.Context = json.RawMessage(`{"purpose":"sample traffic"}`)
	parent, err := d.client.Use(ctx, params)
	if err != nil {
		return
	}
	handles := []crp.Handle{parent}
	take := func(params crp.UseParams) string {
		handle, err := d.client.Use(ctx, params)
		if err == nil {
			handles = append(handles, handle)
		}
		return handle.Lease.ID
	}
	from := func(id string) *crp.Delegation { return &crp.Delegation{ParentLeaseID: id} }
	if helper := take(crp.UseParams{Delegation: from(parent.Lease.ID), IdentityScope: agent + "-helper"}); helper != "" {
		take(crp.UseParams{Delegation: from(helper), Limits: &crp.Limits{Uses: new(int64(200))}})
	}
	take(crp.UseParams{Delegation: from(parent.Lease.ID), Limits: &crp.Limits{RatePerMinute: new(int64(600))}})
	take(crp.UseParams{Service: "models", IdentityScope: agent})
	if agent == "agent-billing" {
		params.Scopes, params.Context = []string{"contacts:write"}, json.RawMessage(`{"purpose":"merge duplicate contacts"}`)
		take(params)
	}
	for n := 200 + rand.N(200); n > 0 && wait.For(ctx, rand.N(400*time.Millisecond)); n-- {
		method := http.MethodGet
		if rand.N(20) == 0 {
			method = http.MethodPut
		}
		_, _, _ = call(ctx, method, handles[rand.N(len(handles))].ProxyBaseURL+"/contacts")
	}
	for _, handle := range handles {
		_ = d.client.Release(ctx, handle.Lease.ID)
	}
}

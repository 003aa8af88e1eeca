package admin_test

import (
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/leasegate/leasegate/broker"
	"github.com/leasegate/leasegate/crp"
	"github.com/leasegate/leasegate/internal/admin"
	"github.com/leasegate/leasegate/internal/gatewaytest"
	"github.com/leasegate/leasegate/lease"
)

const settings = `
admin:
  listen: 127.0.0.1:0
  operators:
    - {name: root, token: "file:root"}
    - {name: viewer, token: "file:viewer", roles: [viewer]}
    - {name: approver, token: "file:approver", roles: [approver]}
    - {name: revoker, token: "file:revoker", roles: [revoker]}
consumers: [{name: test, token: "file:token", manages: {agents: ["*"]}}]
grants:
  - {consumer: test, services: ["*"], identities: ["*"]}
  - {name: writes, services: [crm], scopes: [write], effect: require_approval}
`

func tokenOf(operator string) string { return "the-long-token-of-the-" + operator }

type replica struct {
	*gatewaytest.Gateway
	world *gatewaytest.World
	t     testing.TB
}

func start(t testing.TB, options ...gatewaytest.Option) replica {
	for _, name := range []string{"root", "viewer", "approver", "revoker"} {
		options = append(options, gatewaytest.WithFile(name, tokenOf(name)))
	}
	world := gatewaytest.NewWorld(t)
	return replica{gatewaytest.Start(t, world.Services()+settings, world.Options(options...)...), world, t}
}

// call takes a request as "METHOD /path BODY".
func (r replica) call(bearer, request string) (status int, body string) {
	r.t.Helper()
	parts := append(strings.SplitN(request, " ", 3), "")
	asked := must(http.NewRequest(parts[0], "http://"+r.Addr("admin")+admin.Prefix+parts[1], strings.NewReader(parts[2])))
	if bearer != "" {
		asked.Header.Set("Authorization", "Bearer "+bearer)
	}
	reply := must(http.DefaultClient.Do(asked))
	defer reply.Body.Close()
	return reply.StatusCode, string(must(io.ReadAll(reply.Body)))
}

// answer holds the members of all replies that the tests look at.
type answer struct {
	Leases         []broker.LeaseInfo
	Trees          []answer
	Records        []struct{ Event, Operator, Decision, Identity string }
	AffectedLeases []string
	Count          int
	Cursor         string
}

func (r replica) ask(request string) (a answer) {
	r.t.Helper()
	status, body := r.call(tokenOf("root"), request)
	if err := json.Unmarshal([]byte(body), &a); status != http.StatusOK || err != nil {
		r.t.Fatalf("%s: %d %v %s", request, status, err, body)
	}
	return a
}

func (r replica) lease(identity string) crp.Handle {
	return r.Use(r.t, crp.UseParams{Service: "crm", IdentityScope: identity, Scopes: []string{"read"}})
}

func (r replica) delegate(parent crp.Handle, identity string) crp.Handle {
	return r.Use(r.t, crp.UseParams{IdentityScope: identity, Delegation: &crp.Delegation{ParentLeaseID: parent.Lease.ID}})
}

func writing(identity, context string) crp.UseParams {
	return crp.UseParams{Service: "crm", IdentityScope: identity, Scopes: []string{"write"}, Context: json.RawMessage(context)}
}

// pending returns the ID of the approval that a request waits for.
func (r replica) pending(params crp.UseParams) string {
	r.t.Helper()
	_, err := r.Client().Use(r.t.Context(), params)
	waiting, ok := errors.AsType[*crp.Error](err)
	if !ok || waiting.Code != crp.RequireApproval {
		r.t.Fatalf("got %v, want a request for approval", err)
	}
	return waiting.Data.ApprovalID
}

func fingerprint(h crp.Handle) string { return lease.ID(h.Lease.ID).String() }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

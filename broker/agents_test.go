package broker_test

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/leasegate/leasegate/crp"
	"github.com/leasegate/leasegate/internal/audit"
	"github.com/leasegate/leasegate/internal/authn/authntest"
	"github.com/leasegate/leasegate/internal/testenv"
)

// platform is a fleet where the consumer "test" manages the agents of "pods".
type platform struct {
	*fleet
	issuer *authntest.Issuer
}

func onPlatform(t *testing.T, test func(*testing.T, platform)) {
	issuer := authntest.NewIssuer(t)
	onBothStores(t, strings.ReplaceAll(`
  - name: graph
    upstream: WORLD/api
    credential: {type: client_credentials, token_url: WORLD/token, auth_style: body, client_id: "${agent.client_id}", client_secret: "file:client.secret"}
consumers:
  - {name: test, token: "file:token", manages: {agents: ["agent-*"], consumers: [pods]}}
  - {name: pods, jwt: {issuer: ISSUER, audience: leasegate, subjects: ["pod:*"]}}
  - {name: strays, jwt: {issuer: ISSUER, audience: leasegate, subjects: ["agent-*"]}}
grants:
  - {consumer: pods, services: ["*"], identities: [self, agent-helper]}
  - {consumer: strays, services: ["*"], identities: [self]}`, "ISSUER", issuer.URL),
		func(t *testing.T, f *fleet) { test(t, platform{f, issuer}) })
}

var graph = crp.UseParams{Service: "graph", IdentityScope: crp.Self}

func (p platform) as(subject string) *crp.Client { return p.b.ClientWith(p.issuer.Token(subject)) }

func (p platform) use(t *testing.T, subject string, params crp.UseParams) crp.Handle {
	t.Helper()
	h, err := p.as(subject).Use(t.Context(), params)
	ok(t, err)
	return h
}

func (p platform) put(t *testing.T, id, subject, client string) error {
	return errOf(p.a.Client().PutAgent(t.Context(), id, crp.Registration{Consumer: "pods", Subject: subject, Attributes: map[string]string{"client_id": client}}))
}

func hasStatus(t *testing.T, status int, inMessage string, err error) {
	t.Helper()
	if refusal, _ := errors.AsType[*crp.Error](err); refusal == nil || refusal.Status != status || !strings.Contains(refusal.Message, inMessage) {
		t.Errorf("got %v, want %d with %q", err, status, inMessage)
	}
}

func TestAnAgentActsAsItselfAndFollowsChanges(t *testing.T) {
	onPlatform(t, func(t *testing.T, p platform) {
		ctx := t.Context()
		refused(t, crp.PolicyDenied, errOf(p.as("pod:1").Use(ctx, crp.UseParams{Service: "models"})))
		ok(t, p.put(t, "agent-1", "pod:1", "first"))
		ok(t, p.put(t, "agent-2", "pod:2", "other"))
		h := p.use(t, "pod:1", graph)
		p.expect(t, h, 200, "first")

		refused(t, crp.PolicyDenied, errOf(p.as("pod:2").Use(ctx, crp.UseParams{Service: "graph", IdentityScope: "agent-1"})))
		refused(t, crp.LeaseNotFound, p.as("pod:2").Release(ctx, h.Lease.ID))
		// A subject that merely has an agent's name does not get its attributes.
		if refusal := refused(t, crp.CredentialUnavailable, errOf(p.as("agent-1").Use(ctx, graph))); !strings.Contains(refusal.Message, "client_id") {
			t.Errorf("%v does not name the attribute", refusal)
		}

		ok(t, p.put(t, "agent-1", "pod:1", "second"))
		p.expect(t, h, 200, "second")

		ok(t, p.put(t, "agent-1", "pod:3", "second"))
		p.expect(t, h, 403, "lease_revoked")
		refused(t, crp.PolicyDenied, errOf(p.as("pod:1").Use(ctx, graph)))
		ok(t, p.put(t, "agent-9", "pod:1", "ninth"))
		p.expect(t, p.use(t, "pod:1", graph), 200, "ninth")
	})
}

func TestAnExpiredBindingEndsItsLeases(t *testing.T) {
	onPlatform(t, func(t *testing.T, p platform) {
		ok(t, errOf(p.a.Client().PutAgent(t.Context(), "agent-1", crp.Registration{Subject: "pod:1", ExpiresAt: time.Now().Add(5 * time.Minute)})))
		h := p.use(t, "pod:1", crp.UseParams{Service: "models"})
		p.expect(t, h, 200, "shared")
		p.Clock.Advance(6 * time.Minute)
		p.expect(t, h, 403, "lease_revoked")
		ok(t, p.put(t, "agent-1", "pod:1", "again"))
		p.expect(t, h, 403, "lease_revoked")
	})
}

func TestRetirementEndsEverything(t *testing.T) {
	onPlatform(t, func(t *testing.T, p platform) {
		ctx := t.Context()
		ok(t, errors.Join(p.put(t, "agent-1", "pod:1", "one"), p.put(t, "agent-2", "pod:2", "two"), p.put(t, "agent-helper", "pod:h", "helper")))
		own, unnamed, bystander := p.use(t, "pod:1", graph), p.use(t, "pod:1", crp.UseParams{Service: "models"}), p.use(t, "pod:2", graph)
		helping := childOf(own)
		helping.IdentityScope = "agent-helper"
		delegated, stream := p.use(t, "pod:1", helping), openStream(t, on(p.b, unnamed))
		p.expect(t, delegated, 200, "helper")

		racing := make([]crp.Handle, 8)
		var racers sync.WaitGroup
		for i := range racing {
			racers.Go(func() { racing[i], _ = p.as("pod:1").Use(ctx, graph) })
		}
		retired, err := p.a.Client().RetireAgent(ctx, "agent-1")
		if racers.Wait(); err != nil || len(retired.AffectedLeases) < 3 {
			t.Fatalf("%+v, %v", retired, err)
		}
		for _, h := range append(racing, own, unnamed, delegated) {
			if h.Lease.ID != "" {
				p.expect(t, h, 403, "")
			}
		}
		testenv.Eventually(t, "the stream ends", isClosed(stream))
		p.expect(t, bystander, 200, "two")
		refused(t, crp.PolicyDenied, errOf(p.as("pod:1").Use(ctx, graph)))
		refused(t, crp.PolicyDenied, errOf(p.as("agent-1").Use(ctx, crp.UseParams{Service: "models"})))
		ok(t, errOf(p.b.Client().RetireAgent(ctx, "agent-1")))
		hasStatus(t, 404, "", errOf(p.b.Client().Agent(ctx, "agent-1")))

		asked := p.Asks("one")
		ok(t, p.put(t, "agent-1", "pod:1", "one"))
		if p.expect(t, p.use(t, "pod:1", graph), 200, "one"); p.Asks("one") == asked {
			t.Error("the retired agent's token was kept")
		}
		p.expect(t, own, 403, "")
	})
}

func TestARetiredWorkloadsRefusalsNameItsAgent(t *testing.T) {
	onPlatform(t, func(t *testing.T, p platform) {
		ctx, pod := t.Context(), p.as("pod:1")
		ok(t, p.put(t, "agent-1", "pod:1", "one"))
		ok(t, errOf(p.a.Client().RetireAgent(ctx, "agent-1")))
		refused(t, crp.PolicyDenied, errOf(pod.Use(ctx, graph)))
		refused(t, crp.ServiceNotFound, errOf(pod.Use(ctx, crp.UseParams{Service: "none"})))
		refused(t, crp.LeaseNotFound, pod.Release(ctx, "lease-unknown"))

		// The subject is free at once, and nobody's once it has been unbound.
		ok(t, errors.Join(p.put(t, "agent-2", "pod:1", "two"), p.put(t, "agent-2", "pod:2", "two")))
		refused(t, crp.PolicyDenied, errOf(pod.Use(ctx, graph)))
		var named []string
		for _, r := range events(t, p.b, audit.Refusal) {
			named = append(named, cmp.Or(r.Identity, r.Self))
		}
		if want := []string{"agent-1", "agent-1", "agent-1", ""}; !slices.Equal(named, want) {
			t.Errorf("the refusals name %q, want %q", named, want)
		}
	})
}

func TestTheRegistryRefusesAndChangesNothing(t *testing.T) {
	onPlatform(t, func(t *testing.T, p platform) {
		ctx, controller := t.Context(), p.b.Client()
		ok(t, p.put(t, "agent-1", "pod:1", "one"))
		hasStatus(t, 409, "another agent", p.put(t, "agent-2", "pod:1", "two"))
		hasStatus(t, 403, "name", p.put(t, "admin", "pod:2", "two"))
		hasStatus(t, 403, "name", errOf(controller.RetireAgent(ctx, "admin")))
		hasStatus(t, 403, "consumer", errOf(controller.PutAgent(ctx, "agent-1", crp.Registration{Consumer: "strays", Subject: "x"})))
		hasStatus(t, 403, "manages no", errOf(p.as("pod:1").Agents(ctx)))
		hasStatus(t, 400, "attributes.client_id", p.put(t, "agent-1", "pod:1", strings.Repeat("x", 3000)))
		hasStatus(t, 400, "expiresAt", errOf(controller.PutAgent(ctx, "agent-1", crp.Registration{ExpiresAt: time.Now().Add(-time.Hour)})))

		var bound atomic.Int32
		var racers sync.WaitGroup
		for i := range 8 {
			racers.Go(func() {
				if p.put(t, fmt.Sprint("agent-racer-", i), "pod:prize", "racer") == nil {
					bound.Add(1)
				}
			})
		}
		racers.Wait()
		agents, err := controller.Agents(ctx)
		if err != nil || bound.Load() != 1 || len(agents) != 2 || agents[0].Attributes["client_id"] != "one" {
			t.Errorf("%d racers were bound; agents: %+v, %v", bound.Load(), agents, err)
		}
	})
}

func TestTheLargestRegistrationsCanBeListed(t *testing.T) {
	onPlatform(t, func(t *testing.T, p platform) {
		const count = 180
		largest := crp.Registration{Attributes: map[string]string{}}
		for n := range 8 {
			largest.Attributes[fmt.Sprint("a", n)] = strings.Repeat("<", 2046) // six bytes each in JSON
		}
		for n := range count {
			_, err := p.a.Client().PutAgent(t.Context(), fmt.Sprint("agent-", n), largest)
			ok(t, err)
		}
		agents, err := p.b.Client().Agents(t.Context())
		if ok(t, err); len(agents) != count {
			t.Errorf("listed %d agents, want %d", len(agents), count)
		}
	})
}

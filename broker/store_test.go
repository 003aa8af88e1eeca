package broker_test

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/leasegate/leasegate/broker"
	"github.com/leasegate/leasegate/crp"
	"github.com/leasegate/leasegate/internal/gatewaytest"
	"github.com/leasegate/leasegate/internal/seal"
	"github.com/leasegate/leasegate/internal/testenv"
	"github.com/leasegate/leasegate/lease"
	"github.com/leasegate/leasegate/secret"
)

// join starts another replica, whose caches are empty.
func (f *fleet) join(t *testing.T, more string, options ...gatewaytest.Option) *gatewaytest.Gateway {
	return gatewaytest.Prepare(t, f.yaml(more), f.Options(append(options, gatewaytest.WithRedis(f.redis.URL()))...)...).Start(t)
}

func (f *fleet) keys(t *testing.T, pattern string) []string {
	t.Helper()
	keys, err := f.redis.Client().Keys(t.Context(), pattern).Result()
	if ok(t, err); len(keys) == 0 {
		t.Fatalf("Redis has no key like %s", pattern)
	}
	return keys
}

func TestMovedAndMissingStateDenies(t *testing.T) {
	t.Parallel()
	f := start(t, true, "")
	victim, thief, orphan := f.a.Use(t, crm("ann")), f.a.Use(t, crm("mallory")), f.a.Use(t, crm("orphan"))
	keyOf := func(h crp.Handle) string { return f.keys(t, "*"+lease.ID(h.Lease.ID).Key().String())[0] }
	ok(t, f.redis.Do("COPY", keyOf(victim), keyOf(thief), "REPLACE").Err())
	ok(t, f.redis.Do("DEL", f.keys(t, "*standing:agent:orphan")[0]).Err())

	f.a = f.join(t, "")
	f.a.AwaitReady(t)
	f.b = f.a
	f.expect(t, victim, 200, "ann")
	f.expect(t, thief, 403, "lease_unknown")
	f.expect(t, orphan, 403, "lease_revoked")
	f.expect(t, f.a.Use(t, crm("orphan")), 200, "orphan")
	f.expect(t, orphan, 403, "lease_revoked")
}

func TestAQuarantineOutlivesTheLossOfTheStore(t *testing.T) {
	t.Parallel()
	f := start(t, true, "")
	ctx, before := t.Context(), f.a.Use(t, crm("ann"))
	for _, agent := range []string{"kept", "released"} {
		ok(t, errOf(f.a.Broker().Quarantine(ctx, "ops", agent, "")))
	}
	ok(t, f.a.Broker().ReleaseQuarantine(ctx, "ops", "released"))
	ok(t, f.redis.Do("FLUSHALL").Err())

	testenv.Eventually(t, "the quarantine is written back", func() bool {
		listed, _ := f.b.Broker().Quarantines(ctx)
		return slices.ContainsFunc(listed, func(q broker.Quarantine) bool { return q.Agent == "kept" })
	})
	newcomer := f.join(t, "")
	newcomer.AwaitReady(t)
	refused(t, crp.Quarantine, errOf(newcomer.Client().Use(ctx, crm("kept"))))
	newcomer.Use(t, crm("released"))
	f.expect(t, before, 403, "")
}

func TestAReplicaWithTheWrongKeyIsNotReady(t *testing.T) {
	t.Parallel()
	f := start(t, true, "")
	h := f.a.Use(t, crm("ann"))
	stranger := f.join(t, "", gatewaytest.WithFile("master.key", seal.GenerateKey().Reveal()))
	testenv.Eventually(t, "it notices", func() bool { return errors.Is(stranger.Ready(t.Context()), broker.ErrWrongKey) })
	if status, body := gatewaytest.Get(t, stranger.URL()+"/readyz"); status != 503 || !strings.Contains(body, "master key") || !strings.Contains(stranger.Log(), "master key") {
		t.Errorf("/readyz: %d %s", status, body)
	}
	refused(t, crp.ProviderError, errOf(stranger.Client().Use(t.Context(), crm("ann"))))
	f.expect(t, h, 200, "ann 1")
}

func (f *fleet) damageKeyID(t *testing.T, pattern string) {
	t.Helper()
	ok(t, f.redis.Do("SETRANGE", f.keys(t, pattern)[0], 1, "what").Err())
}

func TestARecordWithADamagedKeyIDIsReplaced(t *testing.T) {
	t.Parallel()
	f := start(t, true, "")
	ann, bob := f.a.Use(t, crm("ann")), f.a.Use(t, crp.UseParams{Service: "models", IdentityScope: "bob"})
	for _, pattern := range []string{"*record:token:*", "*standing:agent:bob", "*fleet:key"} {
		f.damageKeyID(t, pattern)
	}
	f.a = f.join(t, "")
	f.a.AwaitReady(t)
	f.b = f.a
	f.expect(t, ann, 200, "ann 2")
	f.expect(t, bob, 403, "lease_revoked")
	f.expect(t, f.a.Use(t, crm("bob")), 200, "bob")
}

func TestADamagedBarStillDenies(t *testing.T) {
	t.Parallel()
	const controller = `consumers: [{name: test, token: "file:token", manages: {agents: ["*"]}}]`
	f := start(t, true, controller)
	ctx, quarantined := t.Context(), []string{"left", "revoked", "registered"}
	for _, agent := range quarantined {
		ok(t, errOf(f.a.Broker().Quarantine(ctx, "ops", agent, "")))
	}
	ok(t, errOf(f.a.Client().RetireAgent(ctx, "retired")))
	f.a.Stop(t)
	f.b.Stop(t)
	for _, key := range f.keys(t, "*standing:agent:*") {
		ok(t, f.redis.Do("APPEND", key, "damage").Err())
	}
	g := f.join(t, controller)
	g.AwaitReady(t)

	ok(t, errOf(g.Broker().RevokeAs(ctx, "ops", broker.Revocation{Agent: "revoked"})))
	ok(t, errOf(g.Client().PutAgent(ctx, "registered", crp.Registration{})))
	if listed, err := g.Broker().Quarantines(ctx); err != nil || len(listed) != 4 || !strings.Contains(listed[0].Reason, "damaged") {
		t.Errorf("listed %+v, %v", listed, err)
	}
	for _, agent := range quarantined {
		refused(t, crp.Quarantine, errOf(g.Client().Use(ctx, crm(agent))))
		ok(t, g.Broker().ReleaseQuarantine(ctx, "ops", agent))
		g.Use(t, crm(agent))
	}
	refused(t, crp.Quarantine, errOf(g.Client().Use(ctx, crm("retired"))))
	// Rolls go by Redis's own clock, so the retirement's end is moved instead.
	ok(t, f.redis.Do("ZINCRBY", f.keys(t, "*roll:barred")[0], -(25*time.Hour).Milliseconds(), "retired").Err())
	g.Use(t, crm("retired"))
}

func (f *fleet) joinWithNewKey(t *testing.T) *gatewaytest.Gateway {
	return f.join(t, `other_keys: ["file:old.key"]`,
		gatewaytest.WithFile("master.key", seal.GenerateKey().Reveal()), gatewaytest.WithFile("old.key", gatewaytest.MasterKey))
}

func TestARecordUnderAnotherReplicasKeyIsLeftAlone(t *testing.T) {
	t.Parallel()
	f := start(t, true, "")
	early := f.joinWithNewKey(t)
	early.AwaitReady(t)
	ok(t, errOf(early.Broker().Quarantine(t.Context(), "ops", "barred", "")))
	early.Stop(t)
	stillBarred := func(t *testing.T, g *gatewaytest.Gateway) {
		refused(t, crp.ProviderError, errOf(g.Client().Use(t.Context(), crm("barred"))))
	}
	stillBarred(t, f.a)
	f.a.Stop(t)
	f.b.Stop(t)

	t.Run("without the rolls", func(t *testing.T) {
		for _, roll := range f.keys(t, "*:roll:*") {
			ok(t, f.redis.Do("DEL", roll).Err())
		}
		g := f.join(t, "")
		g.AwaitReady(t)
		stillBarred(t, g)
	})
	t.Run("after a rotation to a third key", func(t *testing.T) {
		g := f.joinWithNewKey(t)
		testenv.Eventually(t, "the store is sealed anew", func() bool { return strings.Contains(g.Log(), "sealed with the new master key;") })
		stillBarred(t, g)
	})
}

func TestALaterLayoutIsLeftAlone(t *testing.T) {
	t.Parallel()
	f := start(t, true, "")
	keyring, err := seal.NewKeyring(secret.New(gatewaytest.MasterKey))
	ok(t, err)
	later := seal.Record(keyring, "fleet:key", &map[int]int{3: 2})
	ok(t, f.redis.Do("SET", f.keys(t, "*fleet:key")[0], later).Err())
	newcomer := f.join(t, "")
	testenv.Eventually(t, "it notices", func() bool { return errors.Is(newcomer.Ready(t.Context()), broker.ErrLaterLayout) })
	refused(t, crp.ProviderError, errOf(newcomer.Client().Use(t.Context(), crm("ann"))))
}

func TestRotatingTheMasterKeyLosesNothing(t *testing.T) {
	t.Parallel()
	const controller = `consumers: [{name: test, token: "file:token", manages: {agents: ["*"]}}]` + "\n"
	f := start(t, true, controller)
	ctx, h := t.Context(), f.a.Use(t, withLimits(crm("ann"), crp.Limits{Uses: new(int64(4))}))
	f.expect(t, h, 200, "ann 1")
	ok(t, errOf(f.a.Client().PutAgent(ctx, "kept", crp.Registration{})))
	ok(t, errOf(f.a.Broker().Quarantine(ctx, "ops", "barred", "")))
	f.a.Stop(t)
	f.b.Stop(t)

	next := gatewaytest.WithFile("master.key", seal.GenerateKey().Reveal())
	both := f.join(t, controller+`other_keys: ["file:old.key"]`, next, gatewaytest.WithFile("old.key", gatewaytest.MasterKey))
	testenv.Eventually(t, "the store is sealed anew", func() bool { return strings.Contains(both.Log(), "sealed with the new master key;") })
	both.Stop(t)

	f.a = f.join(t, controller, next)
	f.a.AwaitReady(t)
	f.b = f.a
	f.expect(t, h, 200, "ann 1")
	f.expect(t, h, 403, "lease_used_up")
	ok(t, errOf(f.a.Client().Agent(ctx, "kept")))
	refused(t, crp.Quarantine, errOf(f.a.Client().Use(ctx, crm("barred"))))
}

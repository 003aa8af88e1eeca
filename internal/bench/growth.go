package main

import (
	"cmp"
	"fmt"
	"io"
	"sync/atomic"
	"time"

	"github.com/leasegate/leasegate/crp"
)

func redisSays(redis process, args ...string) string {
	return run("redis-cli", append([]string{"-p", portOf(redis.addr)}, args...)...)
}

// costs times some operations, one call at a time, on a small and a large fleet in turn.
func costs(small, large *gateway, names []string, operate func(g *gateway, n int) []time.Duration) {
	seen := map[*gateway][][]time.Duration{small: make([][]time.Duration, len(names)), large: make([][]time.Duration, len(names))}
	for n := range 1000 {
		for g, samples := range seen {
			for i, took := range operate(g, n) {
				samples[i] = append(samples[i], took)
			}
		}
	}
	for i, name := range names {
		before, after := median(seen[small][i]), median(seen[large][i])
		fmt.Printf("%s: %v, then %v: %s\n", name, before, after, ratio(after, before))
	}
}

func scaleSuite(l *lab) {
	const few = 10_000
	upstream, redis, roomy := l.nginx(false), l.redis(), fmt.Sprintf("caps: {leases_per_caller: %d}", 2**leases)
	small, large := l.gateway(setup{upstream: upstream, redis: l.redis()}), l.gateway(setup{upstream: upstream, redis: redis, more: roomy})
	small.fill(0, few)
	large.fill(0, *leases)
	fmt.Printf("%d leases over %d identities: %.0f bytes of Redis each, tokens included; the replica peaked at %.0f MiB\n",
		*leases, *leases/10, number(redisSays(redis, "info", "memory"), `used_memory:(\d+)`)/float64(*leases), large.mebibytes("VmHWM"))
	// Growing so fast has Redis rewrite its log, which is no part of holding the leases.
	for number(redisSays(redis, "info", "persistence"), `aof_rewrite_in_progress:(\d)`) > 0 {
		fmt.Println("waiting for Redis to rewrite its log")
		time.Sleep(5 * time.Second)
	}
	fmt.Printf("from %d leases to %d:\n", few, *leases)
	costs(small, large, []string{"crp/use", "another for that identity", "a lease's first request", "its next request", "crp/revoke"}, func(g *gateway, n int) []time.Duration {
		var h crp.Handle
		use := func() { h = g.use(asAgent(n % 100)) }
		request := func() { check(get(g.client.HTTP, h.ProxyBaseURL+route)) }
		return []time.Duration{
			timed(use), timed(use), timed(request), timed(request),
			timed(func() { must(g.client.Revoke(ctx, crp.RevokeParams{LeaseID: h.Lease.ID})) }),
		}
	})
}

func (g *gateway) register(id string) error {
	_, err := g.client.PutAgent(ctx, id, crp.Registration{Attributes: map[string]string{"client_id": id, "team": "research"}})
	return err
}

func agentSuite(l *lab) {
	const few = 1000
	upstream := l.nginx(false)
	small, large := l.gateway(setup{upstream: upstream, redis: l.redis()}), l.gateway(setup{upstream: upstream, redis: l.redis()})
	for g, count := range map[*gateway]int{small: few, large: *agents} {
		each(0, count, connections, func(n int) error { return g.register(asAgent(n).IdentityScope) })
	}
	fmt.Printf("from %d agents to %d:\n", few, *agents)
	costs(small, large, []string{"registering", "crp/use", "retiring"}, func(g *gateway, n int) []time.Duration {
		params := asAgent(*agents + n)
		return []time.Duration{
			timed(func() { check(g.register(params.IdentityScope)) }),
			timed(func() { g.use(params) }),
			timed(func() { must(g.client.RetireAgent(ctx, params.IdentityScope)) }),
		}
	})
	fmt.Printf("listing them all: %v\n", timed(func() { must(large.client.Agents(ctx)) }))
}

func revokeSuite(l *lab) {
	s := setup{upstream: l.nginx(false), redis: l.redis()}
	g, _, _ := l.gateway(s), l.gateway(s), l.gateway(s)
	revoke := func(h crp.Handle) { must(g.client.Revoke(ctx, crp.RevokeParams{LeaseID: h.Lease.ID})) }
	var singles, trees []time.Duration
	for range 3 * *rounds {
		handles := g.fill(0, 51)
		each(1, 1000, connections, func(int) error {
			_, err := g.client.Use(ctx, crp.UseParams{Delegation: &crp.Delegation{ParentLeaseID: handles[0].Lease.ID}})
			return err
		})
		singles = append(singles, timed(func() {
			for _, h := range handles[1:] {
				revoke(h)
			}
		}))
		trees = append(trees, timed(func() { revoke(handles[0]) }))
	}
	fmt.Printf("on three replicas, a tree of 1,000 leases: %v, %s the %v of 50 single revocations\n", median(trees), ratio(median(trees), median(singles)), median(singles))
}

func mintSuite(l *lab) {
	const identities, defaultCap, delay = 1000, 32, 50 * time.Millisecond
	g := l.gateway(setup{upstream: "http://127.0.0.1:1", provider: l.provider(time.Hour, delay), redis: l.redis()})
	var runs []time.Duration
	for round := range *rounds {
		runs = append(runs, timed(func() {
			each(round*identities, (round+1)*identities, 2*connections, func(n int) error {
				_, err := g.client.Use(ctx, asAgent(n))
				return err
			})
		}))
	}
	floor := (identities + defaultCap - 1) / defaultCap * delay
	fmt.Printf("%d cold identities: %v, %s the %v that the cap allows\n", identities, median(runs), ratio(median(runs), floor), floor)
}

// soakSuite churns leases and identities under short tokens, at a steady pace.
func soakSuite(l *lab) {
	redis, admin := l.redis(), freeAddr()
	g := l.gateway(setup{upstream: l.nginx(false), provider: l.provider(20*time.Second, 0), redis: redis,
		more: fmt.Sprintf("admin: {listen: '%s', operators: [{name: ops, token: 'file:%s'}]}", admin, l.write("operator", "the-benchmark-operator-token"))})
	began := time.Now()
	var tasks, failures atomic.Int64
	go func() {
		for range time.Tick(time.Second / 25) {
			go func() {
				if g.churn(int(tasks.Add(1))) != nil {
					failures.Add(1)
				}
			}()
		}
	}()
	for time.Since(began) < *soakFor {
		time.Sleep(*soakFor / 10)
		reply := must(g.client.HTTP.Get("http://" + admin + "/metrics"))
		metrics := string(must(io.ReadAll(reply.Body)))
		reply.Body.Close()
		fmt.Printf("%v: %d tasks, %d failed; %.0f MiB, %.0f goroutines, %.0f descriptors, %.0f Redis keys\n", time.Since(began).Round(time.Second), tasks.Load(), failures.Load(),
			g.mebibytes("VmRSS"), number(metrics, `\ngo_goroutines (\d+)`), number(metrics, `\nprocess_open_fds (\d+)`), number(redisSays(redis, "dbsize"), `(\d+)`))
	}
}

// churn is one task: a lease, a child and some calls. Half of them leave their leases to expire.
func (g *gateway) churn(n int) error {
	params := asAgent(n / 20)
	params.TTL, params.Limits = new(int64(20)), &crp.Limits{RatePerMinute: new(int64(100)), Concurrency: new(int64(4))}
	parent, err := g.client.Use(ctx, params)
	if err != nil {
		return err
	}
	child, err := g.client.Use(ctx, crp.UseParams{Delegation: &crp.Delegation{ParentLeaseID: parent.Lease.ID}})
	for range 4 {
		err = cmp.Or(err, get(g.client.HTTP, child.ProxyBaseURL+route))
	}
	if n%2 == 0 {
		err = cmp.Or(err, g.client.Release(ctx, parent.Lease.ID))
	}
	return err
}

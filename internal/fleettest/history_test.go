package fleettest

import (
	"errors"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/anishathalye/porcupine"

	"github.com/leasegate/leasegate/crp"
	"github.com/leasegate/leasegate/internal/redistest"
)

// victim is the replica that suffers.
const victim = 2

func TestHistoriesAreLinearizable(t *testing.T) {
	t.Parallel()
	type fault func(*fleet, *redistest.Relay) (heal func())
	for name, strike := range map[string]fault{
		"healthy": func(*fleet, *redistest.Relay) func() { return func() {} },
		"paused": func(f *fleet, _ *redistest.Relay) func() {
			f.processes[victim].Signal(syscall.SIGSTOP)
			return func() { f.processes[victim].Signal(syscall.SIGCONT) }
		},
		"killed": func(f *fleet, _ *redistest.Relay) func() {
			f.processes[victim].Kill()
			return func() { f.replace(victim) }
		},
		"cut off": func(_ *fleet, relay *redistest.Relay) func() {
			relay.Cut()
			return relay.Heal
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server, f := redistest.Start(t), newFleet(t)
			relay := redistest.StartRelay(t, server.Addr)
			for _, url := range []string{server.URL(), server.URL(), relay.URL()} {
				f.join(redisAt(url))
			}
			f.revoke(f.use(crm("ann"))) // a fleet's first revocation waits out a window, which would hide a stale cache
			seen := map[string]int{}
			for seed := range uint64(times(2, 25)) {
				for _, history := range f.round(seed, func() func() { return strike(f, relay) }) {
					if verdict := check(history); verdict != porcupine.Ok {
						for _, e := range history {
							t.Log(e)
						}
						t.Fatalf("the history of seed %d is %s", seed, verdict)
					}
					for _, e := range history {
						seen[string(e.verb)+" "+string(e.outcome)]++
					}
				}
			}
			t.Log(seen)
			if seen["spend done"] == 0 || seen["spend revoked"] == 0 {
				t.Error("the histories prove nothing")
			}
		})
	}
}

// round works on a metered tree and an unmetered one from every replica: first to
// grow them and fill the caches, then through a fault, and then after it.
func (f *fleet) round(seed uint64, strike func() (heal func())) (histories [][]event) {
	trees := []*recorder{f.plant(60), f.plant(0)}
	var sound, suffering sync.WaitGroup
	work := func(steps int, mayRevoke bool) {
		for _, tree := range trees {
			for i := range 2 * len(f.replicas) {
				r, group := f.replicas[i/2], &sound
				if i/2 == victim {
					group = &suffering
				}
				random := rand.New(rand.NewPCG(seed, uint64(100*steps+i)))
				group.Go(func() {
					for range steps {
						tree.act(r, random, mayRevoke)
					}
				})
			}
		}
	}
	work(6, false)
	sound.Wait()
	suffering.Wait()

	work(12, true)
	heal, stricken := strike(), f.replicas[victim]
	sound.Wait()
	for _, tree := range trees {
		sound.Go(func() {
			tree.revoke(f.replicas[0], tree.granted()[0])
			for _, l := range tree.granted()[:min(4, len(tree.granted()))] {
				suffering.Go(func() { tree.spend(stricken, l) })
				tree.spend(f.replicas[1], l)
			}
		})
	}
	sound.Wait()
	heal()
	suffering.Wait()

	f.await("the victim is ready", func() bool { return f.replicas[victim].readiness().status == http.StatusOK })
	for _, tree := range trees {
		for _, l := range tree.granted() {
			for _, r := range f.replicas {
				tree.spend(r, l)
			}
		}
		histories = append(histories, tree.history())
	}
	return histories
}

type planted struct {
	*node
	crp.Handle
}

// recorder makes calls on one tree, and writes down when each began and ended.
type recorder struct {
	t            *testing.T
	ticks, nodes atomic.Int64

	mu     sync.Mutex
	leases []planted
	events []event
	// affected holds the lease IDs of a revocation, by its index. Some may have yet to reach their callers.
	affected map[int][]string
}

func (f *fleet) plant(uses int) *recorder {
	root := planted{&node{uses: uses}, f.use(withUses(crm("ann"), uses))}
	return &recorder{
		t: f.t, leases: []planted{root}, affected: map[int][]string{},
		events: []event{{verb: grant, node: root.node, outcome: done}},
	}
}

func (c *recorder) granted() []planted {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.leases)
}

func (c *recorder) act(r replica, random *rand.Rand, mayRevoke bool) {
	leases := c.granted()
	l := leases[random.IntN(len(leases))]
	switch roll := random.IntN(100); {
	case roll < 8 && mayRevoke && l.parent != nil:
		c.revoke(r, l)
	case roll < 25 && l.Lease.DelegationDepth < 2:
		c.delegate(r, l)
	default:
		c.spend(r, l)
	}
}

func (c *recorder) record(v verb, n *node, call func() (outcome, []string)) {
	e := event{verb: v, node: n, began: c.ticks.Add(1)}
	var affected []string
	e.outcome, affected = call()
	e.end = c.ticks.Add(1)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.affected[len(c.events)] = affected
	c.events = append(c.events, e)
}

func (c *recorder) delegate(r replica, parent planted) {
	child := planted{node: &node{id: int(c.nodes.Add(1)), parent: parent.node, uses: parent.uses / 4}}
	if child.id >= maxNodes {
		return
	}
	var err error
	c.record(grant, child.node, func() (outcome, []string) {
		child.Handle, err = r.crp().Use(c.t.Context(), withUses(childOf(parent.Handle), child.uses))
		return c.outcomeOf(err), nil
	})
	if err == nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.leases = append(c.leases, child)
	}
}

func (c *recorder) revoke(r replica, l planted) {
	c.record(revoke, l.node, func() (outcome, []string) {
		result, err := r.crp().Revoke(c.t.Context(), crp.RevokeParams{LeaseID: l.Lease.ID})
		return c.outcomeOf(err), result.AffectedLeases
	})
}

func (c *recorder) spend(r replica, l planted) {
	c.record(spend, l.node, func() (outcome, []string) {
		switch got := r.call(l.Handle); {
		case got.status == http.StatusOK:
			return done, nil
		case got.code == "lease_revoked", got.code == "lease_unknown":
			return revoked, nil
		case got.code == "lease_used_up":
			return usedUp, nil
		case got.status != 0 && !got.outage():
			c.t.Errorf("a request got %v", got)
		}
		return unknown, nil
	})
}

func (c *recorder) outcomeOf(err error) outcome {
	switch _, answered := errors.AsType[*crp.Error](err); {
	case err == nil:
		return done
	case errors.Is(err, crp.LeaseNotFound):
		return revoked
	case answered && !isOutage(err):
		c.t.Errorf("a call got %v", err)
	}
	return unknown
}

// history is for when all calls have ended.
func (c *recorder) history() []event {
	for i, ids := range c.affected {
		for _, l := range c.leases {
			if slices.Contains(ids, l.Lease.ID) {
				c.events[i].affected |= l.alone()
			}
		}
	}
	return c.events
}

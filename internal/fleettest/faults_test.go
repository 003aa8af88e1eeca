package fleettest

import (
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/leasegate/leasegate/crp"
	"github.com/leasegate/leasegate/internal/gatewaytest"
	"github.com/leasegate/leasegate/internal/redistest"
	"github.com/leasegate/leasegate/lease"
	"github.com/leasegate/leasegate/redisstore"
)

func TestSentinelFailover(t *testing.T) {
	t.Parallel()
	for name, failOver := range map[string]func(*redistest.Sentinel){
		"the primary is killed": (*redistest.Sentinel).Failover,
		"the primary lives on":  (*redistest.Sentinel).Depose,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			for range times(1, 5) {
				t.Run("", func(t *testing.T) { // a Sentinel takes long to be ready for another
					group := redistest.StartSentinel(t)
					f := start(t, fmt.Sprintf("redis: {sentinel: {master: %s, addrs: [%q]}}", group.Master, group.Addrs[0]))
					f.endure(keptOrVoid, func(*trial) { failOver(group) })
				})
			}
		})
	}
}

func TestAFailoverBehindOneAddress(t *testing.T) {
	t.Parallel()
	primary := redistest.Start(t)
	standby, front := redistest.StartReplica(t, primary.Addr), redistest.StartRelay(t, primary.Addr)
	f := start(t, redisAt(front.URL()))
	for range times(1, 6) {
		primary.AwaitReplicas(1)
		f.endure(kept, func(*trial) {
			primary.Do("FAILOVER") // it keeps its connections, and answers READONLY on them
			standby.AwaitInfo("role", "master")
			front.Point(standby.Addr)
		})
		primary, standby = standby, primary
	}
}

func TestClusterResharding(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t)
	f := start(t, fmt.Sprintf("redis: {cluster: {addrs: [%q]}}", cluster.Addrs[0]))
	nodes := append([]*redistest.Server{cluster.AddPrimary()}, cluster.Primaries...)
	for range times(1, 5) {
		f.endure(kept, func(tr *trial) {
			tags := []string{tagOf(tr.live), tagOf(tr.revoked), "fleet"}
			for range times(4, 40) {
				tags = append(tags, fmt.Sprintf("%02x", rand.N(256)))
			}
			for _, tag := range tags {
				mark, to := "leasegate:{"+tag+"}:mark", nodes[0]
				if cluster.Owner(mark) == to {
					to = nodes[1+rand.N(3)]
				}
				migration := cluster.Migrate(mark, to)
				migration.Move(mark)
				time.Sleep(50 * time.Millisecond) // with the slot split between two nodes
				migration.Finish()
			}
		})
	}
}

func tagOf(h crp.Handle) string { return fmt.Sprintf("%02x", lease.ID(h.Lease.ID).Key().Shard()) }

func TestRedisGoesBackInTime(t *testing.T) {
	t.Parallel()
	// Each takes its copy before the revocations and the quarantine.
	for name, prepare := range map[string]func(*redistest.Server) (goBack func()){
		"an old snapshot": func(s *redistest.Server) func() {
			s.Do("SAVE")
			return s.Restart
		},
		"FLUSHALL": func(s *redistest.Server) func() { return func() { s.Do("FLUSHALL") } },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := redistest.Start(t)
			f := start(t, redisAt(server.URL()))
			for range times(1, 8) {
				tr := f.newTrial()
				goBack := prepare(server)
				tr.run(void, func(*trial) { goBack() })
			}
		})
	}
}

func TestFullMemory(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	f := start(t, redisAt(server.URL()))
	for range times(1, 5) {
		shared, doomed := f.use(crp.UseParams{Service: "models"}), f.use(crp.UseParams{Service: "models"})
		f.endure(kept, func(tr *trial) {
			defer server.FillMemory()()
			f.expect(doomed, http.StatusOK)
			f.revoke(doomed)
			f.expect(doomed, http.StatusForbidden)
			f.expect(shared, http.StatusOK)
			f.wantNoGrants()
			f.await("the token expires, with no room for another", func() bool { return tr.call(f.replicas[0], tr.live).outage() })
		})
	}
}

func TestWhileRedisIsDownCallersAreTold(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]struct{ begin, end func(*redistest.Server) }{
		"paused": {(*redistest.Server).Pause, (*redistest.Server).Resume},
		"killed": {(*redistest.Server).Kill, (*redistest.Server).Restart},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := redistest.Start(t, "--appendonly", "yes", "--appendfsync", "always")
			f := start(t, redisAt(server.URL()))
			for range times(1, 5) {
				f.endure(kept, func(tr *trial) {
					fault.begin(server)
					defer fault.end(server)
					for _, r := range f.replicas {
						f.await("a request gets 503", func() bool { return tr.call(r, tr.live).status == http.StatusServiceUnavailable })
						f.await("/readyz blames the store", func() bool {
							got := r.readiness()
							return got.status == http.StatusServiceUnavailable && strings.Contains(got.body, "store")
						})
						if err := r.revoke(tr.revoked); !errors.Is(err, crp.RevocationFailed) {
							t.Errorf("a revocation got %v", err)
						}
					}
					f.wantNoGrants()
				})
			}
		})
	}
}

func (f *fleet) wantNoGrants() {
	f.t.Helper()
	for _, r := range f.replicas {
		_, err := r.crp().Use(f.t.Context(), crm("ann"))
		if refusal, _ := errors.AsType[*crp.Error](err); refusal == nil || refusal.Code != crp.ProviderError || refusal.Status != http.StatusServiceUnavailable {
			f.t.Errorf("crp/use got %v, want a 503", err)
		}
	}
}

// A process cannot be given a clock of its own, so these gateways run in the test's.
func TestClocksTwoMinutesApart(t *testing.T) {
	t.Parallel()
	server, f := redistest.Start(t), newFleet(t)
	for _, skew := range []time.Duration{-2 * time.Minute, 0, 2 * time.Minute} {
		store, err := redisstore.Open(redisstore.Options{
			URL: server.URL(), Logger: slog.New(slog.DiscardHandler), LocalClock: func() time.Time { return time.Now().Add(skew) },
		})
		f.must(err)
		t.Cleanup(func() { f.must(store.Close()) })
		g := f.prepare("", gatewaytest.WithStore(func(lease.Store) lease.Store { return store })).Start(t)
		g.AwaitReady(t)
		f.replicas = append(f.replicas, replica(g.URL()))
	}
	f.endure(kept, func(*trial) {
		params := crp.UseParams{Service: "models", TTL: new(int64(2))}
		h := f.use(params)
		for _, r := range f.replicas {
			if got := r.settle(t, h); got.status != http.StatusOK && time.Now().Before(h.Lease.ExpiresAt) {
				t.Errorf("before its expiry a lease got %v", got)
			}
		}
		if left := time.Until(h.Lease.ExpiresAt); left > 2*time.Second {
			t.Fatalf("a lease of two seconds lasts %v", left)
		}
		f.await("the lease expires everywhere", func() bool {
			return f.replicas[0].call(h).code == "lease_expired" && f.replicas[2].call(h).code == "lease_expired"
		})
	})
}

func TestTLSAndTheDocumentedUser(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile("../../docs/scaling.md")
	if err != nil {
		t.Fatal(err)
	}
	user := strings.Fields(string(regexp.MustCompile(`(?m)^ACL SETUSER (.*)$`).FindSubmatch(page)[1]))
	server := redistest.StartTLS(t, append([]string{"--requirepass", "other", "--user"}, user...)...)
	block := fmt.Sprintf(`redis: {url: "redis://%s/0", tls: true, ca_file: %q, username: leasegate, password: "file:password"}`, server.TLSAddr, server.CAFile)
	f := start(t, block, gatewaytest.WithFile("password", "PASSWORD\n"))
	f.endure(kept, func(*trial) { server.Do("CLIENT", "KILL", "USER", "leasegate") })
	if denied, _ := server.Do("ACL", "LOG").Slice(); len(denied) > 0 {
		t.Errorf("Redis denied %v", denied)
	}

	stranger := f.prepare(block, gatewaytest.WithFile("password", "canary-wrong")).Serve(t)
	f.await("a wrong password is named", func() bool { return strings.Contains(stranger.Log(), "WRONGPASS") })
	if got := replica(stranger.URL).readiness(); got.status != http.StatusServiceUnavailable || strings.Contains(stranger.Log(), "canary") {
		t.Errorf("/readyz answered %v, or the log has the password", got)
	}
}

func TestValkeyRestartsFromItsLog(t *testing.T) {
	t.Parallel()
	server := redistest.StartValkey(t, "--appendonly", "yes", "--appendfsync", "always")
	f := start(t, redisAt(server.URL()))
	for range times(1, 5) {
		f.endure(kept, func(*trial) { server.Restart() })
	}
}

package redisstore

import (
	"errors"
	"testing"

	"github.com/leasegate/leasegate/internal/redistest"
	"github.com/leasegate/leasegate/internal/testenv"
	"github.com/leasegate/leasegate/lease"
)

var logged = []string{"--appendonly", "yes", "--appendfsync", "always"}

// epochAfterRead returns the epoch as of the first read that succeeds.
func epochAfterRead(t *testing.T, s *Store, key lease.Key) uint64 {
	t.Helper()
	testenv.Eventually(t, "a read succeeds", func() bool {
		_, err := s.Leases(t.Context(), []lease.Key{key})
		return err == nil
	})
	return s.Epoch()
}

func wantVoid(t *testing.T, s *Store, key lease.Key, epoch uint64) {
	t.Helper()
	if epochAfterRead(t, s, key) == epoch {
		t.Fatal("the epoch outlived the loss")
	}
	awaitReady(t, s)
	create(t, s, root)
}

func wantKept(t *testing.T, s *Store, key lease.Key, epoch uint64) {
	t.Helper()
	if epochAfterRead(t, s, key) != epoch {
		t.Fatal("the epoch ended, though nothing was lost")
	}
	testenv.Eventually(t, "the lease has a child", func() bool { return s.CreateLease(t.Context(), entry(s, key)) == nil })
	if s.Epoch() != epoch {
		t.Fatal("the epoch ended late, though nothing was lost")
	}
}

// revokeQuietly leaves no notice, so that only the marks can show its loss.
func revokeQuietly(t *testing.T, s *Store, key lease.Key) {
	t.Helper()
	_, err := s.RevokeTree(t.Context(), key)
	must(t, err)
}

func TestGoingBackEndsTheEpoch(t *testing.T) {
	t.Parallel()
	type rewind func(*redistest.Server) (rewind func())
	snapshot := func(r *redistest.Server) func() { r.Do("SAVE"); return r.Restart }
	for name, c := range map[string]struct {
		start   func(testing.TB, ...string) *redistest.Server
		args    []string
		prepare rewind
	}{
		"old snapshot":        {redistest.Start, nil, snapshot},
		"old Valkey snapshot": {redistest.StartValkey, nil, snapshot},
		"old log":             {redistest.Start, logged, (*redistest.Server).Backup},
		"empty restart":       {redistest.Start, nil, func(r *redistest.Server) func() { return r.Restart }},
		"FLUSHALL":            {redistest.Start, nil, func(r *redistest.Server) func() { return func() { r.Do("FLUSHALL") } }},
	} {
		for _, who := range []string{"a running replica", "a new replica"} {
			t.Run(name+" seen by "+who, func(t *testing.T) {
				t.Parallel()
				server := c.start(t, c.args...)
				s := open(t, Options{URL: server.URL()})
				key, epoch := create(t, s, root), s.Epoch()
				rewind := c.prepare(server)
				revokeQuietly(t, s, key)
				if who == "a new replica" {
					must(t, s.Close())
					rewind()
					s = start(t, Options{URL: server.URL()})
				} else {
					rewind()
				}
				wantVoid(t, s, key, epoch)
			})
		}
	}
}

// No count shows the loss here, and the connection that finds it is not the one that syncs.
func TestANewConnectionIsVerifiedBeforeItsFirstRead(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	s := open(t, Options{URL: server.URL()})
	key, epoch := create(t, s, root), s.Epoch()
	still(s)
	server.Do("SAVE")
	server.Restart()
	if epochAfterRead(t, s, key) == epoch {
		t.Error("a read from a snapshot was trusted")
	}
}

func TestAReadAccountsForWhatItSaw(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	s := open(t, Options{URL: server.URL()})
	still(s) // so that only reads can notice
	key, epoch := create(t, s, root), s.Epoch()
	revokeQuietly(t, s, key)
	server.Do("HINCRBY", keysOf(key).shard.markKey(), "writes", -1)
	if epochAfterRead(t, s, key) == epoch {
		t.Error("a lost revocation went unnoticed")
	}
	epoch = s.Epoch()
	server.Do("FLUSHALL")
	if epochAfterRead(t, s, key) == epoch {
		t.Error("FLUSHALL went unnoticed")
	}
}

func TestAStreamThatRunsBackwardsEndsTheEpoch(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	s := open(t, Options{URL: server.URL()})
	epoch := s.Epoch()
	must(t, s.Publish(t.Context(), "name"))
	testenv.Eventually(t, "the notice is heard", func() bool { return s.history.era.Load().head.Load() == 1 })
	server.Do("HSET", fleetKey, "head", 0)
	testenv.Eventually(t, "the epoch ends", func() bool { return s.Epoch() != epoch })
}

func TestReplicasEndOneEpochForOneLoss(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	var fleet []*Store
	for range 4 {
		fleet = append(fleet, open(t, Options{URL: server.URL()}))
	}
	key := create(t, fleet[0], root)
	server.Do("FLUSHALL")
	epoch := epochAfterRead(t, fleet[0], key)
	for _, s := range fleet {
		if got := epochAfterRead(t, s, key); got != epoch {
			t.Errorf("one replica went on to epoch %d, and another to %d", epoch, got)
		}
	}
}

func TestAnIntactLogKeepsTheEpoch(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t, logged...)
	s := open(t, Options{URL: server.URL()})
	key, epoch := create(t, s, root), s.Epoch()
	revokeQuietly(t, s, create(t, s, root))
	server.Restart()
	wantKept(t, s, key, epoch)

	must(t, s.Close())
	server.Restart()
	wantKept(t, start(t, Options{URL: server.URL()}), key, epoch)
}

func TestAnOldLogThatLacksOnlySpendsEndsTheEpoch(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t, logged...)
	s := open(t, Options{URL: server.URL()})
	key, epoch, restore := create(t, s, root), s.Epoch(), server.Backup()
	beats := &s.history.era.Load().beats[0]
	copied := beats.Load() + 1 // one may be in flight
	testenv.Eventually(t, "a patrol passes", func() bool { return beats.Load() > copied })
	restore()
	wantVoid(t, s, key, epoch)
}

func TestSentinelFailoverKeepsTheEpoch(t *testing.T) {
	t.Parallel()
	group := redistest.StartSentinel(t)
	o := Options{SentinelMaster: group.Master, SentinelAddrs: group.Addrs}
	s := open(t, o)
	key, revoked, epoch := create(t, s, root), create(t, s, root), s.Epoch()
	revokeQuietly(t, s, revoked)
	group.Failover()
	wantKept(t, s, key, epoch)
	wantKept(t, start(t, o), key, epoch)
	if stored, err := s.Leases(t.Context(), []lease.Key{revoked}); len(stored) == 0 || !stored[0].Revoked {
		t.Errorf("the revocation did not outlast the failover: %v", err)
	}
}

// pair is a primary and its replica behind one address.
type pair struct {
	primary, replica *redistest.Server
	front, link      *redistest.Relay
}

func startPair(t *testing.T) pair {
	p := pair{primary: redistest.Start(t)}
	p.front, p.link = redistest.StartRelay(t, p.primary.Addr), redistest.StartRelay(t, p.primary.Addr)
	p.replica = redistest.StartReplica(t, p.link.Addr)
	p.primary.AwaitReplicas(1)
	return p
}

func (p pair) promote() {
	p.replica.Do("REPLICAOF", "NO", "ONE")
	p.front.Point(p.replica.Addr)
}

func TestADemotedPrimaryIsRedialled(t *testing.T) {
	t.Parallel()
	p := startPair(t)
	s := open(t, Options{URL: p.front.URL()})
	key, epoch := create(t, s, root), s.Epoch()
	p.primary.AwaitReplicas(1)
	p.promote()
	p.primary.Follow(p.replica.Addr) // and keeps its connections
	wantKept(t, s, key, epoch)
	revokeQuietly(t, s, key)
}

func TestFailoverToAReplicaThatMissedARevocation(t *testing.T) {
	t.Parallel()
	for _, who := range []string{"the revoker", "a new replica"} {
		t.Run(who, func(t *testing.T) {
			t.Parallel()
			p := startPair(t)
			s := open(t, Options{URL: p.front.URL()})
			key, epoch := create(t, s, root), s.Epoch()
			p.primary.AwaitReplicas(1)
			p.link.Cut()
			if tree, err := s.RevokeTree(t.Context(), key); len(tree) != 1 || !errors.Is(err, lease.ErrUnconfirmed) {
				t.Fatalf("with a replica cut off, revoked %d leases with %v", len(tree), err)
			}
			if who == "a new replica" {
				must(t, s.Close())
			}
			p.promote()
			p.primary.Kill()
			p.front.Drop()
			if who == "a new replica" {
				s = start(t, Options{URL: p.front.URL()})
			}
			wantVoid(t, s, key, epoch)
		})
	}
}

func TestARepeatedRevocationWaitsToo(t *testing.T) {
	t.Parallel()
	p := startPair(t)
	s := open(t, Options{URL: p.primary.URL()})
	key := create(t, s, root)
	revokeQuietly(t, s, key)
	p.link.Cut()
	if _, err := s.RevokeTree(t.Context(), key); !errors.Is(err, lease.ErrUnconfirmed) {
		t.Errorf("got %v, want it unconfirmed", err)
	}
	p.link.Heal()
	revokeQuietly(t, s, key)
}

func TestARevocationWaitsForTheDisk(t *testing.T) {
	t.Parallel()
	server := redistest.StartValkey(t, "--appendonly", "yes", "--appendfsync", "no")
	s := open(t, Options{URL: server.URL()})
	if err := s.Swap(t.Context(), lease.Write{Name: "a:", New: []byte("a"), Durable: true}); !errors.Is(err, lease.ErrUnconfirmed) {
		t.Errorf("with no fsync, got %v", err)
	}
	server.Do("CONFIG", "SET", "appendfsync", "always")
	revokeQuietly(t, s, create(t, s, root))
}

func TestCluster(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t)
	o := Options{ClusterAddrs: cluster.Addrs}
	s, other := open(t, o), open(t, o)
	key, epoch := create(t, s, root), s.Epoch()
	child, k := create(t, s, key), keysOf(key)
	meters := []lease.Meter{{Key: key, Limits: lease.Limits{Uses: 100}}}

	// A tree that is split between two nodes is never revoked by halves.
	target := cluster.Primaries[0]
	if cluster.Owner(k.lease()) == target {
		target = cluster.Primaries[1]
	}
	migration := cluster.Migrate(k.lease(), target)
	migration.Move(k.shard.markKey(), k.lease(), k.children())
	if tree, err := s.RevokeTree(t.Context(), key); err == nil || errors.Is(err, lease.ErrGone) || tree != nil {
		t.Fatalf("in mid-migration, revoked %d leases with %v", len(tree), err)
	}
	if found, err := s.Leases(t.Context(), []lease.Key{key}); len(found) == 0 {
		t.Errorf("a lease that has moved was not followed: %v", err)
	}
	migration.Finish()
	wantKept(t, s, child, epoch)
	_, err := s.Spend(t.Context(), meters)
	must(t, err)
	if used, err := s.Used(t.Context(), key); used != 1 {
		t.Errorf("%d uses (%v), want 1", used, err)
	}

	// A new node takes the tree, and then the fleet's keys go elsewhere.
	added := cluster.AddPrimary()
	cluster.Migrate(k.lease(), added).Finish()
	wantKept(t, s, key, epoch)
	if target = cluster.Primaries[0]; cluster.Owner(fleetKey) == target {
		target = cluster.Primaries[1]
	}
	cluster.Migrate(fleetKey, target).Finish()
	testenv.Eventually(t, "a notice goes out", func() bool { return s.Publish(t.Context(), "name") == nil })
	wantKept(t, other, key, epoch)

	// One node goes back, and the replica that finds it knows only by hearsay.
	revoke(t, s, key)
	must(t, s.Close())
	added.Do("HINCRBY", k.shard.markKey(), "writes", -1)
	wantVoid(t, other, key, epoch)
}

func TestClusterFailoverKeepsTheEpoch(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t)
	replica := cluster.AddReplica(cluster.Owner(fleetKey))
	s := open(t, Options{ClusterAddrs: cluster.Addrs})
	key, epoch := create(t, s, root), s.Epoch()
	cluster.Failover(replica)
	testenv.Eventually(t, "a notice goes out", func() bool { return s.Publish(t.Context(), "name") == nil })
	wantKept(t, s, key, epoch)

	replica.Do("SAVE")
	replica.Restart()
	testenv.Eventually(t, "a restart from a snapshot ends the epoch", func() bool { return s.Epoch() != epoch })
}

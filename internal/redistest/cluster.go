package redistest

import (
	"context"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/leasegate/leasegate/internal/testenv"
)

const (
	slotCount = 16384
	// failoverPause lets one attempt finish, since the next would begin it anew.
	failoverPause = 500 * time.Millisecond
)

// Cluster is a Redis Cluster.
type Cluster struct {
	// Primaries are the nodes that it started with, which share the slots evenly.
	Primaries []*Server
	Addrs     []string

	t     testing.TB
	args  []string
	nodes []*Server
}

// StartCluster runs three primaries, and gives each the extra arguments.
func StartCluster(t testing.TB, extraArgs ...string) *Cluster {
	t.Helper()
	return startCluster(t, 3, extraArgs)
}

// StartHosted runs a server that is used like a single one, but refuses any command
// whose keys span slots, as hosted services may.
func StartHosted(t testing.TB, extraArgs ...string) *Server {
	t.Helper()
	return startCluster(t, 1, extraArgs).Primaries[0]
}

func startCluster(t testing.TB, size int, args []string) *Cluster {
	t.Helper()
	c := &Cluster{t: t, args: args}
	for i := range size {
		node := c.startNode()
		node.Do("CLUSTER", "ADDSLOTSRANGE", i*slotCount/size, (i+1)*slotCount/size-1)
		node.Do("CLUSTER", "SET-CONFIG-EPOCH", i+1)
		c.join(node)
		c.Primaries, c.Addrs = append(c.Primaries, node), append(c.Addrs, node.Addr)
	}
	c.await()
	return c
}

func (c *Cluster) startNode() *Server {
	c.t.Helper()
	_, bus, _ := net.SplitHostPort(testenv.FreeAddr(c.t))
	return Start(c.t, append([]string{"--cluster-enabled", "yes", "--cluster-port", bus}, c.args...)...)
}

func (c *Cluster) join(node *Server) {
	c.t.Helper()
	bus := node.args[slices.Index(node.args, "--cluster-port")+1]
	for _, other := range c.nodes {
		other.Do("CLUSTER", "MEET", "127.0.0.1", node.port(), bus)
	}
	c.nodes = append(c.nodes, node)
}

// await returns when every node knows all the others, and serves.
func (c *Cluster) await() {
	c.t.Helper()
	for _, node := range c.nodes {
		testenv.Eventually(c.t, "the cluster forms", func() bool {
			known := node.client.ClusterNodes(context.Background()).Val()
			return strings.Count(known, " connected") == len(c.nodes) && !strings.Contains(known, "handshake") &&
				strings.Contains(node.client.ClusterInfo(context.Background()).Val(), "cluster_state:ok")
		})
	}
}

// AddPrimary adds a node that has no slots.
func (c *Cluster) AddPrimary() *Server {
	c.t.Helper()
	node := c.startNode()
	c.join(node)
	c.await()
	return node
}

// AddReplica adds a replica of a primary, and waits until it is in step.
func (c *Cluster) AddReplica(primary *Server) *Server {
	c.t.Helper()
	node := c.AddPrimary()
	node.Do("CLUSTER", "REPLICATE", primary.nodeID())
	primary.AwaitReplicas(1)
	for _, other := range c.nodes {
		testenv.Eventually(c.t, "every node knows the replica", func() bool {
			replicas, _ := other.Do("CLUSTER", "REPLICAS", primary.nodeID()).Slice()
			return len(replicas) > 0
		})
	}
	return node
}

// Failover has a replica change places with its primary, losing nothing.
func (c *Cluster) Failover(replica *Server) {
	c.t.Helper()
	testenv.Eventually(c.t, "the replica is promoted", func() bool {
		_ = replica.client.ClusterFailover(context.Background()) // refused once it has succeeded
		time.Sleep(failoverPause)
		return replica.Info("role") == "master"
	})
}

// Owner returns the primary that holds a key.
func (c *Cluster) Owner(key string) *Server {
	c.t.Helper()
	for _, node := range c.nodes {
		if node.running() && node.client.Exists(context.Background(), key).Err() == nil {
			return node
		}
	}
	c.t.Fatalf("no node holds %s", key)
	return nil
}

func (c *Cluster) slot(key string) int {
	slot, _ := c.nodes[0].Do("CLUSTER", "KEYSLOT", key).Int()
	return slot
}

// Migration is a slot on its way between two nodes.
type Migration struct {
	cluster  *Cluster
	slot     int
	from, to *Server
}

// Migrate begins to move the slot of a key to another primary.
func (c *Cluster) Migrate(key string, to *Server) *Migration {
	c.t.Helper()
	m := &Migration{c, c.slot(key), c.Owner(key), to}
	to.Do("CLUSTER", "SETSLOT", m.slot, "IMPORTING", m.from.nodeID())
	m.from.Do("CLUSTER", "SETSLOT", m.slot, "MIGRATING", to.nodeID())
	return m
}

// Move moves some of the slot's keys.
func (m *Migration) Move(keys ...string) {
	m.cluster.t.Helper()
	for _, key := range keys {
		m.from.Do("MIGRATE", "127.0.0.1", m.to.port(), key, 0, 60000)
	}
}

// Finish moves what is left, and hands the slot over.
func (m *Migration) Finish() {
	m.cluster.t.Helper()
	for {
		keys, _ := m.from.Do("CLUSTER", "GETKEYSINSLOT", m.slot, 100).StringSlice()
		if len(keys) == 0 {
			break
		}
		m.Move(keys...)
	}
	for _, node := range append([]*Server{m.to, m.from}, m.cluster.nodes...) {
		if node.Info("role") == "master" {
			node.Do("CLUSTER", "SETSLOT", m.slot, "NODE", m.to.nodeID())
		}
	}
}

func (s *Server) nodeID() string {
	id, _ := s.Do("CLUSTER", "MYID").Text()
	return id
}

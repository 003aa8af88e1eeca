package redistest

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/leasegate/leasegate/internal/testenv"
)

// Sentinel is a primary, a replica and one Sentinel that watches them.
type Sentinel struct {
	// Master is the name by which the Sentinels at Addrs know the primary.
	Master string
	Addrs  []string
	// Primary and Replica change places in Failover.
	Primary, Replica *Server

	watcher *Server
}

// StartSentinel gives the extra arguments to the primary and the replica.
func StartSentinel(t testing.TB, extraArgs ...string) *Sentinel {
	t.Helper()
	s := &Sentinel{Master: "leasegate", Primary: Start(t, extraArgs...)}
	s.Replica = StartReplica(t, s.Primary.Addr, extraArgs...)
	s.Primary.AwaitReplicas(1)

	// The Sentinel fails over only when asked, so a loaded machine cannot set it off.
	config := filepath.Join(t.TempDir(), "sentinel.conf")
	text := fmt.Sprintf("sentinel monitor %s 127.0.0.1 %s 2\n", s.Master, s.Primary.port())
	if err := os.WriteFile(config, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	s.watcher = launch(&Server{t: t, program: s.Primary.program, config: []string{config, "--sentinel"}})
	s.Addrs = []string{s.watcher.Addr}
	return s
}

// Failover kills the primary, and returns once the Sentinel names the replica instead.
func (s *Sentinel) Failover() { s.promote(s.Primary.Kill) }

// Depose is Failover with the old primary left running. For a while both take writes.
func (s *Sentinel) Depose() { s.promote(func() {}) }

func (s *Sentinel) promote(first func()) {
	t, ctx, watcher := s.watcher.t, context.Background(), s.watcher.client
	t.Helper()
	testenv.Eventually(t, "the Sentinel knows the replica", func() bool {
		replicas, _ := watcher.Do(ctx, "sentinel", "replicas", s.Master).Slice()
		return len(replicas) > 0
	})
	first()
	testenv.Eventually(t, "the Sentinel begins a failover", func() bool {
		return watcher.Do(ctx, "sentinel", "failover", s.Master).Err() == nil
	})
	testenv.Eventually(t, "the Sentinel names the new primary", func() bool {
		addr, _ := watcher.Do(ctx, "sentinel", "get-master-addr-by-name", s.Master).StringSlice()
		return len(addr) == 2 && addr[1] == s.Replica.port()
	})
	s.Primary, s.Replica = s.Replica, s.Primary
}

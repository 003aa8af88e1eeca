package redisstore

import (
	"log/slog"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/leasegate/leasegate/internal/redistest"
	"github.com/leasegate/leasegate/internal/testenv"
	"github.com/leasegate/leasegate/lease"
	"github.com/leasegate/leasegate/lease/storetest"
	"github.com/leasegate/leasegate/secret"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// start opens a store, whether or not Redis answers.
func start(t testing.TB, o Options) *Store {
	t.Helper()
	if o.Logger == nil {
		o.Logger = slog.New(slog.DiscardHandler)
	}
	s, err := Open(o)
	must(t, err)
	t.Cleanup(func() { must(t, s.Close()) })
	return s
}

func open(t testing.TB, o Options) *Store {
	t.Helper()
	s := start(t, o)
	awaitReady(t, s)
	return s
}

func awaitReady(t testing.TB, s *Store) {
	t.Helper()
	defer func() {
		if t.Failed() {
			t.Log("Ready:", s.Ready())
		}
	}()
	testenv.Eventually(t, "the store is ready", func() bool { return s.Ready() == nil && s.Fresh() })
}

func password(text string) func() secret.Value {
	return func() secret.Value { return secret.New(text) }
}

// documentedUser returns the arguments that create the ACL user of docs/scaling.md.
func documentedUser(t *testing.T) []string {
	page, err := os.ReadFile("../docs/scaling.md")
	must(t, err)
	rule := regexp.MustCompile(`(?m)^ACL SETUSER (.*)$`).FindSubmatch(page)
	return append([]string{"--requirepass", "other", "--user"}, strings.Fields(string(rule[1]))...)
}

func TestContract(t *testing.T) {
	for name, topology := range map[string]func(*testing.T) Options{
		"standalone": func(t *testing.T) Options { return Options{URL: redistest.Start(t).URL()} },
		"hosted":     func(t *testing.T) Options { return Options{URL: redistest.StartHosted(t).URL()} },
		"Valkey": func(t *testing.T) Options {
			args := append(documentedUser(t), "--appendonly", "yes", "--appendfsync", "always")
			return Options{URL: redistest.StartValkey(t, args...).URL(), Username: "leasegate", Password: password("PASSWORD")}
		},
		"Sentinel": func(t *testing.T) Options {
			group := redistest.StartSentinel(t)
			return Options{SentinelMaster: group.Master, SentinelAddrs: group.Addrs}
		},
		"Cluster": func(t *testing.T) Options {
			cluster := redistest.StartCluster(t, documentedUser(t)...)
			return Options{ClusterAddrs: cluster.Addrs, Username: "leasegate", Password: password("PASSWORD")}
		},
		"TLS and ACL": func(t *testing.T) Options {
			server := redistest.StartTLS(t, documentedUser(t)...)
			return Options{URL: "rediss://" + server.TLSAddr + "/3", TLS: server.Config, Username: "leasegate", Password: password("PASSWORD")}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			o := topology(t)
			factory := func(t *testing.T) lease.Store { return open(t, o) }
			storetest.Run(t, factory)
			storetest.RunFleet(t, factory)
		})
	}
}

// entry is a lease as the broker stores one.
func entry(s *Store, parent lease.Key) lease.Entry {
	key := lease.NewID().Key()
	if !parent.IsZero() {
		key[0] = parent.Shard()
	}
	hex := key.String()
	return lease.Entry{
		Key: key, Parent: parent, Sealed: make([]byte, 350), Metered: true, ExpiresAt: s.Now().Add(time.Hour),
		Rolls: []lease.Roll{{Name: "caller:platform", Cap: 1e7}, {Name: "identity:agent-" + hex[2:4]}, {Name: "leases:" + hex[:2]}},
	}
}

func create(t testing.TB, s *Store, parent lease.Key) lease.Key {
	t.Helper()
	e := entry(s, parent)
	must(t, s.CreateLease(t.Context(), e))
	return e.Key
}

var root lease.Key

func revoke(t testing.TB, s *Store, key lease.Key) {
	t.Helper()
	_, err := s.RevokeTree(t.Context(), key)
	must(t, err)
	must(t, s.Publish(t.Context(), key.String()))
}

// still stops what a store does in the background.
func still(s *Store) {
	s.stop()
	s.workers.Wait()
	s.fleet.report(nil)
}

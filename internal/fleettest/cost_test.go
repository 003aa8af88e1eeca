package fleettest

import (
	"bufio"
	"fmt"
	"net"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/leasegate/leasegate/crp"
	"github.com/leasegate/leasegate/internal/redistest"
	"github.com/leasegate/leasegate/internal/testenv"
)

// unasked matches the steps inside a script, and what an idle replica sends too.
var unasked = regexp.MustCompile(`^\S+ \[0 lua\]|\{fleet\}|\] "(info|hmget)"|:mark"\r|:record:(replica|anchor|fleet):|:roll:(replicas|anchors)"`)

// commandsDuring returns the other commands that the server runs meanwhile.
func (f *fleet) commandsDuring(server *redistest.Server, work func()) (commands []string) {
	conn, err := net.Dial("tcp", server.Addr)
	f.must(err)
	defer conn.Close()
	_, err = fmt.Fprint(conn, "MONITOR\r\n")
	f.must(err)
	feed := bufio.NewReader(conn)
	_, err = feed.ReadString('\n')
	f.must(err)

	work()
	server.Do("ECHO", "the end")
	for {
		line, err := feed.ReadString('\n')
		if f.must(err); strings.Contains(line, `"the end"`) {
			return commands
		}
		if !unasked.MatchString(line) {
			commands = append(commands, line)
		}
	}
}

func TestWhatAWarmRequestCostsRedis(t *testing.T) {
	t.Parallel()
	const requests = 30
	server := redistest.Start(t)
	f := start(t, redisAt(server.URL()))
	for name, c := range map[string]struct {
		root crp.UseParams
		each int
	}{
		"without limits":   {crm("ann"), 0},
		"with a budget":    {withUses(crm("ann"), 1e6), 1},
		"with concurrency": {withSlots(crm("ann"), 100), 2},
	} {
		grandchild := f.use(childOf(f.use(childOf(f.use(c.root)))))
		// A cache that is cold or stale, or the renewal of a slot, adds to one batch but not to all.
		f.await(fmt.Sprintf("a request %s costs %d commands", name, c.each), func() bool {
			commands := f.commandsDuring(server, func() {
				for range requests / len(f.replicas) {
					f.expect(grandchild, http.StatusOK)
				}
			})
			t.Logf("%d requests %s: %d commands", requests, name, len(commands))
			return len(commands) == requests*c.each
		})
	}
}

// lasting matches the keys that a fleet has even with no leases.
var lasting = regexp.MustCompile(`\{fleet\}|:mark$|:record:(replica|anchor|fleet):|:roll:(replicas|anchors)$`)

// The embedded store's own tests see its file shrink, which no caller can.
func TestExpiredStateLeavesRedis(t *testing.T) {
	t.Parallel()
	const soon = 90 * time.Second
	server := redistest.Start(t)
	f := start(t, redisAt(server.URL()))
	f.SetLifetime(tokenLifetime)
	brief := func(params crp.UseParams) crp.UseParams {
		params.TTL, params.Limits = new(int64(5)), &crp.Limits{Uses: new(int64(99)), RatePerMinute: new(int64(99)), Concurrency: new(int64(9))}
		return params
	}
	root := f.use(brief(crm("ann")))
	child, doomed := f.use(childOf(root)), f.use(childOf(root))
	f.replicas[1].call(child)
	f.revoke(doomed)

	passing := func() []string {
		keys, err := server.Client().Keys(t.Context(), "*").Result()
		f.must(err)
		return slices.DeleteFunc(keys, lasting.MatchString)
	}
	keys := passing()
	if len(keys) < 10 {
		t.Fatalf("Redis holds only %q", keys)
	}
	for _, key := range keys {
		if life := server.Client().PTTL(t.Context(), key).Val(); life == -1 || life > soon {
			t.Errorf("%s lasts %v", key, life)
		}
	}
	if testenv.IsSlow() {
		f.await("only the fleet's own keys are left", func() bool { return len(passing()) == 0 })
	}
}

package fleettest

import (
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/leasegate/leasegate/crp"
	"github.com/leasegate/leasegate/internal/audit"
	"github.com/leasegate/leasegate/internal/gatewaytest"
	"github.com/leasegate/leasegate/internal/redistest"
)

func auditDir(p *gatewaytest.Process) string { return filepath.Join(p.Dir, "data", "audit") }

// fillDisk lets no file of a gateway grow past a point inside its next audit record.
func (f *fleet) fillDisk(p *gatewaytest.Process) (free func()) {
	logs, err := filepath.Glob(filepath.Join(auditDir(p), "*.jsonl"))
	f.must(err)
	log, err := os.Stat(logs[0])
	f.must(err)
	var usual unix.Rlimit
	f.must(unix.Prlimit(p.Pid(), unix.RLIMIT_FSIZE, nil, &usual))
	f.must(unix.Prlimit(p.Pid(), unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: uint64(log.Size()) + 20, Max: usual.Max}, nil))
	return func() { f.must(unix.Prlimit(p.Pid(), unix.RLIMIT_FSIZE, &usual, nil)) }
}

func TestAFullDiskRefusesAndSpendsNothing(t *testing.T) {
	t.Parallel()
	for name, store := range map[string]func(*testing.T) string{
		"embedded": func(*testing.T) string { return "" },
		"redis":    func(t *testing.T) string { return redisAt(redistest.Start(t).URL()) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			const budget = 3
			f := newFleet(t)
			f.join(store(t))
			p, r := f.processes[0], f.replicas[0]
			metered, plain, doomed := f.use(withUses(crm("ann"), budget)), f.use(crm("ann")), f.use(crm("ann"))

			free := f.fillDisk(p)
			for range times(3, 300) {
				for _, h := range []crp.Handle{metered, plain} {
					if got := r.call(h); got.status != http.StatusServiceUnavailable {
						t.Fatalf("on a full disk a request got %v", got)
					}
				}
			}
			f.wantNoGrants()
			if got := r.readiness(); got.status != http.StatusServiceUnavailable {
				t.Errorf("/readyz answered %v", got)
			} else if name == "redis" && !strings.Contains(got.body, "audit") {
				t.Errorf("/readyz blames something else: %v", got)
			}
			if err := r.revoke(doomed); err != nil && !errors.Is(err, crp.RevocationFailed) {
				t.Errorf("a revocation got %v", err)
			}
			if reached, _ := f.Requests(); reached > 0 {
				t.Fatalf("%d requests reached the upstream with no record", reached)
			}

			free()
			p.AwaitReady(t)
			f.expect(doomed, http.StatusForbidden)
			for range budget {
				f.expect(metered, http.StatusOK)
			}
			f.expect(metered, http.StatusForbidden)
			missed := 0
			for record, err := range audit.Read([]string{auditDir(p)}, audit.Filter{Events: []audit.Event{audit.Upkeep}}) {
				f.must(err)
				missed += record.Count
			}
			if missed == 0 {
				t.Error("the log does not tell of its gap")
			}
			f.command(p.Setup, "", "audit", "verify")
		})
	}
}

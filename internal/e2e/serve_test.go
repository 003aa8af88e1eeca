package e2e

import (
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/leasegate/leasegate/crp"
	"github.com/leasegate/leasegate/internal/gatewaytest"
	"github.com/leasegate/leasegate/internal/redistest"
	"github.com/leasegate/leasegate/internal/testenv"
)

func serve(t *testing.T, more string) (*gatewaytest.World, *gatewaytest.Process, crp.Handle) {
	t.Parallel()
	world := gatewaytest.NewWorld(t)
	gateway := gatewaytest.Prepare(t, world.Services()+more, world.Options()...).Serve(t).AwaitReady(t)
	h, err := gateway.Client().Use(t.Context(), crp.UseParams{Service: "models"})
	ok(t, err)
	return world, gateway, h
}

func answers(t *testing.T, url string, want int) func() bool {
	return func() bool {
		status, _ := gatewaytest.Get(t, url)
		return status == want
	}
}

func TestReload(t *testing.T) {
	world, gateway, h := serve(t, "")
	for bad, complaint := range map[string]string{"grnts: []": "leasegate.yaml:12", "data_dir: elsewhere": "data_dir needs a restart"} {
		gateway.WriteConfig(t, world.Services()+bad)
		gateway.Signal(syscall.SIGHUP)
		testenv.Eventually(t, "the log says "+complaint, func() bool { return strings.Contains(gateway.Log(), complaint) })
		if !answers(t, h.ProxyBaseURL, 200)() {
			t.Errorf("%q disturbed the running configuration", bad)
		}
	}
	gateway.WriteConfig(t, world.Services()+"grants: [{consumer: test, services: [crm]}]")
	testenv.Eventually(t, "the changed file stops the lease", answers(t, h.ProxyBaseURL, 403))
}

func TestARefusedReloadShowsInTheMetricsUntilOneSucceeds(t *testing.T) {
	admin := testenv.FreeAddr(t)
	listener := `admin: {listen: "` + admin + `", operators: [{name: operator, token: "file:api.key"}]}` + "\n"
	world, gateway, _ := serve(t, listener)
	for _, step := range []struct{ change, refused string }{{"", "0"}, {"grnts: []", "1"}, {"", "0"}, {"data_dir: elsewhere", "1"}} {
		gateway.WriteConfig(t, world.Services()+listener+step.change)
		gateway.Signal(syscall.SIGHUP)
		testenv.Eventually(t, "the gauge is "+step.refused+" after the change "+step.change, func() bool {
			_, page := gatewaytest.Get(t, "http://"+admin+"/metrics")
			return strings.Contains(page, "\nleasegate_reload_refused "+step.refused)
		})
	}
}

func TestDrain(t *testing.T) {
	_, gateway, h := serve(t, "drain_delay: 3s\ndrain_timeout: 6s")
	stream, err := http.Get(h.ProxyBaseURL + "/stream")
	ok(t, err)
	defer stream.Body.Close()

	gateway.Signal(syscall.SIGTERM)
	testenv.Eventually(t, "readiness fails", answers(t, gateway.URL+"/readyz", 503))
	if !answers(t, h.ProxyBaseURL, 200)() {
		t.Error("a call right after SIGTERM was not served")
	}
	if _, err := io.ReadAll(stream.Body); err == nil {
		t.Error("a stream that was cut off looks complete")
	}
	if status := gateway.Wait(); status != 0 {
		t.Errorf("exit status %d", status)
	}
	if out, err := gateway.Command(t, "audit", "verify").CombinedOutput(); err != nil {
		t.Errorf("%v: %s", err, out)
	}
}

func TestWhatReachedTheUpstreamIsLoggedDespiteAKill(t *testing.T) {
	world, gateway, h := serve(t, "")
	for range 16 {
		go func() {
			for {
				reply, err := http.Get(h.ProxyBaseURL)
				if err != nil {
					return
				}
				_, _ = io.Copy(io.Discard, reply.Body)
				reply.Body.Close()
			}
		}()
	}
	reached := func() int { all, _ := world.Requests(); return all }
	testenv.Eventually(t, "there is load", func() bool { return reached() > 300 })
	gateway.Kill()

	logged := 0
	for _, record := range gateway.Audit(t) {
		if record.Event == "request" {
			logged++
		}
	}
	if out, err := gateway.Command(t, "audit", "verify").CombinedOutput(); err != nil || logged < reached() {
		t.Errorf("%d of %d requests are logged; verify: %v: %s", logged, reached(), err, out)
	}
}

func TestTheEmbeddedStoreMakesItsOwnKey(t *testing.T) {
	t.Parallel()
	setup := gatewaytest.Prepare(t, "")
	setup.WriteFile(t, "leasegate.yaml", "listen: 127.0.0.1:0\n")
	setup.Serve(t).AwaitReady(t)
	if info, err := os.Stat(filepath.Join(setup.Dir, "data", "master.key")); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("%v, %v", info, err)
	}
}

func TestCheckSaysWhatToChange(t *testing.T) {
	t.Parallel()
	world, redis := gatewaytest.NewWorld(t), redistest.Start(t, "--maxmemory", "50mb", "--maxmemory-policy", "allkeys-lru")
	setup := gatewaytest.Prepare(t, world.Services(), world.Options(gatewaytest.WithRedis(redis.URL()), gatewaytest.WithFile("client.secret", "wrong"))...)
	for _, c := range []struct {
		args   string
		status int
		want   string
	}{
		{"check", 0, "is valid"},
		{"check --mint", 0, "name one with --identity"},
		{"check --mint --identity ann", 1, "invalid_client"},
		{"check --redis --json", 1, "noeviction"},
		{"check --no-such-flag", 2, "--help"},
	} {
		command := setup.Command(t, strings.Fields(c.args)...)
		if out, _ := command.CombinedOutput(); command.ProcessState.ExitCode() != c.status || !strings.Contains(string(out), c.want) {
			t.Errorf("%s: status %d\n%s", c.args, command.ProcessState.ExitCode(), out)
		}
	}
}

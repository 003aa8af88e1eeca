package conformance_test

import (
	"bytes"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/leasegate/leasegate/conformance"
	"github.com/leasegate/leasegate/internal/gatewaytest"
	"github.com/leasegate/leasegate/internal/redistest"
	"github.com/leasegate/leasegate/internal/testenv"
)

// binary is a built leasegate.
type binary string

func (b binary) command(args ...string) *exec.Cmd {
	command := exec.Command(string(b), args...)
	command.SysProcAttr = testenv.DieWithParent()
	command.Env = []string{
		"CRP_TOKEN=a-long-token-for-the-conformance-suite", "MASTER_KEY=" + masterKey,
		"CRP_CANARY_KEY=" + conformance.CanaryKey, "CRP_CANARY_CLIENT_SECRET=" + conformance.CanaryClientSecret,
	}
	return command
}

var masterKey = base64.StdEncoding.EncodeToString([]byte((rand.Text() + rand.Text())[:32]))

// conformance runs the command, wants that exit status, and returns its standard output.
func (b binary) conformance(t *testing.T, status int, args ...string) string {
	t.Helper()
	var stderr bytes.Buffer
	command := b.command(append([]string{"conformance", "--token-env", "CRP_TOKEN"}, args...)...)
	command.Stderr = &stderr
	stdout, err := command.Output()
	if command.ProcessState.ExitCode() != status {
		t.Fatalf("want status %d, got %v\n%s%s", status, err, stdout, &stderr)
	}
	return string(stdout)
}

// serve starts a gateway, and returns its URL and the flags that name its audit trail and log.
func (b binary) serve(t *testing.T, config string) (base string, flags []string) {
	dir, address := t.TempDir(), testenv.FreeAddr(t)
	path := filepath.Join(dir, "leasegate.yaml")
	log, err := os.Create(filepath.Join(dir, "log"))
	err = errors.Join(err, os.WriteFile(path, fmt.Appendf(nil, "%s\nlisten: %s\ntelemetry: {log_level: debug}\n", config, address), 0o600))
	command := b.command("serve", "--config", path)
	command.Stdout, command.Stderr = log, log
	if err = errors.Join(err, command.Start()); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_, _, _ = command.Process.Kill(), command.Wait(), log.Close()
		if text, _ := os.ReadFile(log.Name()); t.Failed() {
			t.Logf("%s", text)
		}
	})
	base = "http://" + address
	testenv.Eventually(t, "the gateway is ready", func() bool {
		reply, err := http.Get(base + "/readyz")
		return err == nil && reply.Body.Close() == nil && reply.StatusCode == http.StatusOK
	})
	return base, []string{"--audit", filepath.Join(dir, "data", "audit"), "--log", log.Name()}
}

func (b binary) wantFull(t *testing.T, args ...string) {
	t.Helper()
	var report conformance.Report
	if err := json.Unmarshal([]byte(b.conformance(t, 0, append(args, "--json", "--strict")...)), &report); err != nil {
		t.Fatal(err)
	}
	wantAllPassed(t, &report)
	t.Logf("advertised %s, earned %s: %d required checks passed", report.Advertised, report.Earned, report.Count(conformance.Passed))
}

func TestBinary(t *testing.T) {
	t.Parallel()
	b := binary(gatewaytest.Binary(t))

	t.Run("embedded store", func(t *testing.T) {
		t.Parallel()
		listen := testenv.FreeAddr(t)
		base, flags := b.serve(t, b.conformance(t, 0, "--setup", "--listen", listen))
		b.wantFull(t, append(flags, "--url", base, "--listen", listen)...)
	})

	t.Run("two Redis replicas", func(t *testing.T) {
		t.Parallel()
		balancer := gatewaytest.NewBalancer(t)
		public, redis, listen := balancer.URL, redistest.Start(t), testenv.FreeAddr(t)
		config := b.conformance(t, 0, "--setup", "--listen", listen) +
			fmt.Sprintf("public_url: %s\nmaster_key: env:MASTER_KEY\nredis: {url: %q}", public, redis.URL())
		args := []string{"--url", public + "/mcp", "--listen", listen}
		for range 2 {
			base, flags := b.serve(t, config)
			balancer.Add(strings.TrimPrefix(base, "http://"))
			args = append(args, flags...)
		}
		b.wantFull(t, args...)
	})

	t.Run("not set up", func(t *testing.T) {
		upstream := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("a real service was called") }))
		defer upstream.Close()
		base, _ := b.serve(t, `
consumers: [{name: app, token: "env:CRP_TOKEN"}]
services: [{name: crm/api, upstream: "`+upstream.URL+`", credential: {type: oauth_bearer, secret: "env:CRP_CANARY_KEY"}}]
grants: [{consumer: app, services: ["*"]}]`)
		junit := filepath.Join(t.TempDir(), "junit.xml")
		table := strings.Join(strings.Fields(b.conformance(t, 0, "--url", base, "--junit", junit)), " ")
		for _, want := range []string{"use.handle basic 5.1 passed", "use.injects basic 5.1 not checked", "Advertised full Earned none so far; up to full"} {
			if !strings.Contains(table, want) {
				t.Errorf("%q is not in %s", want, table)
			}
		}
		if written, err := os.ReadFile(junit); !bytes.Contains(written, []byte("<skipped")) {
			t.Errorf("%v: %s", err, written)
		}
		b.conformance(t, 1, "--url", base, "--strict")
		b.conformance(t, 1, "--url", base, "--token-env", "MASTER_KEY")
		b.conformance(t, 2, "--url", base, "--token-env", "UNSET")
	})

	t.Run("a server without CRP", func(t *testing.T) {
		broken := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if body, _ := io.ReadAll(r.Body); bytes.Contains(body, []byte("initialize")) {
				fmt.Fprint(w, `{"result":{}}`)
			} else {
				fmt.Fprint(w, `{"error":{"code":-32601,"message":"\u001b[2J"}}`)
			}
		}))
		defer broken.Close()
		if table := b.conformance(t, 1, "--url", broken.URL); !strings.Contains(table, `\x1b[2J`) {
			t.Errorf("the provider's words are not spelled out in %q", table)
		}
	})
}

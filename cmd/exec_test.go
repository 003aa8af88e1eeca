//go:build unix

package cmd_test

import (
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/leasegate/leasegate/crp"
	"github.com/leasegate/leasegate/internal/audit"
	"github.com/leasegate/leasegate/internal/gatewaytest"
	"github.com/leasegate/leasegate/internal/testenv"
)

// startChild runs exec on a child that prints its environment and then waits for finish.
func startChild(t *testing.T, flags ...string) (run *consumerRun, env map[string]string, finish func()) {
	t.Helper()
	stdin, typing, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	run = &consumerRun{t: t}
	done := make(chan struct{})
	go func() {
		defer close(done)
		run.await(stdin, slices.Concat([]string{"exec", "crm"}, flags, []string{"--", "sh", "-c", "env; echo started; cat"}))
	}()
	finish = sync.OnceFunc(func() {
		typing.Close()
		<-done
		stdin.Close()
	})
	t.Cleanup(finish)
	testenv.Eventually(t, "the child starts", func() bool { return strings.HasSuffix(run.stdout.String(), "started\n") || run.stderr.String() != "" })
	if said := run.stderr.String(); said != "" {
		t.Fatal(said)
	}
	env = map[string]string{}
	for line := range strings.SplitSeq(run.stdout.String(), "\n") {
		name, value, _ := strings.Cut(line, "=")
		env[name] = value
	}
	return run, env, finish
}

func TestExecGivesAHandleAndNoSecret(t *testing.T) {
	g := startCRM(t, `    env: {base_url: [CRM_URL], api_key: [CRM_KEY]}
  - name: mail
    upstream: https://mail.example.com
    credential:
      type: oauth_bearer
      secret: env:MAIL_${identity}_KEY
      identities: {42: {secret: "env:OVERRIDE"}}
`)
	hidden := []string{"MAIL_agent1_KEY", "OVERRIDE", "LEASEGATE_TOKEN_FILE", "LEASEGATE_ADMIN_TOKEN", "LEASEGATE_MASTER_KEY"}
	for _, name := range hidden {
		t.Setenv(name, "canary")
	}
	t.Setenv("COPY", "Bearer "+gatewaytest.Token)
	t.Setenv("MAIL_HOST", "kept")

	run, env, finish := startChild(t, "--config", g.ConfigPath)
	for _, secret := range []string{"=canary", crmKey, gatewaytest.Token} {
		if strings.Contains(run.stdout.String(), secret) {
			t.Errorf("the child sees %s", secret)
		}
	}
	if env["MAIL_HOST"] != "kept" || env["PATH"] == "" || env["CRM_URL"] != env["LEASEGATE_BASE_URL"] || env["CRM_KEY"] != env["LEASEGATE_SESSION_TOKEN"] {
		t.Error("the child lacks some of its environment")
	}
	if _, err := g.ClientWith(env["CRM_KEY"]).Renew(t.Context(), crp.LeaseParams{LeaseID: env["LEASEGATE_LEASE_ID"]}); err != nil {
		t.Errorf("the key is not the lease's session token: %v", err)
	}
	expectProxied(t, env["CRM_URL"]+"/contacts", http.StatusOK)
	finish()
	expectProxied(t, env["CRM_URL"]+"/contacts", http.StatusForbidden)
	if run.expect(0); run.stderr.String() != "" {
		t.Error(run.stderr.String())
	}
}

func TestExecRenewsAndSaysWhenTheLeaseEnds(t *testing.T) {
	g := startCRM(t, "")
	run, env, finish := startChild(t, "--ttl", "6s")
	testenv.Eventually(t, "the lease is renewed", func() bool {
		return slices.ContainsFunc(g.Audit(t), func(r audit.Record) bool { return r.Event == audit.Renew })
	})
	if _, err := g.Client().Revoke(t.Context(), crp.RevokeParams{LeaseID: env["LEASEGATE_LEASE_ID"], Reason: crp.ManualRevocation}); err != nil {
		t.Fatal(err)
	}
	testenv.Eventually(t, "exec warns", func() bool { return strings.Contains(run.stderr.String(), "crm: the lease has ended") })
	finish()
	if said := run.expect(0).stderr.String(); strings.Count(said, "\n") != 1 || strings.Contains(said, env["LEASEGATE_LEASE_ID"]) {
		t.Error(said)
	}
}

func TestExecStandsInForItsChild(t *testing.T) {
	g := startCRM(t, "")
	scripts := map[string]int{
		`exit 42`:       42,
		`kill -KILL $$`: 128 + 9,
		`trap 'exit 7' USR1; kill -USR1 $PPID; for i in $(seq 600); do sleep 0.1; done`: 7,
	}
	for script, status := range scripts {
		runAsConsumer(t, "exec", "crm", "--", "sh", "-c", script).expect(status)
	}
	runAsConsumer(t, "exec", "crm", "--", "echo", "--ttl", "$HOME", "a  b").expect(0, "--ttl $HOME a  b\n")
	runAsConsumer(t, "exec", "crm", "--", g.ConfigPath).expect(1, "permission denied")
	testenv.Eventually(t, "every lease is released", func() bool {
		released := slices.DeleteFunc(g.Audit(t), func(r audit.Record) bool { return r.Event != audit.Release })
		return len(released) == len(scripts)+2
	})
}

func TestExecRunsNothingWithoutALease(t *testing.T) {
	g := startCRM(t, "")
	runAsConsumer(t, "exec", "crm", "echo").expect(2, "--")
	runAsConsumer(t, "exec", "crm", "--").expect(2, "--")
	runAsConsumer(t, "exec", "crm", "--", "no-such-program").expect(1, "not found")
	if run := runAsConsumer(t, "exec", "mail", "--", "echo", "ran").expect(1, "service_not_found"); run.stdout.String() != "" {
		t.Error("the child ran")
	}
	g.WriteFile(t, "leasegate.yaml", "services: [")
	runAsConsumer(t, "exec", "crm", "--config", g.ConfigPath, "--", "echo").expect(1, "cannot tell which variables hold secrets")
}

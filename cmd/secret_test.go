package cmd_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/leasegate/leasegate/crp"
	"github.com/leasegate/leasegate/internal/gatewaytest"
	"github.com/leasegate/leasegate/internal/seal"
	"github.com/leasegate/leasegate/internal/testenv"
	"github.com/leasegate/leasegate/internal/vault"
	"github.com/leasegate/leasegate/secret"
)

// runWithInput runs a command on a configuration, and checks that it prints no canary.
func runWithInput(t *testing.T, configPath, stdin string, args ...string) *consumerRun {
	t.Helper()
	run := &consumerRun{t: t}
	run.await(strings.NewReader(stdin), append([]string{"--config", configPath}, args...))
	if output := run.stdout.String() + run.stderr.String(); strings.Contains(output, "CANARY") {
		t.Errorf("%v printed a secret: %s", args, output)
	}
	return run
}

func TestSecretSetListAndRemove(t *testing.T) {
	path := gatewaytest.Prepare(t, `consumers: [{name: test, token: "vault:crm/a"}]`).ConfigPath
	runWithInput(t, path, "", "secret", "list", "--json").expect(0, "[]")
	runWithInput(t, path, "", "check").expect(1, "no such secret")
	runWithInput(t, path, "CANARY-0123456789-0123456789\n", "secret", "set", "vault:crm/a").expect(0, "stored vault:crm/a")
	runWithInput(t, path, "", "check").expect(0)
	runWithInput(t, path, "", "secret", "list").expect(0, "crm/a")

	runWithInput(t, path, "", "secret", "set", "b", "CANARY").expect(2, "standard input")
	runWithInput(t, path, "x", "secret", "set", "b=CANARY").expect(2, "name")
	runWithInput(t, path, "\n", "secret", "set", "b").expect(1, "empty")
	runWithInput(t, path, strings.Repeat("CANARY", 20_000), "secret", "set", "b").expect(1, "larger than")
	if listed := printedAs[[]vault.Listing](runWithInput(t, path, "", "secret", "list", "--json")); len(listed) != 1 {
		t.Errorf("got %+v", listed)
	}
	runWithInput(t, path, "", "secret", "rm", "crm/a").expect(0)
	runWithInput(t, path, "", "secret", "rm", "crm/a").expect(1, "no such secret")
}

func generateKey(t *testing.T) string {
	t.Helper()
	return runWithInput(t, "no-such-file", "", "key", "generate").expect(0).stdout.String()
}

func TestKeyGeneratePrintsOnlyANewKey(t *testing.T) {
	key := generateKey(t)
	if _, err := seal.NewKeyring(secret.New(key)); err != nil || key == generateKey(t) {
		t.Errorf("got %v, or the same key twice", err)
	}
}

// vaultedService returns a service whose key is vault:api, and a way to see the key last sent.
func vaultedService(t *testing.T) (yaml string, lastKey func() string) {
	var last atomic.Value
	upstream := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { last.Store(r.Header.Get("X-Key")) }))
	t.Cleanup(upstream.Close)
	yaml = fmt.Sprintf("services: [{name: api, upstream: %q, credential: {type: api_key, secret: 'vault:api', header: x-key}}]\n", upstream.URL)
	return yaml, func() string { return fmt.Sprint(last.Load()) }
}

func awaitResealing(t *testing.T, g *gatewaytest.Gateway) {
	t.Helper()
	testenv.Eventually(t, "the store is sealed again", func() bool { return strings.Contains(g.Log(), "sealed with the new master key") })
}

func TestRotatingAGeneratedKeyFailsNoRequestAndLosesNothing(t *testing.T) {
	service, lastKey := vaultedService(t)
	setup := gatewaytest.Prepare(t, service+"listen: "+testenv.FreeAddr(t))
	text, err := os.ReadFile(setup.ConfigPath)
	if err != nil {
		t.Fatal(err)
	}
	setup.WriteFile(t, "leasegate.yaml", strings.Replace(string(text), "master_key: file:master.key\n", "", 1))
	runWithInput(t, setup.ConfigPath, "CANARY-one", "secret", "set", "api").expect(0)
	g := setup.Start(t)
	g.AwaitReady(t)
	url := g.Use(t, crp.UseParams{Service: "api"}).ProxyBaseURL + "/"

	var rotation sync.WaitGroup
	rotation.Go(func() {
		runWithInput(t, setup.ConfigPath, "", "key", "rotate").expect(0, "restart")
		runWithInput(t, setup.ConfigPath, "CANARY-two", "secret", "set", "api").expect(0)
	})
	testenv.Eventually(t, "the new secret is in use", func() bool {
		expectProxied(t, url, http.StatusOK)
		return lastKey() == "CANARY-two" || t.Failed()
	})
	rotation.Wait()
	g.Stop(t)
	g = setup.Start(t)
	awaitResealing(t, g)
	g.Stop(t)

	keys, err := vault.KeyFile(filepath.Join(setup.Dir, "data", "master.key")).Keys()
	if err != nil || len(keys) != 2 {
		t.Fatalf("got %d keys, %v", len(keys), err)
	}
	setup.WriteFile(t, "data/master.key", keys[0].Reveal())
	setup.Start(t).AwaitReady(t)
	expectProxied(t, url, http.StatusOK)
	runWithInput(t, setup.ConfigPath, "", "audit", "verify").expect(0)
}

func TestRotatingAConfiguredKeyLeavesNothingUnderTheOldOne(t *testing.T) {
	service, lastKey := vaultedService(t)
	service += "listen: " + testenv.FreeAddr(t) + "\n"
	setup := gatewaytest.Prepare(t, service, gatewaytest.WithFile("new.key", generateKey(t)))
	runWithInput(t, setup.ConfigPath, "CANARY", "secret", "set", "api").expect(0)
	g := setup.Start(t)
	g.AwaitReady(t)
	url := g.Use(t, crp.UseParams{Service: "api"}).ProxyBaseURL + "/"
	g.Stop(t)

	setup.WriteConfig(t, service+"master_key: file:new.key")
	runWithInput(t, setup.ConfigPath, "", "key", "rotate").expect(1, "another master key", "other_keys")
	setup.WriteConfig(t, service+"master_key: file:new.key\nother_keys: file:master.key")
	g = setup.Start(t)
	runWithInput(t, setup.ConfigPath, "", "key", "rotate", "--json").expect(0, `"secrets": 1`)
	awaitResealing(t, g)
	g.Stop(t)

	setup.WriteConfig(t, service+"master_key: file:new.key")
	setup.Start(t).AwaitReady(t)
	if expectProxied(t, url, http.StatusOK); lastKey() != "CANARY" {
		t.Error("the vault's secret did not reach the upstream")
	}
	runWithInput(t, setup.ConfigPath, "", "audit", "verify").expect(0)
}

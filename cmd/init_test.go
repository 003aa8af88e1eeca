package cmd_test

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/leasegate/leasegate/crp"
	"github.com/leasegate/leasegate/internal/gatewaytest"
	"github.com/leasegate/leasegate/internal/testenv"
)

func TestInitWritesAStarterThatWorksAndOverwritesNothing(t *testing.T) {
	setup := gatewaytest.Prepare(t, "")
	path := setup.ConfigPath
	runWithInput(t, path, "", "init").expect(1, "already exists")
	if err := os.Remove(path); err != nil {
		t.Fatal(err)
	}
	setup.WriteFile(t, "secrets/sample.key", "CANARY-of-the-user")
	runWithInput(t, path, "", "init").expect(0, "kept", "leasegate serve --config")
	if kept, _ := os.ReadFile(filepath.Join(setup.Dir, "secrets", "sample.key")); string(kept) != "CANARY-of-the-user" {
		t.Error("a secret was overwritten")
	}
	if info, err := os.Stat(filepath.Join(setup.Dir, "secrets", "consumer.token")); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the token is not private: %v", err)
	}
	runWithInput(t, path, "", "check").expect(0)

	starter, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	freePorts := strings.NewReplacer("127.0.0.1:7700", testenv.FreeAddr(t), "127.0.0.1:7701", "127.0.0.1:0")
	setup.WriteFile(t, "leasegate.yaml", freePorts.Replace(string(starter)))
	setup.Start(t).AwaitReady(t)
	t.Setenv("LEASEGATE_URL", "")
	t.Setenv("LEASEGATE_TOKEN", "")
	handle := printedAs[crp.Handle](runWithInput(t, path, "", "use", "sample", "--json"))
	expectProxied(t, handle.ProxyBaseURL+"/healthz", http.StatusOK)
}

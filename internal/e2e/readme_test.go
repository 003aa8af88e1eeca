package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/leasegate/leasegate/internal/gatewaytest"
	"github.com/leasegate/leasegate/internal/idptest"
	"github.com/leasegate/leasegate/internal/redistest"
	"github.com/leasegate/leasegate/internal/testenv"
)

func TestDemo(t *testing.T) {
	t.Parallel()
	out, err := exec.Command(gatewaytest.Binary(t), "demo").CombinedOutput()
	for _, step := range []string{"got different tokens", "a refresh happened unseen", "was revoked"} {
		if err != nil || !strings.Contains(string(out), step) {
			t.Fatalf("no %q: %v\n%s", step, err, out)
		}
	}
}

// blocks returns the fenced blocks of one language under a heading of the README.
func blocks(t *testing.T, heading, language string) (found []string) {
	readme, err := os.ReadFile("../../README.md")
	ok(t, err)
	_, section, _ := strings.Cut(string(readme), "\n## "+heading+"\n")
	section, _, _ = strings.Cut(section, "\n## ")
	for _, match := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllStringSubmatch(section, -1) {
		found = append(found, match[1])
	}
	return found
}

// The README's own text is what runs here, on real Redis and against zitadel/oidc.
func TestTheReadmeBrokersAFirstCall(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "curl")
	provider := idptest.StartZitadel(t, map[string]string{"agent-7": gatewaytest.ClientSecret}, nil)
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		issued, _ := provider.Lookup(strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "))
		fmt.Fprintf(w, "%s was called by %q\n", r.URL.Path, issued.Client)
	}))
	defer api.Close()
	local := strings.NewReplacer(
		"127.0.0.1:7700", testenv.FreeAddr(t), "127.0.0.1:6379", redistest.Start(t).Addr,
		"https://crm.example.com", api.URL, "https://idp.example.com/oauth2/token", provider.TokenURL,
	)

	dir := t.TempDir()
	ok(t, os.WriteFile(filepath.Join(dir, "leasegate.yaml"), []byte(local.Replace(blocks(t, "Broker a first call", "yaml")[0])), 0o600))
	ok(t, os.Symlink(gatewaytest.Binary(t), filepath.Join(dir, "leasegate")))
	steps := exec.Command(testenv.Program(t, "bash"), "-ec", "trap 'kill $!; wait' EXIT\n"+local.Replace(strings.Join(blocks(t, "Broker a first call", "sh"), "")))
	steps.Dir, steps.Stdin = dir, strings.NewReader(gatewaytest.ClientSecret+"\n")
	steps.Env = []string{"PATH=" + dir + string(os.PathListSeparator) + os.Getenv("PATH")}
	if out, err := steps.CombinedOutput(); err != nil || !strings.Contains(string(out), `/v2/contacts was called by "agent-7"`) {
		t.Errorf("%v\n%s", err, out)
	}
}

func ok(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

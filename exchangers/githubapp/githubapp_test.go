package githubapp_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/leasegate/leasegate/exchangers"
	"github.com/leasegate/leasegate/exchangers/exchangertest"
	"github.com/leasegate/leasegate/exchangers/githubapp"
	"github.com/leasegate/leasegate/internal/idptest"
)

func start(t *testing.T) (*idptest.Server, *githubapp.Exchanger) {
	server := idptest.GitHub(t, idptest.Account{ID: "1", Key: idptest.RSAKey().Public()}, "2", "docs", "site", "keys")
	return server, &githubapp.Exchanger{APIURL: exchangers.URL(server.URL), AppID: "1", InstallationID: "2", PrivateKey: idptest.PEM(idptest.RSAKey())}
}

func TestTokenIsNarrowedToTheLease(t *testing.T) {
	server, e := start(t)
	e.Repositories, e.Permissions = []string{"docs", "site"}, map[string]string{"contents": "write", "issues": "read"}
	req := exchangertest.NewRequest(t)
	for scopes, want := range map[string]string{
		"":                              "contents:write docs issues:read site",
		"contents:read":                 "contents:read docs site",
		"repository:docs":               "contents:write docs issues:read",
		"repository:site issues:read":   "issues:read site",
		"contents:write contents:read ": "contents:write docs site",
	} {
		req.Scopes = strings.Fields(scopes)
		token := exchangertest.Mint(t, e, req)
		if got, _ := server.Lookup(token.Value.Reveal()); got.Scope != want || token.Lifetime <= 0 || token.Lifetime > time.Hour {
			t.Errorf("%q gives %q for %v, want %q", scopes, got.Scope, token.Lifetime, want)
		}
	}
	for _, beyond := range []string{"repository:keys", "issues:write", "secrets:read", "repo", "repository:", "contents:all"} {
		req.Scopes = []string{beyond}
		_ = exchangertest.Fail(t, e, req, exchangers.Permanent)
	}
}

func TestRefusalsSayWhatToChange(t *testing.T) {
	for hint, spoil := range map[string]func(*githubapp.Exchanger){
		"private_key":        func(e *githubapp.Exchanger) { e.PrivateKey = idptest.PEM(idptest.OtherRSAKey()) },
		"installation_id":    func(e *githubapp.Exchanger) { e.InstallationID = "3" },
		"lacks a repository": func(e *githubapp.Exchanger) { e.Repositories = []string{"other"} },
	} {
		_, e := start(t)
		spoil(e)
		if failure := exchangertest.Fail(t, e, exchangertest.NewRequest(t), exchangers.Permanent); !strings.Contains(failure.Hint, hint) {
			t.Errorf("got %q, want %q in it", failure.Hint, hint)
		}
	}
}

func ExampleExchanger_Validate() {
	e := githubapp.Exchanger{InstallationID: "../7", Repositories: []string{"example/widgets"}}
	fmt.Println(e.Validate())
	// Output:
	// installation_id: must be a number, with no leading zero
	// repositories: takes the names of repositories, without their owner
}

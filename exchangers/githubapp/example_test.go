package githubapp_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"

	"github.com/leasegate/leasegate/exchangers"
	"github.com/leasegate/leasegate/exchangers/githubapp"
	"github.com/leasegate/leasegate/internal/idptest"
)

func Example() {
	github := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		asked, _ := io.ReadAll(r.Body)
		fmt.Println(r.URL.Path, string(asked))
		fmt.Fprint(w, `{"token": "s3cr3t"}`)
	}))
	defer github.Close()

	e := githubapp.Exchanger{
		APIURL: exchangers.URL(github.URL), AppID: "1", InstallationID: "7",
		PrivateKey:   idptest.PEM(idptest.RSAKey()), // the app's key in PEM
		Repositories: []string{"widgets", "gadgets"}, Permissions: map[string]string{"contents": "write"},
	}
	for _, scopes := range [][]string{{"repository:widgets", "contents:read"}, {"issues:write"}} {
		if _, err := e.Exchange(context.Background(), exchangers.Request{Scopes: scopes}); err != nil {
			fmt.Println(err)
		}
	}
	// Output:
	// /app/installations/7/access_tokens {"repositories":["widgets"],"permissions":{"contents":"read"}}
	// "issues:write" exceeds the credential's permissions
}

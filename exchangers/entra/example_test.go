package entra_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"

	"github.com/leasegate/leasegate/exchangers"
	"github.com/leasegate/leasegate/exchangers/entra"
	"github.com/leasegate/leasegate/secret"
)

// uncached stands in for the gateway, which keeps first-step tokens for the whole fleet.
type uncached struct{}

func (uncached) Token(ctx context.Context, _ secret.Value, mint func(context.Context) (exchangers.Token, error)) (exchangers.Token, error) {
	return mint(ctx)
}

func (uncached) Forget(context.Context, secret.Value) {}

func Example() {
	authority := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Println(r.PostFormValue("client_id"), "asks for", r.PostFormValue("scope"))
		fmt.Fprint(w, `{"access_token": "s3cr3t", "token_type": "Bearer", "expires_in": 600}`)
	}))
	defer authority.Close()

	e := entra.Exchanger{
		Authority: exchangers.URL(authority.URL), TenantID: "example.onmicrosoft.com",
		Blueprint: entra.Blueprint{BlueprintID: "the-blueprint", ClientSecret: secret.New("password")},
		AgentID:   "the-agent", Flow: entra.Autonomous, Scopes: []string{"https://graph.microsoft.com/.default"},
	}
	token, err := e.Exchange(context.Background(), exchangers.Request{Steps: uncached{}})
	fmt.Println(token.Value, token.Lifetime, err)
	// Output:
	// the-blueprint asks for api://AzureADTokenExchange/.default
	// the-agent asks for https://graph.microsoft.com/.default
	// [redacted] 10m0s <nil>
}

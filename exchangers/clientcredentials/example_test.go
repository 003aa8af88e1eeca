package clientcredentials_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"

	"github.com/leasegate/leasegate/exchangers"
	"github.com/leasegate/leasegate/exchangers/clientcredentials"
	"github.com/leasegate/leasegate/secret"
)

func Example() {
	provider := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Println(r.PostFormValue("grant_type"), r.PostFormValue("scope"))
		fmt.Fprint(w, `{"access_token": "s3cr3t", "token_type": "Bearer", "expires_in": 600}`)
	}))
	defer provider.Close()

	var e clientcredentials.Exchanger
	e.TokenURL, e.ClientID, e.ClientSecret = exchangers.URL(provider.URL), "agent", secret.New("password")
	token, err := e.Exchange(context.Background(), exchangers.Request{Scopes: []string{"contacts.read"}})
	fmt.Println(token.Value, token.Lifetime, err)
	// Output:
	// client_credentials contacts.read
	// [redacted] 10m0s <nil>
}

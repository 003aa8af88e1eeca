package jwtbearer_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"

	"github.com/leasegate/leasegate/exchangers"
	"github.com/leasegate/leasegate/exchangers/jwtbearer"
	"github.com/leasegate/leasegate/internal/idptest"
)

func Example() {
	provider := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Println(r.PostFormValue("grant_type"), r.PostFormValue("scope"))
		fmt.Fprint(w, `{"access_token": "s3cr3t", "token_type": "Bearer", "expires_in": 600}`)
	}))
	defer provider.Close()

	e := jwtbearer.New().(*jwtbearer.Exchanger)
	e.TokenURL, e.Issuer, e.Subject = exchangers.URL(provider.URL), "the-app", "agent@example.com"
	e.PrivateKey = idptest.PEM(idptest.ECKey()) // any private key in PEM
	token, err := e.Exchange(context.Background(), exchangers.Request{Scopes: []string{"contacts.read"}})
	fmt.Println(token.Value, token.Lifetime, err)
	// Output:
	// urn:ietf:params:oauth:grant-type:jwt-bearer contacts.read
	// [redacted] 10m0s <nil>
}

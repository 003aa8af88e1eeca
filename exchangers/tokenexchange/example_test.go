package tokenexchange_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"

	"github.com/leasegate/leasegate/exchangers"
	"github.com/leasegate/leasegate/exchangers/tokenexchange"
	"github.com/leasegate/leasegate/secret"
)

func Example() {
	provider := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Println("trading", r.PostFormValue("subject_token"), "for access to", r.PostFormValue("audience"))
		fmt.Fprint(w, `{"access_token": "s3cr3t", "token_type": "Bearer", "expires_in": 600}`)
	}))
	defer provider.Close()

	e := tokenexchange.New().(*tokenexchange.Exchanger)
	e.TokenURL, e.ClientID, e.ClientSecret = exchangers.URL(provider.URL), "agent", secret.New("password")
	e.Audience = "crm"
	token, err := e.Exchange(context.Background(), exchangers.Request{SubjectToken: secret.New("the user's token")})
	fmt.Println(token.Value, token.Lifetime, err)
	// Output:
	// trading the user's token for access to crm
	// [redacted] 10m0s <nil>
}

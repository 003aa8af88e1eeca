package idjag_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"

	"github.com/leasegate/leasegate/exchangers"
	"github.com/leasegate/leasegate/exchangers/idjag"
	"github.com/leasegate/leasegate/exchangers/oauth"
	"github.com/leasegate/leasegate/secret"
)

func Example() {
	identityProvider := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Println("the identity provider sees", r.PostFormValue("subject_token"))
		fmt.Fprint(w, `{"access_token": "the grant", "issued_token_type": "urn:ietf:params:oauth:token-type:id-jag"}`)
	}))
	defer identityProvider.Close()
	target := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Println("the target sees", r.PostFormValue("assertion"))
		fmt.Fprint(w, `{"access_token": "s3cr3t", "token_type": "Bearer", "expires_in": 600}`)
	}))
	defer target.Close()

	e := idjag.New().(*idjag.Exchanger)
	e.Client = oauth.Client{TokenURL: exchangers.URL(identityProvider.URL), ClientID: "agent", ClientSecret: secret.New("one password")}
	e.Target = oauth.Client{TokenURL: exchangers.URL(target.URL), ClientID: "agent", ClientSecret: secret.New("another")}
	e.Audience = target.URL
	token, err := e.Exchange(context.Background(), exchangers.Request{SubjectToken: secret.New("the user's ID token")})
	fmt.Println(token.Value, token.Lifetime, err)
	// Output:
	// the identity provider sees the user's ID token
	// the target sees the grant
	// [redacted] 10m0s <nil>
}

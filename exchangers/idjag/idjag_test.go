package idjag_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/leasegate/leasegate/exchangers"
	"github.com/leasegate/leasegate/exchangers/exchangertest"
	"github.com/leasegate/leasegate/exchangers/idjag"
	"github.com/leasegate/leasegate/exchangers/oauth"
	"github.com/leasegate/leasegate/internal/idptest"
	"github.com/leasegate/leasegate/secret"
)

func between(idp, target string) *idjag.Exchanger {
	e := idjag.New().(*idjag.Exchanger)
	e.Client = oauth.Client{TokenURL: exchangers.URL(idp + "/token"), ClientID: "at-idp", ClientSecret: secret.New("one")}
	e.Target = oauth.Client{TokenURL: exchangers.URL(target + "/token"), ClientID: "at-target", ClientSecret: secret.New("two")}
	e.Audience, e.Scopes = target, []string{"pages.read"}
	return e
}

func TestCrossAppAccess(t *testing.T) {
	idp, target := idptest.CrossApp(t, idptest.Account{ID: "at-idp", Secret: "one"}, idptest.Account{ID: "at-target", Secret: "two"})
	e, req := between(idp.URL, target.URL), exchangertest.NewRequest(t)
	req.SubjectToken = secret.New(idp.SignIn("alice", "at-idp"))
	if got, ok := target.Lookup(exchangertest.Mint(t, e, req).Value.Reveal()); !ok || got != (idptest.Issued{Client: "at-target", User: "alice", Scope: "pages.read"}) {
		t.Errorf("got %+v", got)
	}

	e.Target.ClientSecret = secret.New("wrong")
	if failure := exchangertest.Fail(t, e, req, exchangers.Permanent); failure.Step != "target token" {
		t.Error(failure)
	}
	idp.Revoke(req.SubjectToken.Reveal())
	if failure := exchangertest.Fail(t, e, req, exchangers.SubjectRejected); failure.Step != "identity assertion" {
		t.Error(failure)
	}
}

func TestAnAccessTokenIsNotPassedOnAsAGrant(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `{"access_token":"t","issued_token_type":%q}`, oauth.AccessToken)
	}))
	defer server.Close()
	_ = exchangertest.Fail(t, between(server.URL, server.URL), exchangertest.NewRequest(t), exchangers.Permanent)
}

func ExampleExchanger_Validate() {
	e := between("https://idp.example.com", "https://auth.example.com")
	e.Audience = ""
	fmt.Println(e.Validate())
	// Output: audience: is required: the issuer of the target authorization server
}

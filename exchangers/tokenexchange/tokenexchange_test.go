package tokenexchange_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"testing"

	"github.com/leasegate/leasegate/exchangers"
	"github.com/leasegate/leasegate/exchangers/exchangertest"
	"github.com/leasegate/leasegate/exchangers/oauth"
	"github.com/leasegate/leasegate/exchangers/tokenexchange"
	"github.com/leasegate/leasegate/secret"
)

func serve(t *testing.T, handler http.HandlerFunc) (*tokenexchange.Exchanger, exchangers.Request) {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	e, req := tokenexchange.New().(*tokenexchange.Exchanger), exchangertest.NewRequest(t)
	e.TokenURL, e.ClientID, e.ClientSecret, req.SubjectToken = exchangers.URL(server.URL), "agent", secret.New("password"), secret.New("user")
	return e, req
}

func TestSendsOnlyWhatIsConfigured(t *testing.T) {
	e, req := serve(t, func(w http.ResponseWriter, r *http.Request) {
		_ = r.ParseForm()
		fmt.Fprintf(w, `{"access_token":%q,"refresh_token":"r"}`, r.PostForm.Encode())
	})
	want := url.Values{"grant_type": {oauth.TokenExchange}, "subject_token": {"user"}, "subject_token_type": {oauth.AccessToken}}
	check := func(more map[string]string) {
		t.Helper()
		for name, value := range more {
			want.Set(name, value)
		}
		if token := exchangertest.Mint(t, e, req); token.Value.Reveal() != want.Encode() || !token.Renewal.IsZero() {
			t.Errorf("sent %s, want %s and no refresh token kept", token.Value.Reveal(), want.Encode())
		}
	}
	check(nil)

	e.SubjectTokenType, e.RequestedTokenType, e.Audience, e.ActorToken = "urn:example:own", oauth.JWT, "orders", secret.New("actor")
	check(map[string]string{
		"subject_token_type": "urn:example:own", "requested_token_type": oauth.JWT, "audience": "orders", "actor_token": "actor", "actor_token_type": oauth.AccessToken,
	})

	path := filepath.Join(t.TempDir(), "token")
	if err := os.WriteFile(path, []byte("workload\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	e.ActorToken, e.ActorTokenFile = secret.Value{}, exchangers.Path(path)
	check(map[string]string{"actor_token": "workload", "actor_token_type": oauth.JWT})
}

func TestOnlyABadUserTokenEndsTheLease(t *testing.T) {
	for _, c := range []struct {
		status int
		code   string
		want   exchangers.Failure
	}{
		{400, "invalid_grant", exchangers.SubjectRejected}, {400, "invalid_request", exchangers.SubjectRejected},
		{401, "invalid_client", exchangers.Permanent}, {400, "invalid_target", exchangers.Permanent},
		{500, "invalid_grant", exchangers.Passing}, {429, "invalid_request", exchangers.Throttled},
		{400, "interaction_required", exchangers.InteractionRequired},
	} {
		e, req := serve(t, func(w http.ResponseWriter, _ *http.Request) { http.Error(w, `{"error":"`+c.code+`"}`, c.status) })
		_ = exchangertest.Fail(t, e, req, c.want)
	}
}

func ExampleExchanger_Validate() {
	e := tokenexchange.New().(*tokenexchange.Exchanger)
	e.ActorFromClient, e.ActorTokenFile = true, "/var/run/secrets/token"
	fmt.Println(e.Validate())
	// Output: give only one of actor_token, actor_token_file and actor_from_client
}

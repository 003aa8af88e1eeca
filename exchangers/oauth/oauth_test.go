package oauth_test

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/leasegate/leasegate/exchangers"
	"github.com/leasegate/leasegate/exchangers/clientcredentials"
	"github.com/leasegate/leasegate/exchangers/exchangertest"
	"github.com/leasegate/leasegate/exchangers/oauth"
	"github.com/leasegate/leasegate/internal/idptest"
	"github.com/leasegate/leasegate/secret"
)

func serve(t *testing.T, handler http.HandlerFunc) *clientcredentials.Exchanger {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return &clientcredentials.Exchanger{Client: oauth.Client{TokenURL: exchangers.URL(server.URL), ClientID: "agent 1", ClientSecret: secret.New("a+b/c=")}}
}

func answering(t *testing.T, status int, body string) *clientcredentials.Exchanger {
	return serve(t, func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		fmt.Fprint(w, body) // labelled text/plain, as some providers do
	})
}

// reflecting issues, as the token, what it was sent.
func reflecting(t *testing.T) *clientcredentials.Exchanger {
	return serve(t, func(w http.ResponseWriter, r *http.Request) {
		id, password, _ := r.BasicAuth()
		_ = r.ParseForm()
		_ = json.NewEncoder(w).Encode(map[string]string{"access_token": id + ":" + password + "|" + r.PostForm.Encode()})
	})
}

func mint(t *testing.T, e exchangers.Exchanger) exchangers.Token {
	t.Helper()
	return exchangertest.Mint(t, e, exchangertest.NewRequest(t))
}

func TestLifetimeInEverySpelling(t *testing.T) {
	for written, want := range map[string]time.Duration{
		`3599`: 3599, `"3599"`: 3599, `3599.0`: 3599, `3599.9`: 3599, `3.6e3`: 3600, `0.2`: 1, `1e99`: 1<<31 - 1,
		`null`: 0, `0`: 0, `""`: 0, `"soon"`: 0, `{}`: 0,
	} {
		if got := mint(t, answering(t, 200, `{"access_token":"t","expires_in":`+written+`}`)).Lifetime; got != want*time.Second {
			t.Errorf("expires_in %s gives %v, want %v", written, got, want*time.Second)
		}
	}
	if got := mint(t, answering(t, 200, "access_token=t&token_type=bearer&expires_in=60&refresh_in=30\n")); got.Lifetime != time.Minute || got.RefreshIn != 30*time.Second {
		t.Errorf("a form reply gives %+v", got)
	}
}

func TestRepliesThatAreRefused(t *testing.T) {
	for _, c := range []struct {
		status int
		body   string
		class  exchangers.Failure
		says   string
	}{
		{200, `{"access_token":"t","expires_in":-5}`, exchangers.Passing, "already expired"},
		{200, `{"access_token":"t","token_type":"N_A"}`, exchangers.Permanent, "not Bearer"},
		{200, `{"access_token":"t","token_type":"mac"}`, exchangers.Permanent, "not Bearer"},
		{200, `{"access_token":"t","token_type":"DPoP"}`, exchangers.Permanent, "not Bearer"},
		{200, `{"access_token":"t","error":"invalid_scope"}`, exchangers.Permanent, "200 invalid_scope"},
		{200, `{"access_token":7}`, exchangers.Passing, "no readable token"},
		{200, `null`, exchangers.Passing, "no readable token"},
		{400, `{"error":"invalid_grant"}`, exchangers.Permanent, "400 invalid_grant"},
		{400, `{"error":"slow_down"}`, exchangers.Throttled, "slow_down"},
		{400, `{"error":"temporarily_unavailable"}`, exchangers.Passing, "temporarily_unavailable"},
		{401, `{"error":"a+b/c="}`, exchangers.Permanent, "unregistered error code"},
		{403, `{"error":{"code":403}}`, exchangers.Permanent, "answered 403"},
	} {
		t.Run(c.body, func(t *testing.T) {
			if failure := exchangertest.Fail(t, answering(t, c.status, c.body), exchangertest.NewRequest(t), c.class); !strings.Contains(failure.Problem, c.says) {
				t.Errorf("got %q, want %q in it", failure, c.says)
			}
		})
	}
}

func TestSecretIsSentInTheConfiguredStyleAlone(t *testing.T) {
	for style, want := range map[oauth.AuthStyle]string{
		"":             "agent+1:a%2Bb%2Fc%3D|grant_type=client_credentials",
		oauth.BasicRaw: "agent 1:a+b/c=|grant_type=client_credentials",
		oauth.Body:     ":|client_id=agent+1&client_secret=a%2Bb%2Fc%3D&grant_type=client_credentials",
	} {
		e := reflecting(t)
		e.AuthStyle = style
		if got := mint(t, e).Value.Reveal(); got != want {
			t.Errorf("style %q sent %s, want %s", style, got, want)
		}
	}
}

func TestFieldsStayData(t *testing.T) {
	e, req := reflecting(t), exchangertest.NewRequest(t)
	e.Scopes, req.Scopes = []string{"configured"}, []string{"a", "b"}
	e.Audience, e.Resource, e.Params = "x&scope=admin", "https://api.example.com", map[string]string{"tenant": "t=1"}
	_, got, _ := strings.Cut(exchangertest.Mint(t, e, req).Value.Reveal(), "|")
	want := url.Values{"grant_type": {"client_credentials"}, "scope": {"a b"}, "audience": {e.Audience}, "resource": {e.Resource}, "tenant": {"t=1"}}
	if got != want.Encode() {
		t.Errorf("sent %s", got)
	}
}

func TestWorkloadTokenIsReadForEachMint(t *testing.T) {
	e, path := reflecting(t), filepath.Join(t.TempDir(), "token")
	e.ClientSecret, e.WorkloadIdentity = secret.Value{}, &oauth.WorkloadIdentity{TokenFile: exchangers.Path(path)}
	if failure := exchangertest.Fail(t, e, exchangertest.NewRequest(t), exchangers.Passing); strings.Contains(failure.Error(), path) {
		t.Errorf("%q names the path", failure)
	}
	for _, token := range []string{"first", "second"} {
		if err := os.WriteFile(path, []byte(token+"\n"), 0o600); err != nil {
			t.Fatal(err)
		}
		if got := mint(t, e).Value.Reveal(); !strings.HasPrefix(got, ":|client_assertion="+token+"&client_assertion_type=urn") {
			t.Errorf("sent %s", got)
		}
	}
}

func TestOneClientsCertificateNeverServesAnother(t *testing.T) {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		name := "nobody"
		if certificates := r.TLS.PeerCertificates; len(certificates) > 0 {
			name = certificates[0].Subject.CommonName
		}
		fmt.Fprintf(w, `{"access_token":%q}`, name)
	}))
	server.TLS = &tls.Config{ClientAuth: tls.RequestClientCert}
	server.StartTLS()
	defer server.Close()

	e, req := &clientcredentials.Exchanger{}, exchangertest.NewRequest(t)
	e.TokenURL, e.ClientID = exchangers.URL(server.URL), "agent"
	if failure := exchangertest.Fail(t, e, req, exchangers.Permanent); !strings.Contains(failure.Hint, "ca_file") {
		t.Errorf("an unknown CA gives the hint %q", failure.Hint)
	}
	req = exchangertest.NewRequest(t)
	req.Transport.TLSClientConfig = server.Client().Transport.(*http.Transport).TLSClientConfig.Clone()
	req.Transport.TLSClientConfig.ClientSessionCache = tls.NewLRUClientSessionCache(8)
	for _, name := range []string{"alice", "bob", "nobody", "alice"} {
		e.ClientSecret, e.MTLS = secret.New("s"), nil
		if name != "nobody" {
			_, pair := idptest.SelfSigned(name, idptest.ECKey())
			e.ClientSecret, e.MTLS = secret.Value{}, &oauth.MTLS{Certificate: pair}
		}
		if got := exchangertest.Mint(t, e, req).Value.Reveal(); got != name {
			t.Errorf("the provider took %s for %s", name, got)
		}
	}
}

func TestDPoPIsNeverDowngraded(t *testing.T) {
	e := answering(t, 200, `{"access_token":"t","token_type":"Bearer"}`)
	e.DPoP = true
	_ = exchangertest.Fail(t, e, exchangertest.NewRequest(t), exchangers.Permanent)
}

func TestNonceDemandIsMetOnlyOnce(t *testing.T) {
	var calls atomic.Int32
	e := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("DPoP-Nonce", fmt.Sprint(calls.Add(1)))
		http.Error(w, `{"error":"use_dpop_nonce"}`, http.StatusBadRequest)
	})
	e.DPoP = true
	if _ = exchangertest.Fail(t, e, exchangertest.NewRequest(t), exchangers.Passing); calls.Load() != 2 {
		t.Errorf("sent %d requests, want 2", calls.Load())
	}
}

func TestValidate(t *testing.T) {
	for want, spoil := range map[string]func(*clientcredentials.Exchanger){
		"client_secret: is required": func(e *clientcredentials.Exchanger) { e.ClientSecret = secret.Value{} },
		"client_id: is required":     func(e *clientcredentials.Exchanger) { e.ClientID = "" },
		"give only one":              func(e *clientcredentials.Exchanger) { e.MTLS = &oauth.MTLS{} },
		"auth_style: must be":        func(e *clientcredentials.Exchanger) { e.AuthStyle = "auto" },
		"cannot hold a colon":        func(e *clientcredentials.Exchanger) { e.AuthStyle, e.ClientID = oauth.BasicRaw, "a:b" },
		"cannot set grant_type":      func(e *clientcredentials.Exchanger) { e.Params = map[string]string{"grant_type": "password"} },
		"scopes: must list":          func(e *clientcredentials.Exchanger) { e.Scopes = []string{"agent:x admin"} },
		"resource: must be":          func(e *clientcredentials.Exchanger) { e.Resource = "orders" },
		"private_key_jwt.private_key": func(e *clientcredentials.Exchanger) {
			e.ClientSecret, e.PrivateKeyJWT = secret.Value{}, &oauth.PrivateKeyJWT{}
		},
	} {
		e := &clientcredentials.Exchanger{Client: oauth.Client{ClientID: "agent", ClientSecret: secret.New("s")}}
		spoil(e)
		if err := e.Validate(); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func ExampleClient_Send() {
	provider := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"access_token": "s3cr3t", "expires_in": "600"}`)
	}))
	defer provider.Close()

	client := oauth.Client{TokenURL: exchangers.URL(provider.URL), ClientID: "agent", ClientSecret: secret.New("password")}
	reply, err := client.Send(context.Background(), exchangers.Request{}, oauth.Grant{Type: "urn:example:own-grant"})
	fmt.Println(reply.Token.Value, reply.Token.Lifetime, err)
	// Output: [redacted] 10m0s <nil>
}

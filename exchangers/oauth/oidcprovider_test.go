package oauth_test

import (
	"bufio"
	"crypto"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"

	"github.com/leasegate/leasegate/exchangers"
	"github.com/leasegate/leasegate/exchangers/clientcredentials"
	"github.com/leasegate/leasegate/exchangers/exchangertest"
	"github.com/leasegate/leasegate/exchangers/oauth"
	"github.com/leasegate/leasegate/internal/idptest"
	"github.com/leasegate/leasegate/internal/testenv"
	"github.com/leasegate/leasegate/secret"
)

// startOIDCProvider returns the issuer of a provider that has one private_key_jwt client for each key.
func startOIDCProvider(t *testing.T, keys map[string]crypto.Signer) string {
	const dir = "../testdata/oidc-provider"
	node := testenv.Program(t, "node")
	if _, err := os.Stat(dir + "/node_modules"); err != nil {
		testenv.Missing(t, "oidc-provider (run `npm ci` in exchangers/testdata/oidc-provider)")
	}
	var clients []map[string]any
	for id, key := range keys {
		clients = append(clients, map[string]any{
			"client_id": id, "token_endpoint_auth_method": "private_key_jwt",
			"jwks": jose.JSONWebKeySet{Keys: []jose.JSONWebKey{{Key: key.Public()}}},
		})
	}
	argument, _ := json.Marshal(clients)
	server := exec.Command(node, dir+"/server.js", string(argument))
	server.Stderr = t.Output()
	stdin, _ := server.StdinPipe()
	stdout, _ := server.StdoutPipe()
	if err := server.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		stdin.Close()
		_ = server.Wait()
	})
	for lines := bufio.NewScanner(stdout); lines.Scan(); {
		if strings.HasPrefix(lines.Text(), "http") {
			return lines.Text()
		}
	}
	t.Fatal("oidc-provider did not start")
	return ""
}

func TestAgainstOIDCProvider(t *testing.T) {
	keys := map[string]crypto.Signer{"rsa": idptest.RSAKey(), "ec": idptest.ECKey()}
	issuer := startOIDCProvider(t, keys)
	client := func(id string) *clientcredentials.Exchanger {
		e := &clientcredentials.Exchanger{Client: oauth.Client{TokenURL: exchangers.URL(issuer + "/token"), ClientID: id, PrivateKeyJWT: &oauth.PrivateKeyJWT{}}}
		e.PrivateKeyJWT.PrivateKey = idptest.PEM(keys[id])
		return e
	}

	t.Run("private_key_jwt", func(t *testing.T) {
		byIssuer := client("rsa")
		byIssuer.PrivateKeyJWT.Audience, byIssuer.PrivateKeyJWT.Typ, byIssuer.PrivateKeyJWT.Algorithm = issuer, "client-authentication+jwt", "PS256"
		for _, e := range []*clientcredentials.Exchanger{client("rsa"), client("ec"), byIssuer} {
			first, second := mint(t, e), mint(t, e) // the provider takes a jti only once
			if signer, _ := e.Signer(first); first.Value.Equal(second.Value) || first.Lifetime != 10*time.Minute || signer != nil {
				t.Errorf("want two bearer tokens of ten minutes, got %+v", first)
			}
		}
	})
	t.Run("wrong key", func(t *testing.T) {
		e := client("ec")
		e.PrivateKeyJWT.PrivateKey = idptest.PEM(idptest.ECKey())
		if failure := exchangertest.Fail(t, e, exchangertest.NewRequest(t), exchangers.Permanent); !strings.Contains(failure.Problem, "invalid_client") {
			t.Error(failure)
		}
	})
	t.Run("DPoP with nonces", func(t *testing.T) {
		e := client("ec")
		e.DPoP = true
		token, other := mint(t, e), mint(t, e)
		if token.ProofKey.Equal(other.ProofKey) {
			t.Error("two tokens share a key")
		}
		ask, _ := http.NewRequest(http.MethodGet, issuer+"/test/user-token", nil)
		ask.Header.Set("X-Client-Token", token.Value.Reveal())
		_, userToken := do(t, ask)
		token.Value, other.Value = secret.New(userToken), secret.New(userToken)

		if status, sends := callUserinfo(t, issuer, e, token, 3); status != http.StatusOK || sends != 4 {
			t.Errorf("three calls ended in %d after %d sends, want 200 after 4", status, sends)
		}
		if status, _ := callUserinfo(t, issuer, e, other, 1); status != http.StatusUnauthorized {
			t.Errorf("another token's key got %d", status)
		}
	})
}

func callUserinfo(t *testing.T, issuer string, e exchangers.Signing, token exchangers.Token, calls int) (status, sends int) {
	signer, err := e.Signer(token)
	if err != nil {
		t.Fatal(err)
	}
	for ; calls > 0 && sends < 10; sends++ {
		call, _ := http.NewRequest(http.MethodGet, issuer+"/me?not=in-the-proof", nil)
		if err := signer.Sign(call); err != nil {
			t.Fatal(err)
		}
		response, _ := do(t, call)
		if status = response.StatusCode; !signer.Observe(response) {
			calls--
		}
	}
	return status, sends
}

func do(t *testing.T, request *http.Request) (*http.Response, string) {
	response, err := exchangertest.NewRequest(t).Client().Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	return response, string(body)
}

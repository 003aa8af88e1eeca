package jwtbearer_test

import (
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"

	"github.com/leasegate/leasegate/exchangers"
	"github.com/leasegate/leasegate/exchangers/exchangertest"
	"github.com/leasegate/leasegate/exchangers/jwtbearer"
	"github.com/leasegate/leasegate/exchangers/oauth"
	"github.com/leasegate/leasegate/internal/idptest"
	"github.com/leasegate/leasegate/internal/testenv"
	"github.com/leasegate/leasegate/secret"
)

func account() idptest.Account {
	return idptest.Account{ID: "app", Key: idptest.RSAKey().Public(), KeyID: "k1", Secret: "password"}
}

func at(tokenURL string) *jwtbearer.Exchanger {
	e := jwtbearer.New().(*jwtbearer.Exchanger)
	e.TokenURL = exchangers.URL(tokenURL)
	return e
}

func expect(t *testing.T, server *idptest.Server, e exchangers.Exchanger, want idptest.Issued) {
	t.Helper()
	if got, ok := server.Lookup(exchangertest.Mint(t, e, exchangertest.NewRequest(t)).Value.Reveal()); !ok || got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestGoogle(t *testing.T) {
	server := idptest.Google(t, account())
	file, _ := json.Marshal(map[string]string{
		"type": "service_account", "client_email": "app", "private_key_id": "k1", "private_key": idptest.PEM(idptest.RSAKey()).Reveal(),
		"token_uri": server.URL + "/not-this-one",
	})
	e := at(server.URL + "/token")
	e.ServiceAccount, e.Scopes = secret.New(string(file)), []string{"a", "b"}
	expect(t, server, e, idptest.Issued{Client: "app", Scope: "a b"})
	e.Subject = "alice@example.com"
	expect(t, server, e, idptest.Issued{Client: "app", User: e.Subject, Scope: "a b"})

	e.ServiceAccount = secret.New(`{"type":"authorized_user"}`)
	_ = exchangertest.Fail(t, e, exchangertest.NewRequest(t), exchangers.Permanent)
}

func TestSalesforceWithEachKeyFormat(t *testing.T) {
	server, key := idptest.Salesforce(t, account()), idptest.RSAKey()
	e := at(server.URL + "/services/oauth2/token")
	e.Issuer, e.Subject, e.Audience = "app", "agent@example.com", "https://login.salesforce.com"

	jwk, _ := json.Marshal(jose.JSONWebKey{Key: key})
	pkcs1 := pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})
	_, afterCertificate := idptest.SelfSigned("app", key)
	for _, e.PrivateKey = range []secret.Value{idptest.PEM(key), secret.New(string(pkcs1)), secret.New(string(jwk)), afterCertificate} {
		expect(t, server, e, idptest.Issued{Client: "app", User: e.Subject})
	}

	public, _ := json.Marshal(jose.JSONWebKey{Key: key.Public()})
	e.Algorithm = "RS256"
	for says, unusable := range map[string]secret.Value{
		"invalid_grant": idptest.PEM(idptest.OtherRSAKey()), "cannot sign": idptest.PEM(idptest.ECKey()),
		"no private part": secret.New(string(public)), "holds no private key": secret.New("text"),
	} {
		e.PrivateKey = unusable
		if failure := exchangertest.Fail(t, e, exchangertest.NewRequest(t), exchangers.Permanent); !strings.Contains(failure.Problem, says) {
			t.Errorf("got %q, want %q in it", failure, says)
		}
	}
}

func TestBoxWithAKeyThatOpenSSLEncrypted(t *testing.T) {
	openssl, server := testenv.Program(t, "openssl"), idptest.Box(t, account())
	for cipher, prf := range map[string]string{"des3": "hmacWithSHA1", "aes-256-cbc": "hmacWithSHA256"} {
		encrypt := exec.Command(openssl, "pkcs8", "-topk8", "-v2", cipher, "-v2prf", prf, "-passout", "pass:open")
		encrypt.Stdin = strings.NewReader(idptest.PEM(idptest.RSAKey()).Reveal())
		encrypted, err := encrypt.Output()
		if err != nil {
			t.Fatal(err)
		}
		e := at(server.URL + "/oauth2/token")
		e.ClientID, e.ClientSecret, e.AuthStyle = "app", secret.New("password"), oauth.Body
		e.Issuer, e.Subject, e.Claims, e.AssertionLifetime = "app", "1234", map[string]string{"box_sub_type": "enterprise"}, 59*time.Second
		e.PrivateKey, e.Passphrase, e.KeyID = secret.New(string(encrypted)), secret.New("open"), "k1"
		expect(t, server, e, idptest.Issued{Client: "app", User: "1234"})

		for _, wrong := range []string{"", "shut"} {
			e.Passphrase = secret.New(wrong)
			if failure := exchangertest.Fail(t, e, exchangertest.NewRequest(t), exchangers.Permanent); !strings.Contains(failure.Hint, "passphrase") {
				t.Errorf("got %#v", failure)
			}
		}
	}
}

func ExampleExchanger_Validate() {
	e := jwtbearer.New().(*jwtbearer.Exchanger)
	e.Claims = map[string]string{"exp": "never"}
	fmt.Println(e.Validate())
	// Output:
	// private_key: is required
	// issuer: is required
	// claims: cannot set exp, which the exchanger sets
}

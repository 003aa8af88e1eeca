package builtin_test

import (
	"crypto"
	"testing"

	"github.com/leasegate/leasegate/exchangers"
	"github.com/leasegate/leasegate/exchangers/clientcredentials"
	"github.com/leasegate/leasegate/exchangers/exchangertest"
	"github.com/leasegate/leasegate/exchangers/jwtbearer"
	"github.com/leasegate/leasegate/exchangers/oauth"
	"github.com/leasegate/leasegate/exchangers/tokenexchange"
	"github.com/leasegate/leasegate/internal/idptest"
	"github.com/leasegate/leasegate/secret"
)

func TestAgainstZitadel(t *testing.T) {
	const password = "a+b/c="
	keys := map[string]crypto.Signer{"rsa": idptest.RSAKey(), "ec": idptest.ECKey()}
	server := idptest.StartZitadel(t, map[string]string{"agent": password, "alice": password},
		map[string]crypto.PublicKey{"rsa": keys["rsa"].Public(), "ec": keys["ec"].Public()})
	agent := client(exchangers.URL(server.TokenURL), secret.New(password))
	expect := func(t *testing.T, e exchangers.Exchanger, req exchangers.Request, want idptest.Issued) {
		t.Helper()
		token := exchangertest.Mint(t, e, req)
		if got, ok := server.Lookup(token.Value.Reveal()); !ok || got != want || token.Lifetime <= 0 {
			t.Errorf("got %+v for %v, want %+v", got, token.Lifetime, want)
		}
	}

	t.Run("client_credentials", func(t *testing.T) {
		e := &clientcredentials.Exchanger{Client: agent, Access: oauth.Access{Scopes: []string{"read", "write"}}}
		for _, e.AuthStyle = range []oauth.AuthStyle{oauth.Basic, oauth.Body} {
			expect(t, e, exchangertest.NewRequest(t), idptest.Issued{Client: "agent", Scope: "read write"})
		}
		e.AuthStyle = oauth.BasicRaw // this server decodes, so the plus sign becomes a space
		if _, err := e.Exchange(t.Context(), exchangertest.NewRequest(t)); err == nil {
			t.Error("the secret was encoded")
		}
	})
	t.Run("jwt_bearer", func(t *testing.T) {
		for issuer, key := range keys {
			e := jwtbearer.New().(*jwtbearer.Exchanger)
			e.TokenURL, e.Audience, e.Issuer, e.PrivateKey, e.Scopes = agent.TokenURL, server.Issuer, issuer, idptest.PEM(key), []string{"read"}
			expect(t, e, exchangertest.NewRequest(t), idptest.Issued{Client: issuer, Scope: "read"})
		}
	})
	t.Run("token_exchange", func(t *testing.T) {
		alice, req := &clientcredentials.Exchanger{Client: agent}, exchangertest.NewRequest(t)
		alice.ClientID = "alice"
		req.SubjectToken, req.Scopes = exchangertest.Mint(t, alice, req).Value, []string{"read"}

		e := tokenexchange.New().(*tokenexchange.Exchanger)
		e.Client = agent
		expect(t, e, req, idptest.Issued{User: "alice", Scope: "read"})
		e.ActorFromClient = true
		expect(t, e, req, idptest.Issued{Client: "agent", User: "alice", Scope: "read"})

		req.SubjectToken = secret.New("forged")
		_ = exchangertest.Fail(t, e, req, exchangers.SubjectRejected)
	})
}

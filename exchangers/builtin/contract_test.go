package builtin_test

import (
	"encoding/json"
	"net/http"
	"testing"
	"time"

	"github.com/leasegate/leasegate/exchangers"
	"github.com/leasegate/leasegate/exchangers/builtin"
	"github.com/leasegate/leasegate/exchangers/clientcredentials"
	"github.com/leasegate/leasegate/exchangers/entra"
	"github.com/leasegate/leasegate/exchangers/exchangertest"
	"github.com/leasegate/leasegate/exchangers/githubapp"
	"github.com/leasegate/leasegate/exchangers/idjag"
	"github.com/leasegate/leasegate/exchangers/jwtbearer"
	"github.com/leasegate/leasegate/exchangers/oauth"
	"github.com/leasegate/leasegate/exchangers/tokenexchange"
	"github.com/leasegate/leasegate/internal/idptest"
	"github.com/leasegate/leasegate/secret"
)

func client(provider exchangers.URL, password secret.Value) oauth.Client {
	return oauth.Client{TokenURL: provider, ClientID: "agent", ClientSecret: password}
}

func entraFlow(flow entra.Flow, username string) exchangertest.Subject {
	return exchangertest.Subject{New: func(provider exchangers.URL, password secret.Value) exchangers.Exchanger {
		return &entra.Exchanger{
			Authority: provider, TenantID: "tenant", AgentID: "agent", Scopes: []string{"api/.default"}, Flow: flow, Username: username,
			Blueprint: entra.Blueprint{BlueprintID: "blueprint", ClientSecret: password},
		}
	}}
}

func issueAs(tokenType, issuedType string) func(http.ResponseWriter, *http.Request, string) {
	return func(w http.ResponseWriter, _ *http.Request, token string) {
		_ = json.NewEncoder(w).Encode(map[string]any{"access_token": token, "token_type": tokenType, "issued_token_type": issuedType})
	}
}

func TestContract(t *testing.T) {
	key := idptest.PEM(idptest.ECKey())
	subjects := map[string]exchangertest.Subject{
		"client_credentials": {New: func(provider exchangers.URL, password secret.Value) exchangers.Exchanger {
			return &clientcredentials.Exchanger{Client: client(provider, password)}
		}},
		"client_credentials with DPoP": {Issue: issueAs("DPoP", ""), New: func(provider exchangers.URL, password secret.Value) exchangers.Exchanger {
			e := &clientcredentials.Exchanger{Client: client(provider, password)}
			e.DPoP, e.AuthStyle = true, oauth.Body
			return e
		}},
		"jwt_bearer": {New: func(provider exchangers.URL, _ secret.Value) exchangers.Exchanger {
			e := jwtbearer.New().(*jwtbearer.Exchanger)
			e.TokenURL, e.Issuer, e.PrivateKey = provider, "agent", key
			return e
		}},
		"entra_agent_id":              entraFlow(entra.Autonomous, ""),
		"entra_agent_id on_behalf_of": entraFlow(entra.OnBehalfOf, ""),
		"entra_agent_id user_fic":     entraFlow(entra.AgentUser, "agent@example.com"),
		"token_exchange": {New: func(provider exchangers.URL, password secret.Value) exchangers.Exchanger {
			return &tokenexchange.Exchanger{Client: client(provider, password), SubjectTokenType: oauth.AccessToken, ActorFromClient: true}
		}},
		"id_jag": {
			Issue: issueAs("Bearer", "urn:ietf:params:oauth:token-type:id-jag"),
			New: func(provider exchangers.URL, password secret.Value) exchangers.Exchanger {
				return &idjag.Exchanger{
					Client: client(provider, password), Target: client(provider, password),
					Access: oauth.Access{Audience: "target"}, SubjectTokenType: oauth.IDToken,
				}
			},
		},
		"github_app": {
			Issue: func(w http.ResponseWriter, _ *http.Request, token string) {
				_ = json.NewEncoder(w).Encode(map[string]any{"token": token, "expires_at": time.Now().Add(time.Hour)})
			},
			New: func(provider exchangers.URL, _ secret.Value) exchangers.Exchanger {
				return &githubapp.Exchanger{APIURL: provider, AppID: "1", InstallationID: "2", PrivateKey: key}
			},
		},
	}
	for name, kind := range builtin.Kinds() {
		if _, callsNoProvider := kind().(exchangers.Static); !callsNoProvider && subjects[name].New == nil {
			t.Errorf("%s is not put through the contract", name)
		}
	}
	for name, subject := range subjects {
		t.Run(name, func(t *testing.T) { exchangertest.Run(t, subject) })
	}
}

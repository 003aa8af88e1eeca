package idptest

import (
	"crypto"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
)

// Account is a registration that signs with an RSA key.
type Account struct {
	ID    string
	Key   crypto.PublicKey
	KeyID string
	// Secret is for providers that want a client secret as well.
	Secret string
}

// Google fakes the service-account flow, at /token.
func Google(t testing.TB, account Account) *Server {
	return start(t, "/token", func(s *Server, r *http.Request) answer {
		a, err := s.verify(r.PostForm.Get("assertion"), rules{account.Key, jose.RS256, account.ID, s.URL + "/token", time.Hour})
		switch {
		case !isBareJWTGrant(r):
			return refuse("invalid_request", "wrong fields")
		case err != nil || a.header.KeyID != account.KeyID:
			return refuse("invalid_grant", fmt.Sprint(err))
		case a.Scope == "":
			return refuse("invalid_scope", "the assertion has no scope")
		}
		return s.issue(Issued{Client: a.Issuer, User: a.Subject, Scope: a.Scope})
	})
}

// Salesforce fakes the JWT bearer flow, at /services/oauth2/token. Its replies give no lifetime.
func Salesforce(t testing.TB, account Account) *Server {
	return start(t, "/services/oauth2/token", func(s *Server, r *http.Request) answer {
		a, err := s.verify(r.PostForm.Get("assertion"), rules{account.Key, jose.RS256, account.ID, "https://login.salesforce.com", 3 * time.Minute})
		switch {
		case !isBareJWTGrant(r):
			return refuse("invalid_request", "wrong fields")
		case err != nil || !strings.Contains(a.Subject, "@"):
			return refuse("invalid_grant", fmt.Sprint(err))
		}
		reply := s.issue(Issued{Client: a.Issuer, User: a.Subject})
		delete(reply.body, "expires_in")
		return reply
	})
}

func isBareJWTGrant(r *http.Request) bool {
	return only(r.PostForm, "grant_type", "assertion") && r.PostForm.Get("grant_type") == jwtGrant && r.Header.Get("Authorization") == ""
}

// Box fakes server authentication with JWT, at /oauth2/token.
func Box(t testing.TB, account Account) *Server {
	return start(t, "/oauth2/token", func(s *Server, r *http.Request) answer {
		form := r.PostForm
		a, err := s.verify(form.Get("assertion"), rules{account.Key, jose.RS256, account.ID, s.URL + "/oauth2/token", time.Minute})
		switch {
		case !only(form, "grant_type", "assertion", "client_id", "client_secret") || form.Get("grant_type") != jwtGrant:
			return refuse("invalid_request", "wrong fields")
		case form.Get("client_id") != account.ID || form.Get("client_secret") != account.Secret:
			return refuse("invalid_client", "wrong client")
		case err != nil, a.header.KeyID != account.KeyID, len(a.ID) < 16, len(a.ID) > 128, a.BoxSubType != "enterprise" && a.BoxSubType != "user":
			return refuse("invalid_grant", fmt.Sprint(err))
		}
		reply := s.issue(Issued{Client: a.Issuer, User: a.Subject})
		reply.body["token_type"] = "bearer"
		return reply
	})
}

// GitHub fakes the installation tokens of an app that has one installation. A
// token's scope lists what it was narrowed to, sorted, and is empty for everything.
func GitHub(t testing.TB, app Account, installation string, repositories ...string) *Server {
	return start(t, "/app/installations/{id}/access_tokens", func(s *Server, r *http.Request) answer {
		var wanted struct {
			Repositories []string          `json:"repositories"`
			Permissions  map[string]string `json:"permissions"`
		}
		decoder := json.NewDecoder(r.Body)
		decoder.DisallowUnknownFields()
		bearer, isBearer := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer ")
		a, err := s.verify(bearer, rules{app.Key, jose.RS256, app.ID, "", 10 * time.Minute})
		switch {
		case err != nil || !isBearer:
			return answer{http.StatusUnauthorized, map[string]any{"message": fmt.Sprint(err)}}
		case r.PathValue("id") != installation:
			return answer{http.StatusNotFound, map[string]any{"message": "Not Found"}}
		case decoder.Decode(&wanted) != nil, slices.ContainsFunc(wanted.Repositories, func(name string) bool { return !slices.Contains(repositories, name) }):
			return answer{http.StatusUnprocessableEntity, map[string]any{"message": "Not accessible"}}
		}
		scope := wanted.Repositories
		for name, level := range wanted.Permissions {
			scope = append(scope, name+":"+level)
		}
		slices.Sort(scope)
		return answer{http.StatusCreated, map[string]any{
			"token": s.mint(Issued{Client: a.Issuer, Scope: strings.Join(scope, " ")}), "expires_at": time.Now().Add(time.Hour).UTC().Format(time.RFC3339),
		}}
	})
}

// CrossApp fakes both servers of Cross App Access, each at /token and each with one
// client, which authenticates by Basic. The target's URL is its issuer.
func CrossApp(t testing.TB, atIdP, atTarget Account) (idp, target *Server) {
	isClient := func(r *http.Request, account Account) bool {
		id, secret, _ := r.BasicAuth()
		return id == account.ID && secret == account.Secret
	}
	target = start(t, "/token", func(s *Server, r *http.Request) answer {
		grant, ok := s.find(r.PostForm.Get("assertion"), "id-jag")
		switch {
		case !isClient(r, atTarget):
			return refuse("invalid_client", "wrong client")
		case !only(r.PostForm, "grant_type", "assertion") || r.PostForm.Get("grant_type") != jwtGrant:
			return refuse("invalid_request", "wrong fields")
		case !ok:
			return refuse("invalid_grant", "not an ID-JAG")
		}
		grant.use = ""
		return s.issue(grant)
	})
	idp = start(t, "/token", func(s *Server, r *http.Request) answer {
		form := r.PostForm
		user, ok := s.find(form.Get("subject_token"), "user")
		switch {
		case !isClient(r, atIdP):
			return refuse("invalid_client", "wrong client")
		case !only(form, "grant_type", "subject_token", "subject_token_type", "requested_token_type", "audience", "resource", "scope"),
			form.Get("grant_type") != "urn:ietf:params:oauth:grant-type:token-exchange",
			form.Get("subject_token_type") != tokenType+"id_token", form.Get("requested_token_type") != tokenType+"id-jag":
			return refuse("invalid_request", "wrong fields")
		case form.Get("audience") != target.URL:
			return refuse("invalid_target", "unknown audience")
		case !ok || user.Client != atIdP.ID:
			return refuse("invalid_grant", "wrong ID token")
		}
		target.mu.Lock()
		defer target.mu.Unlock()
		reply := target.issue(Issued{Client: atTarget.ID, User: user.User, Scope: form.Get("scope"), use: "id-jag"})
		reply.body["token_type"], reply.body["issued_token_type"] = "N_A", tokenType+"id-jag"
		return reply
	})
	return idp, target
}

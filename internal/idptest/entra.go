package idptest

import (
	"cmp"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
)

// Tenant is an Entra tenant with one blueprint, which takes each credential that is set.
type Tenant struct {
	ID, Blueprint  string
	Secret         string
	Certificate    *x509.Certificate
	FederatedToken string
	// Agents maps each agent's client ID to the object ID or name of its user account, if it has one.
	Agents map[string]string
	// ExchangeScope, left out, is the public cloud's.
	ExchangeScope string
	// StepUp maps users to the claims that Conditional Access demands of them.
	StepUp map[string]string
}

// Entra fakes the token endpoint of Entra Agent ID. The server's URL is the authority.
func Entra(t testing.TB, tenant Tenant) *Server {
	tenant.ExchangeScope = cmp.Or(tenant.ExchangeScope, "api://AzureADTokenExchange/.default")
	return start(t, "/{tenant}/oauth2/v2.0/token", func(s *Server, r *http.Request) answer {
		client := r.PostForm.Get("client_id")
		_, isAgent := tenant.Agents[client]
		switch {
		case r.PathValue("tenant") != tenant.ID:
			return aadsts("invalid_request", 90002)
		case r.Header.Get("Authorization") != "", r.PostForm.Has("client_assertion") != (r.PostForm.Get("client_assertion_type") == assertionType):
			return malformed()
		case client == tenant.Blueprint:
			return tenant.firstStep(s, r)
		case isAgent:
			return tenant.agentStep(s, client, r.PostForm)
		}
		return aadsts("unauthorized_client", 700016)
	})
}

func aadsts(code string, number int) answer {
	reply := refuse(code, fmt.Sprintf("AADSTS%d: Refused.\r\nTrace ID: 0", number))
	reply.body["error_codes"] = []int{number}
	return reply
}

func malformed() answer { return aadsts("invalid_request", 900144) }

func (tenant Tenant) firstStep(s *Server, r *http.Request) answer {
	form := r.PostForm
	agent, proof := form.Get("fmi_path"), form.Get("client_assertion")
	switch {
	case !only(form, "grant_type", "client_id", "scope", "fmi_path", "client_secret", "client_assertion", "client_assertion_type"),
		form.Get("grant_type") != "client_credentials", form.Has("client_secret") == (proof != ""):
		return malformed()
	case proof == "" && form.Get("client_secret") != tenant.Secret:
		return aadsts("invalid_client", 7000215)
	case proof != "" && proof != tenant.FederatedToken && !tenant.signed(s, proof, s.URL+r.URL.Path):
		return aadsts("invalid_client", 700027)
	case form.Get("scope") != tenant.ExchangeScope:
		return aadsts("invalid_scope", 70011)
	case agent == "":
		return aadsts("invalid_request", 82008)
	}
	return s.issue(Issued{Client: agent, use: "first step"})
}

func (tenant Tenant) signed(s *Server, proof, tokenURL string) bool {
	if tenant.Certificate == nil {
		return false
	}
	a, err := s.verify(proof, rules{tenant.Certificate.PublicKey, jose.PS256, tenant.Blueprint, tokenURL, 10 * time.Minute})
	thumbprint := sha256.Sum256(tenant.Certificate.Raw)
	named := a.header.ExtraHeaders["x5t#S256"]
	return err == nil && a.Subject == tenant.Blueprint && a.ID != "" && a.NotBefore != nil &&
		(named == base64.RawURLEncoding.EncodeToString(thumbprint[:]) || named == base64.StdEncoding.EncodeToString(thumbprint[:]))
}

// grantFields lists what each grant takes beyond the fields of all.
var grantFields = map[string][]string{
	"client_credentials": nil,
	jwtGrant:             {"assertion", "requested_token_use"},
	"refresh_token":      {"refresh_token"},
	"user_fic":           {"user_federated_identity_credential", "user_id", "username"},
}

func (tenant Tenant) agentStep(s *Server, agent string, form url.Values) answer {
	grant := form.Get("grant_type")
	issued := Issued{Client: agent, Scope: form.Get("scope"), Claims: form.Get("claims")}
	fields, known := grantFields[grant]
	first, isFirst := s.find(form.Get("client_assertion"), "first step")
	switch {
	case !known, issued.Scope == "", issued.Claims != "" && !json.Valid([]byte(issued.Claims)),
		!only(form, append([]string{"grant_type", "client_id", "scope", "claims", "client_assertion", "client_assertion_type"}, fields...)...):
		return malformed()
	case !isFirst:
		return aadsts("invalid_client", 700024)
	case first.Client != agent:
		return aadsts("invalid_client", 700213)
	case grant == jwtGrant, grant == "refresh_token":
		return tenant.forUser(s, issued, form)
	case strings.Contains(issued.Scope, " ") || !strings.HasSuffix(issued.Scope, "/.default"):
		return aadsts("invalid_scope", 70011)
	case grant == "user_fic":
		if proof, ok := s.find(form.Get("user_federated_identity_credential"), "second step"); !ok || proof.Client != agent {
			return aadsts("invalid_grant", 50013)
		}
		if issued.User = form.Get("user_id") + form.Get("username"); issued.User == "" || issued.User != tenant.Agents[agent] {
			return aadsts("invalid_grant", 50034)
		}
	case issued.Scope == tenant.ExchangeScope:
		issued.use = "second step"
	}
	return s.issue(issued)
}

func (tenant Tenant) forUser(s *Server, issued Issued, form url.Values) answer {
	user, ok := s.find(form.Get("refresh_token"), "refresh")
	if form.Get("grant_type") == jwtGrant {
		if form.Get("requested_token_use") != "on_behalf_of" {
			return malformed()
		}
		if user, ok = s.find(form.Get("assertion"), "user"); !ok || user.Client != tenant.Blueprint {
			return aadsts("invalid_grant", 50013)
		}
	} else if !ok || user.Client != issued.Client {
		return aadsts("invalid_grant", 700082)
	}
	if claims, demanded := tenant.StepUp[user.User]; demanded {
		reply := aadsts("interaction_required", 50076)
		reply.body["claims"] = claims
		return reply
	}
	issued.User = user.User
	reply := s.issue(issued)
	if slices.Contains(strings.Fields(issued.Scope), "offline_access") {
		reply.body["refresh_token"] = s.mint(Issued{Client: issued.Client, User: user.User, use: "refresh"})
	}
	return reply
}

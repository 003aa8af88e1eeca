package entra

import (
	"context"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/leasegate/leasegate/exchangers"
	"github.com/leasegate/leasegate/exchangers/exchangertest"
	"github.com/leasegate/leasegate/internal/idptest"
	"github.com/leasegate/leasegate/secret"
)

const graph = "https://graph.microsoft.com/.default"

func tenantOfTwo() idptest.Tenant {
	return idptest.Tenant{ID: "tenant", Blueprint: "blueprint", Secret: "a+b/c=", Agents: map[string]string{"a": "a@example.com", "b": "user-b"}}
}

func agentOf(server *idptest.Server, id string) *Exchanger {
	e := New().(*Exchanger)
	e.Authority, e.TenantID, e.AgentID, e.Scopes = exchangers.URL(server.URL+"/"), "tenant", id, []string{graph}
	e.BlueprintID, e.ClientSecret = "blueprint", secret.New("a+b/c=")
	return e
}

func expect(t *testing.T, server *idptest.Server, e *Exchanger, req exchangers.Request, want idptest.Issued) exchangers.Token {
	t.Helper()
	token := exchangertest.Mint(t, e, req)
	if got, ok := server.Lookup(token.Value.Reveal()); !ok || got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
	return token
}

func count(server *idptest.Server, field string) (n int) {
	for _, form := range server.Forms() {
		if form.Has(field) {
			n++
		}
	}
	return n
}

func TestFirstStepIsSharedAcrossResourcesButNotAgents(t *testing.T) {
	server, req := idptest.Entra(t, tenantOfTwo()), exchangertest.NewRequest(t)
	for _, scope := range []string{graph, "https://vault.azure.net/.default"} {
		for _, id := range []string{"a", "b"} {
			req.Scopes = []string{scope}
			expect(t, server, agentOf(server, id), req, idptest.Issued{Client: id, Scope: scope})
		}
	}
	if first, all := count(server, "fmi_path"), len(server.Forms()); first != 2 || all != 6 {
		t.Errorf("%d first steps in %d requests, want 2 in 6", first, all)
	}
	rotated := agentOf(server, "a")
	rotated.ClientSecret = secret.New("wrong")
	if failure := exchangertest.Fail(t, rotated, req, exchangers.Permanent); failure.Step != "blueprint token" ||
		!strings.Contains(failure.Problem, "AADSTS7000215") || !strings.Contains(failure.Hint, "secret is wrong") {
		t.Errorf("got %#v", failure)
	}
}

func TestManyAgentsAtOnceEachGetTheirOwnToken(t *testing.T) {
	tenant := tenantOfTwo()
	for i := range 100 {
		tenant.Agents[fmt.Sprint("agent-", i)] = ""
	}
	server, req := idptest.Entra(t, tenant), exchangertest.NewRequest(t)
	var all sync.WaitGroup
	for id := range tenant.Agents {
		all.Go(func() {
			token, err := agentOf(server, id).Exchange(t.Context(), req)
			if got, _ := server.Lookup(token.Value.Reveal()); got.Client != id {
				t.Errorf("%s got the token of %q: %v", id, got.Client, err)
			}
		})
	}
	all.Wait()
}

func TestRejectedFirstStepIsReplaced(t *testing.T) {
	server, req := idptest.Entra(t, tenantOfTwo()), exchangertest.NewRequest(t)
	a, b := agentOf(server, "a"), agentOf(server, "b")
	if _, err := req.Steps.Token(t.Context(), a.firstStepKey(), func(ctx context.Context) (exchangers.Token, error) { return b.firstStep(ctx, req) }); err != nil {
		t.Fatal(err)
	}
	expect(t, server, a, req, idptest.Issued{Client: "a", Scope: graph})
	if got := len(server.Forms()); got != 4 {
		t.Errorf("%d requests, want 4: the planted token, its refusal, and both steps anew", got)
	}
}

func TestBlueprintCredentials(t *testing.T) {
	certificate, pair := idptest.SelfSigned("blueprint", idptest.RSAKey())
	tenant := tenantOfTwo()
	tenant.Certificate, tenant.FederatedToken = certificate, "federated"
	server := idptest.Entra(t, tenant)

	tokenFile := filepath.Join(t.TempDir(), "token")
	if err := os.WriteFile(tokenFile, []byte("federated\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Setenv("AZURE_FEDERATED_TOKEN_FILE", tokenFile)
	for name, blueprint := range map[string]Blueprint{
		"certificate":            {Certificate: pair},
		"certificate with chain": {Certificate: pair, SendCertificateChain: true},
		"token file":             {WorkloadIdentity: &WorkloadIdentity{TokenFile: exchangers.Path(tokenFile)}},
		"token file by default":  {WorkloadIdentity: &WorkloadIdentity{}},
	} {
		t.Run(name, func(t *testing.T) {
			e := agentOf(server, "a")
			e.Blueprint, e.BlueprintID = blueprint, "blueprint"
			expect(t, server, e, exchangertest.NewRequest(t), idptest.Issued{Client: "a", Scope: graph})
		})
	}

	_, unknown := idptest.SelfSigned("blueprint", idptest.OtherRSAKey())
	_, elliptic := idptest.SelfSigned("blueprint", idptest.ECKey())
	for says, pair := range map[string]secret.Value{"AADSTS700027": unknown, "its RSA key": elliptic, "does not hold": secret.New("text")} {
		e := agentOf(server, "a")
		e.ClientSecret, e.Certificate = secret.Value{}, pair
		if failure := exchangertest.Fail(t, e, exchangertest.NewRequest(t), exchangers.Permanent); !strings.Contains(failure.Problem, says) {
			t.Errorf("got %q, want %q in it", failure, says)
		}
	}
}

// The endpoint is App Service's, on loopback, and the request's transport dials nothing else.
func TestManagedIdentity(t *testing.T) {
	endpoint := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		query := r.URL.Query()
		switch {
		case r.Header.Get("X-Identity-Header") != "header" || query.Get("resource") != "api://AzureADTokenExchange":
			http.Error(w, "malformed", http.StatusUnauthorized)
		case query.Get("client_id") != "assigned":
			http.Error(w, `{"message":"canary"}`, http.StatusBadRequest)
		default:
			fmt.Fprintf(w, `{"access_token":"federated","token_type":"Bearer","resource":%q,"expires_on":"%d"}`, query.Get("resource"), time.Now().Unix()+3600)
		}
	}))
	defer endpoint.Close()
	t.Setenv("IDENTITY_ENDPOINT", endpoint.URL)
	t.Setenv("IDENTITY_HEADER", "header")
	t.Setenv("IDENTITY_SERVER_THUMBPRINT", "")

	tenant := tenantOfTwo()
	tenant.FederatedToken = "federated"
	server, req := idptest.Entra(t, tenant), exchangertest.NewRequest(t)
	req.Transport.Proxy = func(r *http.Request) (*url.URL, error) {
		if strings.HasPrefix(r.URL.String(), endpoint.URL) {
			t.Error("the host's own endpoint is asked through the egress proxy")
		}
		return nil, nil
	}
	e := agentOf(server, "a")
	e.ClientSecret, e.ManagedIdentity = secret.Value{}, &ManagedIdentity{ClientID: "assigned"}
	expect(t, server, e, req, idptest.Issued{Client: "a", Scope: graph})

	e.ManagedIdentity.ClientID = "unassigned"
	if failure := exchangertest.Fail(t, e, req, exchangers.Permanent); failure.Problem != "the managed identity endpoint answered 400" {
		t.Error(failure)
	}
}

func TestOnBehalfOfOutlastsTheUsersToken(t *testing.T) {
	server, req := idptest.Entra(t, tenantOfTwo()), exchangertest.NewRequest(t)
	e := agentOf(server, "a")
	e.Flow, e.Scopes = OnBehalfOf, []string{"Mail.Read"}
	want := idptest.Issued{Client: "a", User: "alice", Scope: "Mail.Read offline_access"}

	req.SubjectToken, req.Renewal = secret.New(server.SignIn("alice", "blueprint")), secret.New("lapsed")
	req.Renewal = expect(t, server, e, req, want).Renewal
	server.Revoke(req.SubjectToken.Reveal())
	req.Renewal = expect(t, server, e, req, want).Renewal
	server.Revoke(req.Renewal.Reveal())
	_ = exchangertest.Fail(t, e, req, exchangers.SubjectRejected)
}

func TestAgentsOwnUser(t *testing.T) {
	server, req := idptest.Entra(t, tenantOfTwo()), exchangertest.NewRequest(t)
	a, b := agentOf(server, "a"), agentOf(server, "b")
	a.Flow, a.Username, b.Flow, b.UserID = AgentUser, "a@example.com", AgentUser, "user-b"
	expect(t, server, a, req, idptest.Issued{Client: "a", User: "a@example.com", Scope: graph})
	expect(t, server, b, req, idptest.Issued{Client: "b", User: "user-b", Scope: graph})

	b.UserID = "a@example.com"
	if failure := exchangertest.Fail(t, b, req, exchangers.Permanent); failure.Step != "agent user token" {
		t.Error(failure)
	}
}

func TestClaimsChallenges(t *testing.T) {
	const stepUp = `{"access_token":{"acrs":{"essential":true,"value":"c1"}}}`
	tenant := tenantOfTwo()
	tenant.StepUp = map[string]string{"alice": stepUp}
	server, req := idptest.Entra(t, tenant), exchangertest.NewRequest(t)
	e := agentOf(server, "a")

	req.Challenge = `Bearer realm="", error="insufficient_claims", claims="` + base64.StdEncoding.EncodeToString([]byte(`{"access_token":{"nbf":{"value":"1"}}}`)) + `"`
	e.CAE = true
	expect(t, server, e, req, idptest.Issued{Client: "a", Scope: graph, Claims: `{"access_token":{"nbf":{"value":"1"},"xms_cc":{"values":["cp1"]}}}`})
	e.CAE = false
	for _, req.Challenge = range []string{`Bearer error="invalid_token"`, `Bearer error="insufficient_claims", claims="bnVsbA=="`} {
		expect(t, server, e, req, idptest.Issued{Client: "a", Scope: graph})
	}

	e.Flow, req.SubjectToken = OnBehalfOf, secret.New(server.SignIn("alice", "blueprint"))
	if failure := exchangertest.Fail(t, e, req, exchangers.InteractionRequired); failure.Claims != stepUp {
		t.Errorf("relayed %q", failure.Claims)
	}
	req.SubjectToken = secret.New(server.SignIn("bob", "blueprint"))
	tenant.StepUp["bob"] = fmt.Sprintf(`{"access_token":{"echo":%q}}`, req.SubjectToken.Reveal())
	if failure := exchangertest.Fail(t, e, req, exchangers.InteractionRequired); failure.Claims != "" {
		t.Errorf("relayed the user's token in %q", failure.Claims)
	}
}

func TestOnlyABadUserTokenEndsTheLease(t *testing.T) {
	for code, want := range map[int]exchangers.Failure{
		500133: exchangers.SubjectRejected, 65001: exchangers.Permanent, 700024: exchangers.Permanent, 50196: exchangers.Throttled, 70021: exchangers.Passing,
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.PostFormValue("fmi_path") != "" {
				fmt.Fprint(w, `{"access_token":"first"}`)
			} else {
				http.Error(w, fmt.Sprintf(`{"error":"invalid_grant","error_description":"AADSTS%d: No."}`, code), http.StatusBadRequest)
			}
		}))
		t.Cleanup(server.Close)
		e, req := agentOf(&idptest.Server{URL: server.URL}, "a"), exchangertest.NewRequest(t)
		e.Flow, req.SubjectToken = OnBehalfOf, secret.New("user")
		_ = exchangertest.Fail(t, e, req, want)
	}
}

func TestSovereignClouds(t *testing.T) {
	for authority, want := range map[exchangers.URL]string{
		"https://login.microsoftonline.com":        "api://AzureADTokenExchange/.default",
		"https://login.microsoftonline.us/":        "api://AzureADTokenExchangeUSGov/.default",
		"https://login.partner.microsoftonline.cn": "api://AzureADTokenExchangeChina/.default",
	} {
		if got := (&Exchanger{Authority: authority}).exchangeScope(); got != want {
			t.Errorf("%s exchanges with %s", authority, got)
		}
	}
	tenant := tenantOfTwo()
	tenant.ExchangeScope = "api://Other/.default"
	server := idptest.Entra(t, tenant)
	e := agentOf(server, "a")
	e.ExchangeScope = tenant.ExchangeScope
	expect(t, server, e, exchangertest.NewRequest(t), idptest.Issued{Client: "a", Scope: graph})
}

func TestOnePrincipalHasOneSpelling(t *testing.T) {
	const guid = "0f8fad5b-d9cb-469f-a165-70867728950e"
	for id, valid := range map[string]bool{
		guid: true, "agent-7": true, "cafe": true, "": false, guid + " ": false,
		"{" + guid + "}": false, "(" + guid + ")": false, "urn:uuid:" + guid: false, strings.ReplaceAll(guid, "-", ""): false,
		"0f8fad5bd9cb-469f-a165-70867728950e": false, "{0x0f8fad5b,0xd9cb,0x469f,{0xa1,0x65,0x70,0x86,0x77,0x28,0x95,0x0e}}": false,
	} {
		agent, user := agentOf(&idptest.Server{}, id), agentOf(&idptest.Server{}, "a")
		user.Flow, user.UserID = AgentUser, id
		if (agent.Validate() == nil) != valid || (user.Validate() == nil) != valid {
			t.Errorf("%q: %v, %v", id, agent.Validate(), user.Validate())
		}
	}
}

func TestValidate(t *testing.T) {
	for want, spoil := range map[string]func(*Exchanger){
		"username: must be written in lower": func(e *Exchanger) { e.Flow, e.Username = AgentUser, "Alice@example.com" },
		"tenant_id":                          func(e *Exchanger) { e.TenantID = "../common" },
		"one tenant":                         func(e *Exchanger) { e.TenantID = "common" },
		"client_secret: is required":         func(e *Exchanger) { e.ClientSecret = secret.Value{} },
		"give only one":                      func(e *Exchanger) { e.ManagedIdentity = &ManagedIdentity{} },
		"flow: must be autonomous":           func(e *Exchanger) { e.Flow = "obo" },
		"flow: must be user_fic":             func(e *Exchanger) { e.UserID = "user" },
	} {
		e := agentOf(&idptest.Server{}, "a")
		spoil(e)
		if err := e.Validate(); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func ExampleExchanger_Validate() {
	e := New().(*Exchanger)
	e.TenantID, e.BlueprintID, e.ClientSecret = "example.onmicrosoft.com", "blueprint", secret.New("password")
	e.AgentID = "{0f8fad5b-d9cb-469f-a165-70867728950e}"
	fmt.Println(e.Validate())
	// Output: agent_id: must be written with no spaces around it, and a GUID as 8-4-4-4-12 digits with no braces
}

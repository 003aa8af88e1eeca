package authn_test

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/leasegate/leasegate/internal/authn"
	"github.com/leasegate/leasegate/internal/authn/authntest"
	"github.com/leasegate/leasegate/lease"
	"github.com/leasegate/leasegate/secret"
)

type secrets map[string]string

func (s secrets) Resolve(ref secret.Ref) (secret.Value, error) {
	if text, ok := s[ref.Name]; ok {
		return secret.New(text), nil
	}
	return secret.Value{}, errors.New("not set")
}

func byToken(name string) *authn.Consumer {
	return &authn.Consumer{Name: name, Token: secret.Ref{Scheme: secret.Env, Name: name}}
}

func authorized(values ...string) *http.Request {
	return &http.Request{Header: http.Header{"Authorization": values}}
}

// who gives the outcome of authentication in one word.
func who(consumers *authn.Consumers, r *http.Request) string {
	switch caller, err := consumers.Authenticate(r); {
	case errors.Is(err, authn.ErrUnauthenticated):
		return "refused"
	case err != nil:
		return "unavailable"
	default:
		return caller.Consumer + "/" + caller.Subject
	}
}

func TestTokens(t *testing.T) {
	consumers := authn.NewConsumers(
		[]*authn.Consumer{byToken("unset"), byToken("empty"), byToken("a"), byToken("twin1"), byToken("twin2"), {Name: "fleet", Credat: &authn.Credat{}}},
		secrets{"empty": "", "a": "token-a", "twin1": "same", "twin2": "same"},
	)
	for _, c := range []struct {
		headers []string
		want    string
	}{
		{[]string{"Bearer token-a"}, "a/"},
		{[]string{"bearer   token-a"}, "a/"},
		{nil, "refused"},
		{[]string{"Bearer "}, "refused"},
		{[]string{"token-a"}, "refused"},
		{[]string{"Basic token-a"}, "refused"},
		{[]string{"Bearer token-"}, "refused"},
		{[]string{"Bearer token-a", "Bearer token-a"}, "refused"},
		{[]string{"Bearer same"}, "refused"},
	} {
		if got := who(consumers, authorized(c.headers...)); got != c.want {
			t.Errorf("%q: got %s, want %s", c.headers, got, c.want)
		}
	}
}

func TestTokenRotation(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := secrets{"a": "old"}
		consumers := authn.NewConsumers([]*authn.Consumer{byToken("a")}, store)
		both := func() string {
			return who(consumers, authorized("Bearer old")) + " " + who(consumers, authorized("Bearer new"))
		}
		before := both()
		store["a"] = "new"
		time.Sleep(100 * time.Millisecond)
		if after := both(); before != "a/ refused" || after != "refused a/" {
			t.Errorf("before: %s; after: %s", before, after)
		}
	})
}

func TestConsumersOfOneIssuer(t *testing.T) {
	issuer, second := authntest.NewIssuer(t), authntest.NewIssuer(t)
	consumers := authn.NewConsumers([]*authn.Consumer{
		{Name: "broken", JWT: prepared(t, authn.JWT{Issuer: issuer.URL, JWKSURL: issuer.URL + "/missing", Subjects: lease.Patterns{"lost"}})},
		{Name: "agents", JWT: prepared(t, authn.JWT{Issuer: issuer.URL, Subjects: lease.Patterns{"agent-*"}})},
		{Name: "jobs", JWT: prepared(t, authn.JWT{Issuer: issuer.URL, Audience: "jobs"})},
		{Name: "rest", JWT: prepared(t, authn.JWT{Issuer: issuer.URL})},
		{Name: "second", JWT: prepared(t, authn.JWT{Issuer: second.URL})},
	}, secrets{})
	expect := func(token, want string) {
		t.Helper()
		if got := who(consumers, authorized("Bearer "+token)); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	expect(issuer.Token("agent-1"), "agents/agent-1")
	expect(issuer.Token("agent-1", claims{"aud": "jobs"}), "jobs/agent-1")
	expect(issuer.Token("web"), "rest/web")
	if issuer.Fetches() != 1 {
		t.Errorf("%d fetches of one issuer's keys", issuer.Fetches())
	}
	expect(second.Token("agent-1"), "second/agent-1")
	expect(second.Token("agent-1", claims{"iss": issuer.URL}), "refused")
	expect(issuer.Token("lost"), "unavailable")
	if got := consumers.Issuers(); len(got) != 2 || !slices.Contains(got, issuer.URL) || !slices.Contains(got, second.URL) {
		t.Errorf("the issuers are %q", got)
	}
}

const spiffeID = "spiffe://example.org/agent/1"

func meshConsumers() *authn.Consumers {
	mesh := &authn.Consumer{Name: "mesh", MTLS: &authn.MTLS{Subjects: lease.Patterns{"spiffe://example.org/agent/*"}}}
	return authn.NewConsumers([]*authn.Consumer{byToken("a"), mesh}, secrets{"a": "token-a"})
}

func TestClientCertificates(t *testing.T) {
	ca, consumers := authntest.NewCA(t), meshConsumers()
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, who(consumers, r)) }))
	server.TLS = &tls.Config{Certificates: []tls.Certificate{ca.Server().TLS}, ClientCAs: ca.Pool, ClientAuth: tls.VerifyClientCertIfGiven}
	server.StartTLS()
	defer server.Close()

	agent := ca.HTTPClient(ca.Client(spiffeID))
	for name, c := range map[string]struct {
		client        *http.Client
		authorization []string
		want          string
	}{
		"listed":         {agent, nil, "mesh/" + spiffeID},
		"none":           {ca.HTTPClient(), nil, "refused"},
		"unlisted":       {ca.HTTPClient(ca.Client("spiffe://example.org/web")), nil, "refused"},
		"no URI":         {ca.HTTPClient(ca.Client()), nil, "refused"},
		"two URIs":       {ca.HTTPClient(ca.Client(spiffeID, spiffeID+"2")), nil, "refused"},
		"a right bearer": {agent, []string{"Bearer token-a"}, "a/"},
		"a wrong bearer": {agent, []string{"Bearer wrong"}, "refused"},
		"an empty one":   {agent, []string{"Bearer"}, "refused"},
	} {
		request := must(http.NewRequestWithContext(t.Context(), http.MethodGet, server.URL, nil))
		request.Header["Authorization"] = c.authorization
		response := must(c.client.Do(request))
		if got := string(must(io.ReadAll(response.Body))); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
		response.Body.Close()
	}
}

func TestCertificateMustBeVerifiedAndCurrent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		chain := []*x509.Certificate{authntest.NewCA(t).Client(spiffeID).TLS.Leaf}
		r := &http.Request{TLS: &tls.ConnectionState{PeerCertificates: chain}}
		unverified := who(meshConsumers(), r)
		r.TLS.VerifiedChains = [][]*x509.Certificate{chain}
		verified := who(meshConsumers(), r)
		time.Sleep(25 * time.Hour)
		if expired := who(meshConsumers(), r); unverified != "refused" || verified != "mesh/"+spiffeID || expired != "refused" {
			t.Errorf("unverified: %s; verified: %s; expired: %s", unverified, verified, expired)
		}
	})
}

func TestOperators(t *testing.T) {
	issuer := authntest.NewIssuer(t)
	operators := authn.NewOperators([]*authn.Operator{
		{Name: "ops", Token: secret.Ref{Scheme: secret.Env, Name: "ops"}, Roles: authn.Roles},
		{Name: "staff", JWT: prepared(t, authn.JWT{Issuer: issuer.URL}), Roles: []authn.Role{authn.Viewer}},
	}, secrets{"ops": "token-ops"})
	for token, want := range map[string]string{
		"token-ops":            "{ops [viewer approver revoker]} false",
		issuer.Token("user-7"): "{staff/user-7 [viewer]} false",
		"wrong":                "{ []} true",
		"":                     "{ []} true",
	} {
		principal, err := operators.Authenticate(t.Context(), token)
		if got := fmt.Sprint(principal, errors.Is(err, authn.ErrUnauthenticated)); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func BenchmarkAuthenticate(b *testing.B) {
	issuer := authntest.NewIssuer(b)
	for _, n := range []int{10, 1000} {
		all, store := []*authn.Consumer{{Name: "pods", JWT: prepared(b, authn.JWT{Issuer: issuer.URL})}}, secrets{}
		for i := range n {
			name := fmt.Sprint("c", i)
			all, store[name] = append(all, byToken(name)), "token-"+name
		}
		consumers := authn.NewConsumers(all, store)
		for kind, token := range map[string]string{"token": "token-c9", "jwt": issuer.Token("pod")} {
			b.Run(fmt.Sprintf("%s/%d", kind, n), func(b *testing.B) {
				r := authorized("Bearer " + token)
				for b.Loop() {
					must(consumers.Authenticate(r))
				}
			})
		}
	}
}

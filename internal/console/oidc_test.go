package console_test

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/leasegate/leasegate/internal/gatewaytest"
	"github.com/leasegate/leasegate/internal/redistest"
	"github.com/leasegate/leasegate/internal/testenv"
)

func singleSignOn(issuer string) string {
	return strings.ReplaceAll(`[
  {name: leads, jwt: {issuer: "ISSUER", audience: public, subjects: [id1]}},
  {name: staff, jwt: {issuer: "ISSUER", audience: public}, roles: [viewer, approver]},
  {name: office, jwt: {issuer: "ISSUER", audience: confidential}, client_secret: "file:console"},
  {name: closed, jwt: {issuer: "ISSUER", audience: unregistered}}]`, "ISSUER", issuer)
}

// startWithIssuer returns a replica, and the admin section from which another can start.
func startWithIssuer(t *testing.T, options ...gatewaytest.Option) (replica, string) {
	addr := testenv.FreeAddr(t)
	operators := singleSignOn(startIssuer(t, "http://"+addr+"/auth/callback"))
	return start(t, "listen: "+addr+", operators: "+operators, options...), withOperators(operators) + ", public_url: http://" + addr
}

// tampering replaces parameters on the way to the issuer, and on the way back.
type tampering struct{ out, back url.Values }

// throughIssuer leaves from one replica and returns to another. It returns where that sends the browser.
func (v visitor) throughIssuer(from, to replica, query string, change tampering) string {
	follow := func(method, address string, replaced url.Values) *url.URL {
		reply, body := v.send(method, address)
		next, err := reply.Location()
		if err != nil {
			panic(fmt.Sprintf("%s answered %s: %s", address, reply.Status, body))
		}
		values := next.Query()
		for name := range replaced {
			values[name] = replaced[name]
		}
		next.RawQuery = values.Encode()
		return next
	}
	login := follow(http.MethodGet, follow(http.MethodGet, from.url+"/auth/oidc?"+query, change.out).String(), nil)
	callback := follow(http.MethodGet, follow(http.MethodPost, login.String(), nil).String(), change.back)
	reply, _ := v.send(http.MethodGet, to.url+callback.RequestURI())
	landed, pageKey, _ := strings.Cut(reply.Header.Get("Location"), "#key=")
	*v.pageKey = pageKey
	return landed
}

func TestOIDCBeginsOnOneReplicaAndEndsOnAnother(t *testing.T) {
	redis := gatewaytest.WithRedis(redistest.Start(t).URL())
	here, admin := startWithIssuer(t, redis)
	there := start(t, admin, redis)
	if offered := newVisitor().session(here).Issuers; !slices.Equal(offered, []string{"leads", "office", "closed"}) {
		t.Errorf("the page offers %v", offered)
	}
	for chosen, want := range map[string]string{"leads": "staff/id2", "office": "office/id2"} {
		v := newVisitor()
		landed := v.throughIssuer(here, there, "next=/approvals/apr-1&operator="+chosen, tampering{})
		if got := v.session(here).Operator.Name; got != want || landed != "/approvals/apr-1" {
			t.Errorf("through %s: %q on %s", chosen, got, landed)
		}
	}
}

func TestOIDCRefusesWhatItDidNotAskFor(t *testing.T) {
	r, admin := startWithIssuer(t)
	for name, change := range map[string]tampering{
		"state":  {back: url.Values{"state": {"another"}}},
		"nonce":  {out: url.Values{"nonce": {"another"}}},
		"PKCE":   {out: url.Values{"code_challenge": {strings.Repeat("A", 43)}}},
		"issuer": {back: url.Values{"iss": {"https://issuer.example.com"}}},
		"denial": {back: url.Values{"error": {"access_denied"}}},
	} {
		v := newVisitor()
		if landed := v.throughIssuer(r, r, "operator=staff", change); v.session(r).Operator.Name != "" || !strings.HasPrefix(landed, "/?failed=") {
			t.Errorf("%s: signed in, and sent to %s", name, landed)
		}
	}
	for _, next := range []string{"//example.com", `/\example.com`, "https://example.com", "/\t/example.com"} {
		if landed := newVisitor().throughIssuer(r, r, "operator=staff&next="+url.QueryEscape(next), tampering{}); landed != "/" {
			t.Errorf("next=%s leads to %s", next, landed)
		}
	}

	listen := strings.Replace(admin, "127.0.0.1:0", r.Addr("admin"), 1)
	r.Reconfigure(t, configuration(r.world, strings.Replace(listen, "audience: public}", "audience: public, subjects: [id3]}", 1)))
	if landed := newVisitor().throughIssuer(r, r, "operator=staff", tampering{}); landed != "/?failed=stranger" {
		t.Errorf("someone who is no operator is sent to %s", landed)
	}
}

package console_test

import (
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/leasegate/leasegate/internal/authn/authntest"
	"github.com/leasegate/leasegate/internal/gatewaytest"
	"github.com/leasegate/leasegate/internal/redistest"
	"github.com/leasegate/leasegate/internal/testenv"
)

func TestASessionWorksAndEndsOnEveryReplica(t *testing.T) {
	redis := gatewaytest.WithRedis(redistest.Start(t).URL())
	here, there, v := start(t, withOperators(tokenOperators), redis), start(t, withOperators(tokenOperators), redis), newVisitor()
	for _, stranger := range []string{"", "not-the-token-of-anybody", gatewaytest.Token} {
		if reply := v.signIn(here, stranger); reply.StatusCode != http.StatusUnauthorized || len(reply.Cookies()) > 0 {
			t.Fatalf("%q got %s", stranger, reply.Status)
		}
	}
	cookie := v.signIn(here, rootToken).Cookies()[0]
	if !cookie.HttpOnly || cookie.SameSite != http.SameSiteStrictMode {
		t.Errorf("the cookie is %v", cookie)
	}
	if status := v.status(http.MethodGet, there.url+"/api/v1/leases"); status != http.StatusOK {
		t.Fatalf("the other replica answers %d", status)
	}
	if _, err := here.ClientWith(cookie.Value).Agents(t.Context()); err == nil {
		t.Error("the session passes for a consumer")
	}

	v.send(http.MethodDelete, here.url+"/auth/session")
	if status := newVisitor().status(http.MethodGet, there.url+"/api/v1/leases", "Cookie: "+cookie.Name+"="+cookie.Value, "X-Page-Key: "+*v.pageKey); status != http.StatusUnauthorized {
		t.Errorf("a copy of the session gets %d after signing out", status)
	}
	var logged []string
	for _, record := range here.Audit(t) {
		if record.Operator == "root" {
			logged = append(logged, record.Decision)
		}
	}
	if !slices.Equal(logged, []string{"signed_in", "signed_out"}) {
		t.Errorf("the log has %v", logged)
	}
}

func TestASessionRestsOnTheConfiguration(t *testing.T) {
	issuer := authntest.NewIssuer(t)
	operators := `[{name: root, token: "file:root"}, {name: sso, jwt: {issuer: "` + issuer.URL + `", audience: leasegate, subjects: [someone]}}]`
	edit := func(from, to string) func(*testing.T, replica) {
		return func(t *testing.T, r replica) {
			r.Reconfigure(t, configuration(r.world, withOperators(strings.Replace(operators, from, to, 1))))
		}
	}
	wait := func(d time.Duration) func(*testing.T, replica) {
		return func(_ *testing.T, r replica) { r.world.Clock.Advance(d) }
	}
	for name, c := range map[string]struct {
		token  string
		change func(*testing.T, replica)
		roles  int
	}{
		"fewer roles":      {rootToken, edit("name: root", "name: root, roles: [viewer]"), 1},
		"removed":          {rootToken, edit("name: root", "name: another"), 0},
		"rotated token":    {rootToken, func(t *testing.T, r replica) { r.WriteFile(t, "root", "a-new-token-for-the-root") }, 0},
		"seven hours":      {rootToken, wait(7 * time.Hour), 3},
		"eight hours":      {rootToken, wait(8 * time.Hour), 0},
		"expired JWT":      {issuer.Token("someone"), wait(time.Hour), 0},
		"subject removed":  {issuer.Token("someone"), edit("[someone]", "[another]"), 0},
		"another audience": {issuer.Token("someone"), edit("audience: leasegate", "audience: another"), 0},
	} {
		t.Run(name, func(t *testing.T) {
			r, v := start(t, withOperators(operators)), newVisitor()
			if v.signIn(r, c.token); len(v.session(r).Operator.Roles) != 3 {
				t.Fatal("signing in failed")
			}
			c.change(t, r)
			testenv.Eventually(t, "the session follows", func() bool { return len(v.session(r).Operator.Roles) == c.roles })
		})
	}
}

func TestOnlyThePageItselfCanActOnASession(t *testing.T) {
	r, v := start(t, withOperators(tokenOperators)), newVisitor()
	v.signIn(r, rootToken)
	release := r.url + "/api/v1/quarantines?agent=a"
	for _, headers := range [][]string{
		{"X-Page-Key: "}, {"Sec-Fetch-Site: same-site"}, {"Origin: " + r.URL()},
	} {
		for _, url := range []string{release, r.url + "/auth/session"} {
			if status := v.status(http.MethodDelete, url, headers...); status != http.StatusForbidden {
				t.Errorf("%s with %q: %d", url, headers, status)
			}
		}
	}
	if status := v.status(http.MethodDelete, release, "Sec-Fetch-Site: same-origin"); status != http.StatusNotFound {
		t.Errorf("the page's own call: %d", status)
	}
	if status := v.status(http.MethodPost, r.url+"/auth/session", "Authorization: Bearer "+viewerToken, "Sec-Fetch-Site: cross-site"); status != http.StatusForbidden {
		t.Errorf("signing in from another site: %d", status)
	}
}

func TestNeitherHalfOfASessionWorksAlone(t *testing.T) {
	r, v, other := start(t, withOperators(tokenOperators)), newVisitor(), newVisitor()
	v.signIn(r, rootToken)
	other.signIn(r, viewerToken)
	for name, half := range map[string]visitor{
		"the cookie":                    {v.Client, new(string)},
		"the key":                       {newVisitor().Client, v.pageKey},
		"the cookie with another's key": {v.Client, other.pageKey},
	} {
		if status := half.status(http.MethodGet, r.url+"/api/v1/leases"); status != http.StatusUnauthorized || half.session(r).Operator.Name != "" {
			t.Errorf("%s gets %d", name, status)
		}
	}
}

func TestBehindTLSTheCookieIsBoundToItsHost(t *testing.T) {
	r := start(t, withOperators(tokenOperators)+", public_url: https://console.example.com")
	if cookie := newVisitor().signIn(r, rootToken).Cookies()[0]; !cookie.Secure || !strings.HasPrefix(cookie.Name, "__Host-") {
		t.Errorf("the cookie is %v", cookie)
	}
}

package console_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp/kb"

	"github.com/leasegate/leasegate/crp"
	"github.com/leasegate/leasegate/internal/gatewaytest"
	"github.com/leasegate/leasegate/lease"
)

func asking(identity, scope string) crp.UseParams {
	return crp.UseParams{Service: "crm", IdentityScope: identity, Scopes: []string{scope}}
}

func (r replica) approvalURL(t *testing.T, params crp.UseParams) string {
	t.Helper()
	_, err := r.Client().Use(t.Context(), params)
	waiting, ok := errors.AsType[*crp.Error](err)
	if !ok || waiting.Code != crp.RequireApproval {
		t.Fatalf("got %v, want a request for approval", err)
	}
	return waiting.Data.ApprovalURL
}

func fingerprint(h crp.Handle) string { return lease.ID(h.Lease.ID).String() }

func TestAnOperatorsDayByKeyboard(t *testing.T) {
	r, b := start(t, withOperators(tokenOperators)), openTab(t)
	proxied := func(h crp.Handle) int { status, _ := gatewaytest.Get(t, h.ProxyBaseURL+"/"); return status }

	write := asking("writer", "write")
	write.Context = json.RawMessage(`{"Identity":"somebody else"}`)
	b.visit(r.approvalURL(t, write))
	b.signIn("not-the-token")
	b.see("[role=alert]", "No operator has that token")
	b.keys(strings.Repeat(kb.Backspace, len("not-the-token")))
	b.signIn(rootToken)
	b.see(".pair > :first-child", "Verified", "writer", "15 min")
	b.see(".claimed", "Not verified", "somebody else")
	b.press("Approve")
	b.see("main", "Approved by root")
	written := r.Use(t, write)

	parent := r.Use(t, asking("parent", "read"))
	child := r.Use(t, crp.UseParams{IdentityScope: "child", Delegation: &crp.Delegation{ParentLeaseID: parent.Lease.ID}})
	b.press("Overview")
	b.see(".tile", "3")
	proxied(child)
	b.await("document.querySelector('.plot .headline strong').innerText === '1'")

	b.press("Leases")
	b.see("tr:has(.guide)", fingerprint(child))
	b.search("parent")
	b.press("Revoke all")
	b.see("dialog", "2 leases will end", fingerprint(parent), fingerprint(child))
	if proxied(child) != http.StatusOK {
		t.Error("the lease ended before the operator had agreed")
	}
	b.press("Revoke")
	if b.see("main", "No live lease matches"); proxied(child) != http.StatusForbidden {
		t.Error("the lease outlived its revocation")
	}

	b.press("Quarantines")
	b.see("main", "No agent is quarantined")
	b.search("writer")
	b.see("dialog", fingerprint(written))
	b.press("Quarantine")
	b.see("main tbody", "writer", "root")
	b.press("Release")
	b.see("dialog", "Release writer?")
	b.press("Release")
	b.see("main", "No agent is quarantined")

	r.world.OnMint(func(w http.ResponseWriter, _ *http.Request) bool { w.WriteHeader(http.StatusBadGateway); return true })
	b.press("Services")
	b.see("main", "This replica", "Healthy")
	_, _ = r.Client().Use(t.Context(), asking("unlucky", "read"))
	b.see("main", "Failing")
	b.press("Replicas")
	b.see("main", "Whole fleet", r.Broker().Config().Hash[:8])
	b.press("Audit")
	b.see("h1", "Audit")
	b.search("released")
	b.await("document.querySelectorAll('tbody tr').length === 1")
	b.see("tbody", "operator root", "writer")

	b.press("Sign out")
	b.see("h1", "Sign in")
}

func TestAViewerSeesAgentsTextAsTextAndNoSecret(t *testing.T) {
	r, b := start(t, withOperators(tokenOperators)), openTab(t)
	const markup = `<img src=x onerror=alert(1)>`
	first := r.Use(t, asking("first", "read"))
	params := asking(markup+first.Lease.ID, "read")
	params.Context = json.RawMessage(fmt.Sprintf(`{%q:"\u202e%s","href":%q}`, markup, first.ProxyBaseURL, gatewaytest.Token))
	held := r.Use(t, params)
	params.Scopes = []string{"write"}
	approval := r.approvalURL(t, params)
	must(r.Client().PutAgent(t.Context(), markup, crp.Registration{Attributes: map[string]string{"key": first.Lease.ID}}))
	must(r.Broker().Quarantine(t.Context(), "root", markup, first.Lease.ID))

	b.visit(r.url)
	b.signIn(viewerToken)
	b.see("h1", "Overview")
	for _, page := range []string{"/agents", "/leases", "/leases/" + fingerprint(held), "/approvals", "/quarantines", "/audit", strings.TrimPrefix(approval, r.url)} {
		b.visit(r.url + page)
		b.see("main", markup, "[lease "+fingerprint(first)+"]")
		html := b.value("document.documentElement.outerHTML + document.cookie")
		for _, unwanted := range append(r.world.Tokens(), first.Lease.ID, held.Lease.ID, gatewaytest.Token, viewerToken, "leasegate-session", "\u202e") {
			if strings.Contains(html, unwanted) {
				t.Errorf("%s holds %q", page, unwanted)
			}
		}
		if extra := b.value("[...document.querySelectorAll('main img, main button:not(form *)')].map(e => e.outerHTML)"); extra != "" {
			t.Errorf("%s has %s", page, extra)
		}
	}
	b.see(".claimed", `\u{202e}`)
	if outside := b.value("performance.getEntriesByType('resource').map(e => e.name).filter(url => !url.startsWith(origin))"); outside != "" {
		t.Errorf("it loaded %s", outside)
	}

	r.world.Clock.Advance(24 * time.Hour)
	b.press("Leases")
	b.see("h1", "Sign in")
}

func TestSingleSignOnLandsOnTheApproval(t *testing.T) {
	r, _ := startWithIssuer(t)
	b := openTab(t)
	b.visit(r.approvalURL(t, asking("writer", "write")))
	b.press("Single sign-on: leads")
	b.press("Continue")
	b.press("Deny")
	b.see("main", "Denied by staff/id2")
	if left := b.value("location.hash"); left != "" {
		t.Errorf("the address still ends in %s", left)
	}
}

func TestEveryPageIsUnderAStrictPolicy(t *testing.T) {
	r := start(t, withOperators(tokenOperators))
	for _, path := range []string{"/", "/approvals/apr-1", "/assets/page.html", "/assets/logo.svg"} {
		reply, _ := newVisitor().send(http.MethodGet, r.url+path)
		policy := reply.Header.Get("Content-Security-Policy")
		for _, part := range []string{"default-src 'none'", "script-src 'self';", "frame-ancestors 'none'", "require-trusted-types-for 'script'"} {
			if reply.StatusCode != http.StatusOK || !strings.Contains(policy, part) || strings.Contains(policy, "unsafe") {
				t.Errorf("%s: %s with %q", path, reply.Status, policy)
			}
		}
	}
}

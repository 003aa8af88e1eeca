package admin_test

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/leasegate/leasegate/crp"
	"github.com/leasegate/leasegate/internal/admin"
	"github.com/leasegate/leasegate/internal/audit"
	"github.com/leasegate/leasegate/internal/authn"
	"github.com/leasegate/leasegate/internal/authn/authntest"
	"github.com/leasegate/leasegate/internal/gatewaytest"
	"github.com/leasegate/leasegate/internal/redistest"
	"github.com/leasegate/leasegate/internal/testenv"
)

func TestEveryRouteNeedsOneOfItsRoles(t *testing.T) {
	r := start(t)
	refused := map[string]int{}
	for route, roles := range admin.Routes() {
		for _, stranger := range []string{"", "not-the-token-of-anybody", gatewaytest.Token} {
			if status, _ := r.call(stranger, route); status != http.StatusUnauthorized {
				t.Errorf("%s with %q: %d", route, stranger, status)
			}
		}
		for _, role := range []authn.Role{authn.Viewer, authn.Approver, authn.Revoker} {
			status, body := r.call(tokenOf(string(role)), route)
			if status == http.StatusUnauthorized || (status == http.StatusForbidden) == slices.Contains(roles, role) {
				t.Errorf("%s as %s: %d %s", route, role, status, body)
			}
			if status == http.StatusForbidden {
				refused[string(role)]++
			}
		}
	}
	for _, record := range r.Audit(t) {
		if record.Decision == "role_required" {
			refused[record.Operator]--
		}
	}
	if fmt.Sprint(refused) != "map[approver:0 revoker:0 viewer:0]" {
		t.Errorf("refusals without the operator's name: %v", refused)
	}
	testenv.Eventually(t, "strangers are audited", func() bool {
		return slices.ContainsFunc(r.Audit(t), func(r audit.Record) bool { return r.Via == "admin" && r.Decision == "unauthenticated" })
	})
}

func TestOperatorsFollowAReload(t *testing.T) {
	r, issuer := start(t), authntest.NewIssuer(t)
	r.Reconfigure(t, r.world.Services()+strings.Replace(settings, `{name: viewer, token: "file:viewer"`, `{name: sso, jwt: {issuer: "`+issuer.URL+`", audience: leasegate}`, 1))
	if status, _ := r.call(tokenOf("viewer"), "GET /me"); status != http.StatusUnauthorized {
		t.Errorf("a removed operator got %d", status)
	}
	if _, body := r.call(issuer.Token("someone"), "GET /me"); body != `{"name":"sso/someone","roles":["viewer"]}`+"\n" {
		t.Errorf("an added operator got %s", body)
	}
}

func TestActionsHoldOnAnotherReplicaAndNameTheirOperator(t *testing.T) {
	redis := gatewaytest.WithRedis(redistest.Start(t).URL())
	here, there := start(t, redis), start(t, redis)
	read := func(h crp.Handle) int { status, _ := gatewaytest.Get(t, h.ProxyBaseURL+"/"); return status }

	here.ask("POST /approvals/" + there.pending(writing("writer", "{}")) + "/approve")
	there.Use(t, writing("writer", "{}"))

	rogue, bystander := there.lease("rogue"), there.lease("bystander")
	here.ask(`POST /quarantines {"agent":"rogue"}`)
	if read(rogue) != http.StatusForbidden || read(bystander) != http.StatusOK {
		t.Error("the quarantine did not stop exactly its agent")
	}
	here.ask("DELETE /quarantines?agent=rogue")
	again := there.lease("rogue")
	if here.ask(`POST /revocations {"fingerprint":"` + fingerprint(again) + `"}`); read(again) != http.StatusForbidden {
		t.Error("a revoked lease works")
	}

	var done []string
	for _, record := range here.ask("GET /audit?text=ROOT").Records {
		done = append(done, record.Operator+" "+record.Event+" "+record.Identity)
	}
	if want := []string{"root revoke rogue", "root quarantine rogue", "root quarantine rogue", "root approval writer"}; !slices.Equal(done, want) {
		t.Errorf("the log has %q", done)
	}
}

func TestAPreviewIsWhatTheRevocationEnds(t *testing.T) {
	for pick, want := range map[string]int{"identity=middle": 4, "identity=top": 4, "service=crm": 5, "consumer=test": 6, "fingerprint=": 3} {
		t.Run(pick, func(t *testing.T) {
			r := start(t)
			middle := r.delegate(r.lease("top"), "middle")
			r.delegate(r.delegate(middle, "bottom"), "middle")
			r.lease("middle")
			r.Use(t, crp.UseParams{Service: "models"})
			if pick == "fingerprint=" {
				pick += fingerprint(middle)
			}

			preview, shown := r.ask("GET /revocations/preview?"+pick), []string{}
			for _, l := range preview.Leases {
				shown = append(shown, l.Fingerprint)
			}
			name, value, _ := strings.Cut(pick, "=")
			ended := r.ask(fmt.Sprintf("POST /revocations {%q:%q}", name, value)).AffectedLeases
			slices.Sort(shown)
			if slices.Sort(ended); preview.Count != want || !slices.Equal(shown, ended) {
				t.Errorf("want %d: showed %d, %v, and ended %v", want, preview.Count, shown, ended)
			}
		})
	}
}

func TestPagesKeepTreesWhole(t *testing.T) {
	r := start(t)
	const trees = 60
	for range trees {
		r.delegate(r.delegate(r.lease("top"), "middle"), "bottom")
	}
	for filter, size := range map[string]int{"": 3, "identity=middle": 2} {
		tops, pages := map[string]int{}, 0
		for page := (answer{}); pages == 0 || page.Cursor != ""; pages++ {
			page = r.ask("GET /trees?" + filter + "&cursor=" + url.QueryEscape(page.Cursor))
			for _, tree := range page.Trees {
				if tops[tree.Leases[0].Fingerprint]++; tree.Count != size || len(tree.Leases) != size || tops[tree.Leases[0].Fingerprint] > 1 {
					t.Fatalf("%q: got %+v", filter, tree)
				}
			}
		}
		if len(tops) != trees || pages < 2 {
			t.Errorf("%q: %d trees on %d pages", filter, len(tops), pages)
		}
	}
}

func TestNoReplyHoldsWhatAnAgentLetSlip(t *testing.T) {
	r := start(t)
	id, jwt := r.lease("first").Lease.ID, authntest.NewOfflineIssuer(t, "issuer").Token("user")
	context := fmt.Sprintf(`{%q:["\u006c%s","lease%%2D%s"],"mine":%q,"user":%q}`, id, id[1:], id[6:], gatewaytest.Token, jwt)
	params := writing("agent "+id, context)
	approval := r.pending(params)
	params.Scopes = []string{"read"}
	held := r.Use(t, params)
	must(r.Client().PutAgent(t.Context(), id, crp.Registration{Attributes: map[string]string{"key": gatewaytest.Token}}))
	r.ask(`POST /quarantines {"agent":"other","reason":"` + id + `"}`)

	for _, path := range []string{"/leases", "/leases/" + fingerprint(held), "/trees", "/revocations/preview", "/approvals", "/approvals/" + approval, "/agents", "/quarantines", "/audit"} {
		_, body := r.call(tokenOf("viewer"), "GET "+path)
		if !strings.Contains(body, "[lease ") {
			t.Errorf("%s shows no fingerprint in the ID's place: %s", path, body)
		}
		for _, secret := range []string{id[6:], held.Lease.ID[6:], gatewaytest.Token, jwt[len(jwt)-20:]} {
			if strings.Contains(body, secret) {
				t.Errorf("%s shows %s", path, secret)
			}
		}
	}
	if found := r.ask("GET /audit?text=" + gatewaytest.Token[:20]).Records; len(found) > 0 {
		t.Errorf("a search confirms the beginning of a masked token: %v", found)
	}
}

func TestBadRequestsNameTheirFault(t *testing.T) {
	r := start(t)
	for request, want := range map[string]string{
		"GET /leases?limit=0":                    "limit: must be",
		"GET /leases?cursor=x":                   "cursor:",
		"GET /leases/short":                      "16 hexadecimal",
		"GET /leases/0123456789abcdef":           "no such lease",
		"GET /audit?event=party":                 "event:",
		"GET /audit?cursor=yesterday":            "cursor:",
		"GET /nothing":                           "no such path",
		"PUT /leases":                            "method",
		"POST /revocations":                      "exactly one",
		`POST /revocations {"servce":"crm"}`:     "servce: is not a known field",
		`POST /revocations {"subject":"s"}`:      "exactly one",
		`POST /quarantines {}`:                   "name is empty",
		"POST /approvals/apr-0/approve":          "no such approval",
		"DELETE /quarantines?agent=never-barred": "no such quarantine",
	} {
		if status, body := r.call(tokenOf("root"), request); status/100 != 4 || !strings.Contains(body, want) {
			t.Errorf("%s: %d %s", request, status, body)
		}
	}
}

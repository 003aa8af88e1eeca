package policy_test

import (
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/goccy/go-yaml"

	"github.com/leasegate/leasegate/crp"
	"github.com/leasegate/leasegate/internal/policy"
	"github.com/leasegate/leasegate/lease"
)

type (
	request  = policy.Request
	decision = policy.Decision
)

const (
	open = `{name: open, consumer: pods, services: ["*"], identities: ["*"]}`
	guid = "3f2504e0-4f89-11d3-9a0c-0305e82c3301"
)

var readWrite = []string{"read", "write"}

func parse(t testing.TB, grants string) []policy.Grant {
	t.Helper()
	var parsed []policy.Grant
	if err := yaml.UnmarshalWithOptions([]byte("["+grants+"]"), &parsed, yaml.Strict()); err != nil {
		t.Fatal(err)
	}
	return parsed
}

func compile(t testing.TB, grants string) *policy.Policy {
	t.Helper()
	p, problems := policy.Compile(parse(t, grants))
	if problems != nil {
		t.Fatal(problems)
	}
	return p
}

// ofPods fills in what most requests here share.
func ofPods(req request) request {
	if req.Caller.Consumer == "" {
		req.Caller.Consumer = "pods"
	}
	if req.Service == "" {
		req.Service = "crm"
	}
	if req.Classification == "" {
		req.Classification = crp.Confidential
	}
	return req
}

func allowed(grant string, scopes ...string) decision {
	return decision{Effect: policy.Allow, Grant: grant, Scopes: scopes}
}

func named(d decision) decision {
	d.MayName = true
	return d
}

var (
	denied       = decision{Effect: policy.Deny}
	deniedScopes = decision{Effect: policy.Deny, ForScopes: true}
	barred       = decision{Effect: policy.Deny, Grant: "r"}
	quarantined  = decision{Effect: policy.Quarantine, Grant: "r"}
)

type decideCase struct {
	name, grants string
	req          request
	want         decision
}

func runCases(t *testing.T, cases []decideCase) {
	t.Helper()
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			got := compile(t, c.grants).Decide(ofPods(c.req))
			if (got.Reason == "") != (got.Effect == policy.Allow) {
				t.Errorf("effect %s has the reason %q", got.Effect, got.Reason)
			}
			if got.Reason = ""; !reflect.DeepEqual(got, c.want) {
				t.Errorf("got %+v, want %+v", got, c.want)
			}
		})
	}
}

func TestAllowGrants(t *testing.T) {
	const bare = `{name: a, consumer: pods, services: [crm]}`
	const self = `{name: a, consumer: pods, services: [crm], identities: [self]}`
	runCases(t, []decideCase{
		{"no grants", ``, request{}, denied},
		{"default name", `{consumer: x, services: [crm]}, {consumer: pods, services: [crm]}`, request{}, allowed("grants[1]")},
		{"first match is cited", open + "," + bare, request{}, allowed("open")},
		{"another consumer", bare, request{Caller: lease.Caller{Consumer: "other"}}, denied},
		{"another service", bare, request{Service: "crm2"}, denied},
		{"service in another letter case", bare, request{Service: "CRM"}, denied},
		{"star inside a service", `{name: a, consumer: pods, services: ["c*m"]}`, request{}, allowed("a")},
		{"identities left out", bare, request{Identity: "agent-1"}, denied},
		{"identities left out, own identity", bare, request{Identity: "me", Self: "me"}, denied},
		{"naming none needs no identities", self, request{}, allowed("a")},
		{"self", self, request{Identity: "me", Self: "me"}, named(allowed("a"))},
		{"self is not another", self, request{Identity: "you", Self: "me"}, denied},
		{"self is never a literal", self, request{Identity: "self", Self: "me"}, denied},
		{"self in two spellings", self, request{Identity: strings.ToUpper(guid), Self: guid}, named(allowed("a"))},
		{"own identity does not lend its grant", `{consumer: pods, services: [crm], identities: [me]}`, request{Identity: "you", Self: "me"}, denied},
		{"at the classification", `{name: a, consumer: pods, services: [crm], max_classification: confidential}`, request{}, allowed("a")},
		{"above the classification", `{consumer: pods, services: [crm], max_classification: internal}`, request{}, denied},
		{"fields of two grants do not mix", bare + `,{consumer: pods, services: [mail], identities: [you]}`, request{Identity: "you"}, named(denied)},
	})
}

func TestScopes(t *testing.T) {
	const read = `{name: read, consumer: pods, services: [crm], scopes: [read]}`
	const write = `{name: write, consumer: pods, services: [crm], scopes: ["wr*"]}`
	const briefWrite = `{name: write, consumer: pods, services: [crm], scopes: [write], when: "request.lifetime <= 60"}`
	runCases(t, []decideCase{
		{"none asked is all", open, request{Offered: readWrite}, allowed("open", "read", "write")},
		{"none asked is all that is granted", read, request{Offered: readWrite}, allowed("read", "read")},
		{"grants add up", write + "," + read, request{Offered: readWrite}, allowed("write", "read", "write")},
		{"sorted and distinct", open, request{Offered: readWrite, Scopes: []string{"write", "read", "write"}}, allowed("open", "read", "write")},
		{"cites a grant that gives something", write + "," + read, request{Offered: readWrite, Scopes: []string{"read"}}, allowed("read", "read")},
		{"not granted", read, request{Offered: readWrite, Scopes: readWrite}, deniedScopes},
		{"not offered", open, request{Offered: readWrite, Scopes: []string{"admin"}}, deniedScopes},
		{"asked of a service that has none", open, request{Scopes: []string{"read"}}, deniedScopes},
		{"nothing left", read, request{Offered: []string{"write"}}, deniedScopes},
		{"a service without scopes", read, request{}, allowed("read")},
		{"no grant is not about scopes", ``, request{Offered: readWrite, Scopes: []string{"admin"}}, denied},
		{"a false condition gives no scope", briefWrite + "," + read, request{Offered: readWrite, Lifetime: time.Hour}, allowed("read", "read")},
		{"a false condition alone", briefWrite, request{Offered: readWrite, Lifetime: time.Hour}, denied},
		{"conditions see effective scopes", `{consumer: pods, services: [crm], when: "!('write' in request.scopes)"}`, request{Offered: readWrite}, denied},
		{
			"so do restrictions", open + `,{name: r, effect: require_approval, when: "'write' in request.scopes"}`, request{Offered: readWrite},
			decision{Effect: policy.RequireApproval, Grant: "r", Scopes: readWrite},
		},
	})
}

func TestRestrictions(t *testing.T) {
	with := func(fields string) string { return open + ",{name: r, " + fields + "}" }
	runCases(t, []decideCase{
		{"left out matches everything", with(`effect: deny`), request{}, barred},
		{"approval is no allow", `{effect: require_approval}`, request{}, denied},
		{"another consumer's", with(`effect: deny, consumer: other`), request{}, allowed("open")},
		{"by identity", with(`effect: deny, identities: [you]`), request{Identity: "you", Self: "me"}, named(barred)},
		{"by own identity", with(`effect: deny, identities: [me]`), request{Identity: "you", Self: "me"}, named(barred)},
		{"naming none escapes nothing", with(`effect: deny, identities: [me]`), request{Self: "me"}, barred},
		{"nor does it escape self", with(`effect: deny, identities: [self]`), request{Self: "me"}, barred},
		{"self is not another", with(`effect: deny, identities: [self]`), request{Identity: "you", Self: "me"}, named(allowed("open"))},
		{"a star needs some identity", with(`effect: deny, identities: ["*"]`), request{}, allowed("open")},
		{"GUID in the grant's capitals", with(`effect: deny, identities: ["3F25*"]`), request{Identity: guid}, named(barred)},
		{"GUID in the request's capitals", with(`effect: deny, when: "request.identity == '` + guid + `'"`), request{Identity: strings.ToUpper(guid)}, named(barred)},
		{"any granted scope", with(`effect: deny, scopes: [write]`), request{Offered: readWrite}, barred},
		{"no granted scope", with(`effect: deny, scopes: [write]`), request{Offered: readWrite, Scopes: []string{"read"}}, allowed("open", "read")},
		{"up to a classification", with(`effect: deny, max_classification: confidential`), request{}, barred},
		{"not above it", with(`effect: deny, max_classification: internal`), request{}, allowed("open")},
		{"deny beats approval", with(`effect: deny`) + `,{effect: require_approval}`, request{}, barred},
		{"quarantine beats deny", `{effect: deny},` + with(`effect: quarantine`) + `,{effect: deny}`, request{}, quarantined},
		{"deny beats a scope refusal", with(`effect: deny`), request{Scopes: []string{"admin"}}, barred},
		{"failure denies", with(`effect: require_approval, when: "request.context.risk > 1"`), request{}, barred},
		{"failure never quarantines", with(`effect: quarantine, when: "request.context.risk > 1"`), request{}, barred},
		{"failure in an allow grant denies", with(`consumer: pods, services: [crm], when: "agent.team == 'a'"`), request{}, barred},
		{"failure elsewhere does not", with(`effect: deny, services: [mail], when: "agent.team == 'a'"`), request{}, allowed("open")},
	})
}

func TestTripwire(t *testing.T) {
	const wire = `{name: r, effect: quarantine, services: [crm]},`
	const confined = wire + `{consumer: pods, services: [mail], identities: ["*"], when: "request.identity == caller.subject"}`
	me := lease.Caller{Subject: "me"}
	runCases(t, []decideCase{
		{"needs no allow grant", wire, request{Identity: "you"}, quarantined},
		{"may name, by another service", wire + `{consumer: pods, services: [mail], identities: ["y*"]}`, request{Identity: "you"}, named(quarantined)},
		{"may name itself", wire + `{consumer: pods, services: [mail], identities: [self]}`, request{Identity: "me", Self: "me"}, named(quarantined)},
		{"another consumer may name", wire + `{consumer: other, services: [crm], identities: [you]}`, request{Identity: "you"}, quarantined},
		{"a condition lets it name", confined, request{Caller: me, Identity: "me"}, named(quarantined)},
		{"a condition keeps it from naming", confined, request{Caller: me, Identity: "you"}, quarantined},
		{"on a scope that is not offered", `{name: r, effect: quarantine, scopes: [admin]}`, request{Scopes: []string{"admin"}}, quarantined},
		{
			"not on a scope neither asked nor given", `{effect: quarantine, scopes: [write]}, {consumer: pods, services: [crm], when: "false"}`,
			request{Offered: readWrite}, denied,
		},
	})
}

func TestVisible(t *testing.T) {
	when := func(condition string) string { return `{consumer: pods, services: [crm], when: "` + condition + `"}` }
	for name, c := range map[string]struct {
		grants string
		want   []string
	}{
		"no grant":                   {``, nil},
		"whatever the identities":    {`{consumer: pods, services: [crm], identities: [you], scopes: [read]}`, []string{"read"}},
		"no scope in common":         {`{consumer: pods, services: [crm], scopes: [admin]}`, nil},
		"too sensitive":              {`{consumer: pods, services: [crm], max_classification: public}`, nil},
		"for this caller's claims":   {when("caller.claims.team == 'a'"), readWrite},
		"for other claims":           {when("caller.claims.team == 'b' && request.lifetime < 60"), nil},
		"depending on the request":   {when("request.context.ticket != '' && agent.tier == 'x' && request.lifetime > 5"), readWrite},
		"behind an approval":         {open + `,{effect: require_approval}`, readWrite},
		"denied":                     {open + `,{effect: deny, services: [crm]}`, nil},
		"denied to this caller":      {open + `,{effect: deny, identities: [me]}`, nil},
		"denied only as itself":      {open + `,{effect: deny, identities: [self]}`, readWrite},
		"denied in part":             {open + `,{effect: deny, scopes: [write]}`, []string{"read"}},
		"denied only for short ones": {open + `,{effect: deny, when: "request.lifetime < 60"}`, readWrite},
	} {
		req := ofPods(request{Caller: lease.Caller{Claims: json.RawMessage(`{"team":"a"}`)}, Self: "me", Offered: readWrite})
		if got, ok := compile(t, c.grants).Visible(req); !slices.Equal(got, c.want) || ok != (c.want != nil) {
			t.Errorf("%s: got %q, %v; want %q", name, got, ok, c.want)
		}
	}
	if _, ok := compile(t, open).Visible(ofPods(request{})); !ok {
		t.Error("a service without scopes is hidden")
	}
}

func TestExplainGivesEachGrantsReason(t *testing.T) {
	p := compile(t, `
		{consumer: other, services: [crm]},
		{consumer: pods, services: [mail]},
		{consumer: pods, services: [crm]},
		{effect: deny, max_classification: public},
		{effect: deny, scopes: [write]},
		{effect: deny, when: "request.depth > 0"},
		{effect: deny, when: "agent.classified == 'x'"},`+open)
	got, steps := p.Explain(ofPods(request{Identity: "you", Offered: readWrite, Scopes: []string{"read"}}))
	want := [][2]string{
		{"consumer", `"other"`}, {"services", `"mail"`}, {"identities", "no identity"}, {"max_classification", "above public"},
		{"scopes", `"write"`}, {"when", "is false"}, {"when", "no such key: classified"}, {"", ""},
	}
	for i, step := range steps {
		if step.Field != want[i][0] || !strings.Contains(step.Why, want[i][1]) || step.Matched != (step.Field == "") {
			t.Errorf("step %d is %+v, want %q", i, step, want[i])
		}
	}
	if got.Grant != "grants[6]" || strings.Contains(got.Reason, "classified") {
		t.Errorf("the caller is told %+v", got)
	}
}

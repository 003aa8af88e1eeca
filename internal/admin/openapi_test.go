package admin_test

import (
	"encoding/json"
	"maps"
	"net/http"
	"net/url"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/goccy/go-yaml"
	"github.com/google/jsonschema-go/jsonschema"

	"github.com/leasegate/leasegate/crp"
	"github.com/leasegate/leasegate/internal/admin"
	"github.com/leasegate/leasegate/internal/authn"
)

type (
	description struct {
		Paths      map[string]map[string]operation
		Components struct {
			Schemas    map[string]*jsonschema.Schema
			Parameters map[string]parameter
		}
	}
	operation struct {
		Roles       []authn.Role `json:"x-roles"`
		Parameters  []parameter
		RequestBody message
		Responses   map[string]message
	}
	parameter struct {
		Ref      string `json:"$ref"`
		Name, In string
	}
	message struct {
		Content map[string]struct{ Schema *jsonschema.Schema }
	}
)

func readDescription() (d description) {
	document := string(must(yaml.YAMLToJSON(must(os.ReadFile("../../docs/openapi.yaml")))))
	must(d, json.Unmarshal([]byte(strings.ReplaceAll(document, "#/components/schemas/", "#/$defs/")), &d))
	for _, schema := range d.Components.Schemas {
		closeMembers(schema)
	}
	return d
}

// closeMembers makes a member that the description lacks an error.
func closeMembers(s *jsonschema.Schema) {
	for _, inner := range append(slices.Collect(maps.Values(s.Properties)), s.Items) {
		if inner == nil {
			continue
		}
		if closeMembers(inner); inner.Ref != "" || inner.Properties != nil {
			inner.UnevaluatedProperties = nothing()
		}
	}
}

func nothing() *jsonschema.Schema { return &jsonschema.Schema{Not: &jsonschema.Schema{}} }

func (d description) validate(ref, document string) error {
	root := &jsonschema.Schema{Ref: ref, Defs: d.Components.Schemas, UnevaluatedProperties: nothing()}
	var value any
	must(value, json.Unmarshal([]byte(document), &value))
	return must(root.Resolve(nil)).Validate(value)
}

func (d description) operations() map[string]operation {
	operations := map[string]operation{}
	for path, methods := range d.Paths {
		for method, o := range methods {
			operations[strings.ToUpper(method)+" "+path] = o
		}
	}
	return operations
}

func (d description) queryNames(o operation) (names []string) {
	for _, p := range o.Parameters {
		if p.Ref != "" {
			p = d.Components.Parameters[strings.TrimPrefix(p.Ref, "#/components/parameters/")]
		}
		if p.In == "query" {
			names = append(names, p.Name)
		}
	}
	return slices.Sorted(slices.Values(names))
}

func TestOpenAPIHasTheRoutesAndTheirRoles(t *testing.T) {
	described := map[string][]authn.Role{}
	for route, o := range readDescription().operations() {
		described[route] = o.Roles
	}
	if served := admin.Routes(); !reflect.DeepEqual(described, served) {
		t.Errorf("described %v\nserved    %v", described, served)
	}
}

func TestOpenAPIDescribesWhatIsSentAndAnswered(t *testing.T) {
	d, r := readDescription(), start(t)
	parent := r.Use(t, crp.UseParams{
		Service: "crm", IdentityScope: "a", Scopes: []string{"read"}, Context: json.RawMessage(`{"purpose":"test"}`),
		Limits: &crp.Limits{Uses: new(int64(9)), RatePerMinute: new(int64(9)), Concurrency: new(int64(9)), Routes: []string{"GET /x"}},
	})
	child := r.delegate(parent, "b")
	r.delegate(child, "c")
	must(r.Client().PutAgent(t.Context(), "a", crp.Registration{Attributes: map[string]string{"team": "x"}}))
	yes, no := r.pending(writing("a", `{"why":1}`)), r.pending(writing("b", "{}"))

	const picks = "identity=a&consumer=test&subject=&service=crm"
	unused := d.operations()
	for _, request := range []string{
		"GET /me", "GET /overview", "GET /activity", "GET /services", "GET /replicas", "GET /agents?cursor=&limit=1",
		"GET /leases?cursor=&limit=1&" + picks, "GET /trees?cursor=&" + picks, "GET /leases/" + fingerprint(child),
		"GET /revocations/preview?fingerprint=&" + picks,
		"GET /approvals", "GET /approvals/" + yes, "POST /approvals/" + yes + "/approve", "POST /approvals/" + no + "/deny",
		`POST /revocations {"identity":"b","reason":"rotation","detail":"a note"}`,
		`POST /quarantines {"agent":"a","reason":"a note"}`, "GET /quarantines", "DELETE /quarantines?agent=a",
		"GET /audit?identity=a&consumer=&service=&lease=&event=&text=&cursor=&limit=2",
	} {
		parts := append(strings.SplitN(request, " ", 3), "")
		target := must(url.Parse(parts[1]))
		route := parts[0] + " " + regexp.MustCompile(`[0-9a-f]{16}$`).ReplaceAllString(
			regexp.MustCompile(`apr-\w+`).ReplaceAllString(target.Path, "{id}"), "{fingerprint}")
		o := unused[route]
		delete(unused, route)

		if sent := slices.Sorted(maps.Keys(target.Query())); !slices.Equal(sent, d.queryNames(o)) {
			t.Errorf("%s takes %v, and is described with %v", route, sent, d.queryNames(o))
		}
		if parts[2] != "" {
			if err := d.validate(o.RequestBody.Content["application/json"].Schema.Ref, parts[2]); err != nil {
				t.Errorf("%s: %v", request, err)
			}
		}
		status, body := r.call(tokenOf("root"), request)
		if err := d.validate(o.Responses["200"].Content["application/json"].Schema.Ref, body); status != http.StatusOK || err != nil {
			t.Errorf("%s: %d %v\n%.500s", request, status, err, body)
		}
		if _, body = r.call("", request); d.validate("#/$defs/Problem", body) != nil {
			t.Errorf("%s is refused with %s", request, body)
		}
	}
	if len(unused) > 0 {
		t.Errorf("never called: %v", slices.Collect(maps.Keys(unused)))
	}
}

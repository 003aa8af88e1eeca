package mcpserver

import (
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/leasegate/leasegate/crp"
)

func TestSchemasFollowTheWireTypes(t *testing.T) {
	types := map[string][2]reflect.Type{
		"crp_use":    {reflect.TypeFor[crp.UseParams](), reflect.TypeFor[crp.Handle]()},
		"crp_list":   {reflect.TypeFor[crp.ListParams](), reflect.TypeFor[crp.ListResult]()},
		"crp_lease":  {reflect.TypeFor[crp.LeaseParams](), reflect.TypeFor[crp.LeaseResult]()},
		"crp_revoke": {reflect.TypeFor[crp.RevokeParams](), reflect.TypeFor[crp.RevokeResult]()},
	}
	var defined []struct {
		Name                      string
		InputSchema, OutputSchema *jsonschema.Schema
	}
	if err := json.Unmarshal(definitions, &defined); err != nil || len(defined) != len(types) {
		t.Fatalf("%d tools, %v", len(defined), err)
	}
	for _, tool := range defined {
		for i, written := range []*jsonschema.Schema{tool.InputSchema, tool.OutputSchema} {
			inferred, err := jsonschema.ForType(types[tool.Name][i], nil)
			if err != nil {
				t.Fatal(err)
			}
			delete(inferred.Properties, "sessionToken")
			compare(t, tool.Name, written, inferred)
		}
	}
}

func compare(t *testing.T, path string, written, inferred *jsonschema.Schema) {
	if path == "crp_use.context" { // the caller's own object
		return
	}
	if written.Type != inferred.Type && !slices.Contains(inferred.Types, written.Type) {
		t.Errorf("%s: has the type %q", path, written.Type)
	}
	if got, want := slices.Sorted(maps.Keys(written.Properties)), slices.Sorted(maps.Keys(inferred.Properties)); !slices.Equal(got, want) {
		t.Fatalf("%s: has %v, want %v", path, got, want)
	}
	for name, property := range written.Properties {
		compare(t, path+"."+name, property, inferred.Properties[name])
	}
	if inferred.Items != nil {
		compare(t, path+"[]", written.Items, inferred.Items)
	}
}

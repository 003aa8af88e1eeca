package credential

import (
	"maps"
	"slices"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/leasegate/leasegate/exchangers"
	"github.com/leasegate/leasegate/internal/yamldoc"
)

// Schema describes a credential block. It requires no field, since each entry of
// `identities` may supply it.
func Schema(d *yamldoc.Describer, kinds exchangers.Kinds) *jsonschema.Schema {
	all := allKinds(kinds)
	names := slices.Sorted(maps.Keys(all))
	block := &jsonschema.Schema{
		Type: "object", Required: []string{"type"},
		Properties: map[string]*jsonschema.Schema{"type": yamldoc.Enum(names...)},
	}
	for _, name := range names {
		fields := d.Object(fieldsOf(new(commonKeys), all[name]()))
		override := &jsonschema.Schema{Type: "object", PropertyNames: yamldoc.Enum(slices.Sorted(maps.Keys(fields.Properties))...)}
		fields.Properties["identities"] = &jsonschema.Schema{Type: "object", AdditionalProperties: override}
		fields.Properties["shared"] = &jsonschema.Schema{Type: "boolean"}
		fields.Properties["type"] = yamldoc.Enum(name)
		block.AllOf = append(block.AllOf, &jsonschema.Schema{
			If:   &jsonschema.Schema{Required: []string{"type"}, Properties: map[string]*jsonschema.Schema{"type": yamldoc.Enum(name)}},
			Then: d.Define("credential."+name, fields),
		})
	}
	return d.Define("credential", block)
}

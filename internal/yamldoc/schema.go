package yamldoc

import (
	"reflect"

	"github.com/google/jsonschema-go/jsonschema"
)

// Describer makes the JSON Schema of what a [Decoder] accepts.
type Describer struct {
	// Custom describes the types that it names, in place of the usual rules.
	Custom map[reflect.Type]*jsonschema.Schema
	// Defs gathers the definitions that the schemas refer to.
	Defs map[string]*jsonschema.Schema
}

// Define names a schema, and returns a reference to it.
func (d *Describer) Define(name string, schema *jsonschema.Schema) *jsonschema.Schema {
	if d.Defs == nil {
		d.Defs = map[string]*jsonschema.Schema{}
	}
	d.Defs[name] = schema
	return &jsonschema.Schema{Ref: "#/$defs/" + name}
}

// Enum returns the schema of a choice among values.
func Enum[T ~string](values ...T) *jsonschema.Schema {
	schema := new(jsonschema.Schema)
	for _, value := range values {
		schema.Enum = append(schema.Enum, string(value))
	}
	return schema
}

// Object describes a mapping that has the fields and no other key.
func (d *Describer) Object(fields []Field) *jsonschema.Schema {
	schema := &jsonschema.Schema{
		Types:                []string{"object", "null"},
		Properties:           map[string]*jsonschema.Schema{},
		AdditionalProperties: &jsonschema.Schema{Not: new(jsonschema.Schema)},
	}
	for _, field := range fields {
		schema.Properties[field.Key] = d.describe(field.Value.Type())
	}
	return schema
}

func (d *Describer) describe(t reflect.Type) *jsonschema.Schema {
	switch custom := d.Custom[t]; {
	case custom != nil:
		return custom.CloneSchemas()
	case t.Kind() == reflect.Pointer:
		return d.describe(t.Elem())
	case t == durationType:
		return d.Define("duration", &jsonschema.Schema{
			Description: "A duration with its unit, as in 90s, 15m, 1h30m or 7d.",
			AnyOf: []*jsonschema.Schema{
				{Type: "string", Pattern: `^(0|\d+d|([\d.]+(ns|us|µs|ms|s|m|h))+)$`},
				{Enum: []any{0}},
			},
		})
	case t.Kind() == reflect.Bool:
		return &jsonschema.Schema{Type: "boolean"}
	case reflect.Zero(t).CanInt():
		return d.Define("count", &jsonschema.Schema{Type: "integer", Minimum: new(0.0)})
	case isScalar(t):
		return d.text()
	case t.Kind() == reflect.Slice && isScalar(t.Elem()) && d.Custom[t.Elem()] == nil:
		return d.Define("texts", oneOrMany(d.text()))
	case t.Kind() == reflect.Slice && isScalar(t.Elem()):
		return oneOrMany(d.describe(t.Elem()))
	case t.Kind() == reflect.Slice:
		return &jsonschema.Schema{Types: []string{"array", "null"}, Items: d.describe(t.Elem())}
	case t.Kind() == reflect.Map:
		return &jsonschema.Schema{Type: "object", AdditionalProperties: d.describe(t.Elem())}
	}
	return d.Object(Fields(reflect.New(t).Elem()))
}

func (d *Describer) text() *jsonschema.Schema {
	return d.Define("text", &jsonschema.Schema{Types: []string{"string", "number", "boolean"}})
}

func oneOrMany(item *jsonschema.Schema) *jsonschema.Schema {
	return &jsonschema.Schema{AnyOf: []*jsonschema.Schema{{Type: "array", Items: item}, item.CloneSchemas()}}
}

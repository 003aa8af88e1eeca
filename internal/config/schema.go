package config

import (
	"reflect"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/leasegate/leasegate/crp"
	"github.com/leasegate/leasegate/exchangers"
	"github.com/leasegate/leasegate/internal/authn"
	"github.com/leasegate/leasegate/internal/credential"
	"github.com/leasegate/leasegate/internal/policy"
	"github.com/leasegate/leasegate/internal/yamldoc"
	"github.com/leasegate/leasegate/secret"
)

// Schema describes the file to editors: its keys, and the form of each value.
// Only [Load] knows the rules that join one key to another.
func Schema(kinds exchangers.Kinds) *jsonschema.Schema {
	d := new(yamldoc.Describer)
	reference := d.Define("secret", &jsonschema.Schema{
		Description: "A reference to a secret: env:NAME, file:PATH or vault:NAME.",
		Type:        "string", Pattern: "^(env|file|vault):.",
	})
	d.Custom = map[reflect.Type]*jsonschema.Schema{
		reflect.TypeFor[secret.Ref]():         reference,
		reflect.TypeFor[secret.Value]():       reference,
		reflect.TypeFor[authn.PublicKey]():    {Types: []string{"string", "object"}},
		reflect.TypeFor[authn.Role]():         yamldoc.Enum(authn.Roles...),
		reflect.TypeFor[crp.Classification](): yamldoc.Enum(crp.Public, crp.Internal, crp.Confidential, crp.Restricted),
		reflect.TypeFor[policy.Effect]():      yamldoc.Enum(policy.Allow, policy.RequireApproval, policy.Deny, policy.Quarantine),
	}
	d.Custom[reflect.TypeFor[credential.Template]()] = credential.Schema(d, kinds)

	schema := d.Object(yamldoc.Fields(reflect.ValueOf(new(Config)).Elem()))
	schema.Schema = "https://json-schema.org/draft/2020-12/schema"
	schema.Title = "Leasegate configuration"
	schema.PatternProperties = map[string]*jsonschema.Schema{extensionKey.String(): {}}
	schema.Defs = d.Defs
	return schema
}

// Package credential turns a service's credential block into what goes on a
// request: it binds the block to one identity, and places the resulting token.
//
// Placeholders expand as data. They cannot leave a folder, pick another secret
// or host, or add a field.
package credential

import (
	"errors"
	"maps"
	"net/http"
	"net/url"
	"reflect"
	"slices"
	"strings"

	"github.com/leasegate/leasegate/exchangers"
	"github.com/leasegate/leasegate/internal/memo"
	"github.com/leasegate/leasegate/internal/yamldoc"
	"github.com/leasegate/leasegate/lease"
	"github.com/leasegate/leasegate/secret"
)

// Surroundings is what a credential block takes from the rest of the configuration.
type Surroundings struct {
	Kinds exchangers.Kinds
	// Dir is where relative paths start.
	Dir     string
	Secrets secret.Resolver
	// Catalog learns the block's references, and keeps placeholders off everyone else's.
	Catalog *Catalog
	// Proxy and AllowPlaintext are the service's.
	Proxy          *url.URL
	AllowPlaintext bool
}

// Template is a service's credential block. It is safe for concurrent use.
type Template struct {
	around   Surroundings
	typeName string
	kind     func() exchangers.Exchanger
	shared   bool

	base *variant
	// listed holds the entries of `identities`, each over the base, by canonical identity.
	listed map[string]*variant

	transports map[string]*http.Transport // by ca_file
	cache      *memo.Cache[string, *Bound]
}

// variant is one set of fields: the base alone, or an entry of `identities` over it.
type variant struct {
	node         *yamldoc.Node
	placeholders bool
	needsSubject bool
	place        Place
	transport    *http.Transport
}

// blockKeys concern a block as a whole, so no entry of `identities` has them.
type blockKeys struct {
	Type       string                   `yaml:"type"`
	Shared     bool                     `yaml:"shared"`
	Identities map[string]*yamldoc.Node `yaml:"identities"`
}

// Load reads a credential block. It resolves no secret, and returns nil for a
// block of no known type. A template is of use only if no problem was reported.
func Load(block *yamldoc.Node, around Surroundings, problems *yamldoc.Problems) *Template {
	if !problems.Expect(block, yamldoc.Mapping) {
		return nil
	}
	kind := lookUpKind(block.At("type"), around.Kinds, problems)
	if kind == nil {
		return nil
	}
	var keys blockKeys
	decoderFor(problems).Decode(block, &keys, new(commonKeys), kind())
	t := &Template{
		around: around, typeName: keys.Type, kind: kind, shared: keys.Shared,
		transports: map[string]*http.Transport{},
		cache:      memo.New[string, *Bound](maxBound),
	}
	base := block.Without(func(entry *yamldoc.Node) bool { return !t.isField(entry.Key) })
	identities := block.At("identities")
	t.base = t.loadVariant(base, problems)
	if identities.Given() {
		t.loadIdentities(identities, problems)
	} else {
		t.validate(t.base, problems)
	}
	return t
}

func lookUpKind(name *yamldoc.Node, kinds exchangers.Kinds, problems *yamldoc.Problems) func() exchangers.Exchanger {
	all := allKinds(kinds)
	if kind := all[name.Text]; kind != nil {
		return kind
	}
	names := slices.Sorted(maps.Keys(all))
	if nearest, likely := yamldoc.Nearest(name.Text, names); likely {
		problems.Add(name, "unknown credential type; did you mean %q?", nearest)
	} else {
		problems.Add(name, "must be one of %s", strings.Join(names, ", "))
	}
	return nil
}

func (t *Template) isField(key string) bool {
	return slices.ContainsFunc(fieldsOf(new(commonKeys), t.kind()), func(f yamldoc.Field) bool { return f.Key == key })
}

func fieldsOf(structs ...any) (fields []yamldoc.Field) {
	for _, pointer := range structs {
		fields = append(fields, yamldoc.Fields(reflect.ValueOf(pointer).Elem())...)
	}
	return fields
}

func (t *Template) loadIdentities(identities *yamldoc.Node, problems *yamldoc.Problems) {
	if !problems.Expect(identities, yamldoc.Mapping) {
		return
	}
	if len(identities.Children) == 0 && !t.base.placeholders {
		problems.Add(identities, "lists no identity, so none could use this credential")
	}
	t.listed = map[string]*variant{}
	for _, entry := range identities.Children {
		identity := lease.Canonical(entry.Key)
		switch err := lease.CheckIdentity(identity); {
		case err != nil:
			problems.Add(entry, "this identity %v", err)
		case identity == "" || strings.Contains(identity, "*"):
			problems.Add(entry, "must name one identity; for many, use ${identity} in the base fields")
		case t.listed[identity] != nil:
			problems.Add(entry, "this identity is already listed, in another letter case")
		case !problems.Expect(entry, yamldoc.Mapping):
		case len(entry.Children) == 0 && !t.base.placeholders:
			problems.Add(entry, "overrides nothing, and an identity never gets the base fields alone")
		default:
			t.listed[identity] = t.loadVariant(entry.Over(t.base.node), problems)
			t.validate(t.listed[identity], problems)
		}
	}
}

// loadVariant checks how each field is written, whether or not together they are complete.
func (t *Template) loadVariant(node *yamldoc.Node, problems *yamldoc.Problems) *variant {
	v := &variant{node: node}
	common, exchanger := t.decode(node, problems)
	inspect := func(at []string, value reflect.Value) error {
		has, err := t.inspect(node.At(at...), value)
		if v.placeholders = v.placeholders || has; err != nil {
			problems.Reject(node.At(at...), "%v", err)
		}
		return nil
	}
	_ = walk(fieldsOf(exchanger), nil, inspect)
	v.placeholders = common.check(node, exchanger, problems) || v.placeholders
	v.place = common.place()
	if delegated, ok := exchanger.(exchangers.Delegated); ok {
		v.needsSubject = delegated.NeedsSubject()
	}
	var err error
	if v.transport, err = t.transportFor(common.CAFile); err != nil {
		problems.Add(node.At("ca_file"), "%v", err)
	}
	return v
}

// validate tries a variant with a sample identity and dummy secrets.
func (t *Template) validate(v *variant, problems *yamldoc.Problems) {
	common, exchanger := t.decode(v.node, new(yamldoc.Problems))
	for _, at := range missing(fieldsOf(exchanger), nil) {
		problems.Reject(v.node.At(at...), "is required")
	}
	if v.faulty(problems) {
		return
	}
	_, err := (&binding{Template: t, sample: true}).fill(common, exchanger)
	v.report(err, problems)
}

// report puts each of the faults that err may join on the line of its field.
func (v *variant) report(err error, problems *yamldoc.Problems) {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		for _, each := range joined.Unwrap() {
			v.report(each, problems)
		}
	} else if fault, ok := errors.AsType[*exchangers.FieldError](err); ok {
		problems.Add(v.node.At(strings.Split(fault.Field, ".")...), "%s", fault.Problem)
	} else if err != nil {
		problems.Add(v.node, "%v", err)
	}
}

// faulty reports whether a problem has been found in any of the variant's fields.
func (v *variant) faulty(problems *yamldoc.Problems) bool {
	return problems.Within(v.node) || slices.ContainsFunc(v.node.Children, problems.Within)
}

// Check binds each set of fields that has no placeholder, and so finds the
// secrets that resolve but cannot be used.
func (t *Template) Check(problems *yamldoc.Problems) {
	variants := t.listed
	if variants == nil {
		variants = map[string]*variant{"": t.base}
	}
	for identity, v := range variants {
		if !v.placeholders && !v.faulty(problems) {
			_, err := t.bind(v, identity, nil)
			v.report(err, problems)
		}
	}
}

// Type returns the configured name of the credential's type.
func (t *Template) Type() string { return t.typeName }

// StaticType returns the CRP credential type of a credential that is not [Template.Brokered].
func (t *Template) StaticType() string {
	if static, ok := t.kind().(exchangers.Static); ok {
		return static.StaticType()
	}
	return ""
}

// Brokered reports whether tokens are minted by a provider.
func (t *Template) Brokered() bool { return t.StaticType() == "" }

// PerIdentity reports whether the credential differs between identities, and so needs one.
func (t *Template) PerIdentity() bool { return t.base.placeholders || t.listed != nil }

// Shared reports whether any identity may use this one account.
func (t *Template) Shared() bool { return t.shared && !t.PerIdentity() }

// NeedsSubject reports whether the base fields act for a user. [Bound.NeedsSubject]
// has the answer for one identity.
func (t *Template) NeedsSubject() bool { return t.base.needsSubject }

// Place returns where the base fields put the token.
func (t *Template) Place() Place { return t.base.place }

// Identities returns the identities that the block lists, sorted.
func (t *Template) Identities() []string { return slices.Sorted(maps.Keys(t.listed)) }

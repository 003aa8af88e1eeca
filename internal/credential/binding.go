package credential

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"reflect"
	"strings"

	"github.com/leasegate/leasegate/exchangers"
	"github.com/leasegate/leasegate/internal/secrets"
	"github.com/leasegate/leasegate/lease"
	"github.com/leasegate/leasegate/secret"
)

// What stands in, when a configuration loads, for any placeholder and any secret.
const (
	sampleValue  = "00000000-0000-4000-8000-000000000000"
	sampleSecret = "sample"
)

// binding is the work of making one [Bound].
type binding struct {
	*Template
	identity   string
	attributes map[string]string
	sample     bool

	bound    *Bound
	digested []byte
}

// fill expands and resolves the fields in place, and has the exchanger validate them.
func (b *binding) fill(common *commonKeys, exchanger exchangers.Exchanger) (*Bound, error) {
	b.bound = &Bound{Exchanger: exchanger, resolver: b.around.Secrets}
	err := walk(fieldsOf(exchanger), nil, func(at []string, value reflect.Value) error {
		if err := b.fillField(at, value); err != nil {
			return &exchangers.FieldError{Field: strings.TrimSuffix(strings.Join(at, "."), "."+listItem), Problem: err.Error()}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	if validator, ok := exchanger.(exchangers.Validator); ok {
		if err := validator.Validate(); err != nil {
			return nil, err
		}
	}
	if b.bound.placement, err = b.place(common, exchanger); err != nil {
		return nil, err
	}
	b.bound.Digest = sha256.Sum256(fmt.Appendf(b.digested, "%q %q", b.typeName, b.bound.placement))
	return b.bound, nil
}

// fillField digests a secret by its value and a path as it is written, so that
// replicas that keep their files in different places still share tokens.
func (b *binding) fillField(at []string, value reflect.Value) (err error) {
	text, isText := textOf(value)
	switch {
	case !isText:
		text = fmt.Sprint(value.Interface())
	case text == "":
	case value.Type() == secretType:
		var resolved secret.Value
		resolved, err = b.resolve(text)
		value.Set(reflect.ValueOf(resolved))
		text = resolved.Reveal()
	case value.Type() == pathType:
		var ref secret.Ref
		ref, err = b.expandRef(secret.Ref{Scheme: secret.File, Name: text})
		value.SetString(secrets.Abs(b.around.Dir, ref.Name))
		text = ref.Name
	default:
		text, err = b.expand(text, ruleFor(at, value))
		value.SetString(text)
	}
	b.digested = append(fmt.Appendf(b.digested, "%q %d ", at, len(text)), text...)
	return err
}

func ruleFor(at []string, value reflect.Value) rule {
	switch {
	case value.Type() == urlType:
		return inURL
	case at[len(at)-1] == listItem:
		return inList
	}
	return inText
}

func (b *binding) resolve(written string) (secret.Value, error) {
	if b.sample {
		return secret.New(sampleSecret), nil
	}
	ref, _ := secret.ParseRef(written) // checked when it was loaded
	ref, err := b.expandRef(ref)
	if err != nil {
		return secret.Value{}, err
	}
	ref = Located(b.around.Dir, ref)
	value, err := b.around.Secrets.Resolve(ref)
	if failure, ok := errors.AsType[*secrets.Error](err); ok {
		return secret.Value{}, errors.New(failure.Cause)
	}
	b.bound.secrets = append(b.bound.secrets, heldSecret{ref, value})
	return value, err
}

func (b *binding) expandRef(written secret.Ref) (ref secret.Ref, err error) {
	ref = written
	if ref.Name, err = b.expand(written.Name, inName); err != nil {
		return secret.Ref{}, err
	}
	outlined, has, _ := outline(written.Name)
	written.Name = outlined
	if has && !b.sample && b.around.Catalog.claimed(Located(b.around.Dir, ref), Located(b.around.Dir, written)) {
		return secret.Ref{}, errors.New("for this identity it names a secret that is meant for something else")
	}
	return ref, nil
}

func (b *binding) expand(text string, fit rule) (string, error) {
	return substitute(text, func(placeholder, before string) (string, error) {
		value, err := b.lookUp(placeholder)
		if err == nil {
			value, err = fit(value, before)
		}
		if err != nil {
			return "", fmt.Errorf("the value of %s %w", placeholder, err)
		}
		return value, nil
	})
}

func (b *binding) lookUp(placeholder string) (string, error) {
	if b.sample {
		return sampleValue, nil
	}
	value := b.identity
	if placeholder != identityPlaceholder {
		name := placeholder[len(attributePrefix) : len(placeholder)-1]
		if value = b.attributes[name]; value == "" {
			return "", errors.New("is not in the agent registry")
		}
		b.bound.attributes = append(b.bound.attributes, attribute{name, value})
	}
	return value, lease.CheckIdentity(value)
}

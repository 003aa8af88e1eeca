package yamldoc

import (
	"encoding"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/leasegate/leasegate/internal/duration"
)

// Field is a field of a struct that a document can set.
type Field struct {
	Key      string
	Required bool
	Value    reflect.Value
}

// Fields lists the fields of an addressable struct that have a yaml tag, with
// those of its ",inline" structs in their place.
func Fields(structure reflect.Value) (fields []Field) {
	for i := range structure.NumField() {
		field, value := structure.Type().Field(i), structure.Field(i)
		key, rest, _ := strings.Cut(field.Tag.Get("yaml"), ",")
		switch options := strings.Split(rest, ","); {
		case slices.Contains(options, "inline"):
			fields = append(fields, Fields(pointee(value))...)
		case key != "" && key != "-" && field.IsExported():
			fields = append(fields, Field{key, slices.Contains(options, "required"), value})
		}
	}
	return fields
}

// pointee returns what v points to, making it if need be, or v if it is no pointer.
func pointee(v reflect.Value) reflect.Value {
	if v.Kind() == reflect.Pointer && v.IsNil() {
		v.Set(reflect.New(v.Type().Elem()))
	}
	return reflect.Indirect(v)
}

// Decoder fills structs by their yaml tags. What a document leaves out keeps its value.
type Decoder struct {
	Problems *Problems
	// Custom decodes the types that it names, in place of the usual rules.
	Custom map[reflect.Type]func(n *Node, into reflect.Value)
}

// Decode spreads a mapping over the structs that targets point to. A key that
// none of them has is a problem.
func (d *Decoder) Decode(n *Node, targets ...any) {
	var fields []Field
	for _, target := range targets {
		fields = append(fields, Fields(reflect.ValueOf(target).Elem())...)
	}
	d.decodeFields(n, fields)
}

var (
	durationType = reflect.TypeFor[time.Duration]()
	textType     = reflect.TypeFor[encoding.TextUnmarshaler]()
)

// isScalar reports whether values of a type are written as one piece of text.
func isScalar(t reflect.Type) bool {
	switch t.Kind() {
	case reflect.Pointer:
		return isScalar(t.Elem())
	case reflect.Struct, reflect.Map, reflect.Slice:
		return reflect.PointerTo(t).Implements(textType)
	}
	return true
}

func (d *Decoder) decode(n *Node, v reflect.Value) {
	switch custom := d.Custom[v.Type()]; {
	case custom != nil:
		custom(n, v)
	case v.Kind() == reflect.Pointer:
		d.decode(n, pointee(v))
	case isScalar(v.Type()):
		d.decodeScalar(n, v)
	case v.Kind() == reflect.Slice:
		d.decodeList(n, v)
	case v.Kind() == reflect.Map:
		d.decodeMap(n, v)
	default:
		d.decodeFields(n, Fields(v))
	}
}

func (d *Decoder) decodeFields(n *Node, fields []Field) {
	if n.Kind == Null || !d.Problems.Expect(n, Mapping) {
		return
	}
	for _, entry := range n.Children {
		known := false
		for _, field := range fields {
			if field.Key == entry.Key {
				known = true
				d.decode(entry, field.Value)
			}
		}
		if !known && !d.Problems.Full() {
			d.reportUnknown(entry, fields)
		}
	}
}

func (d *Decoder) reportUnknown(entry *Node, fields []Field) {
	keys := make([]string, len(fields))
	for i, field := range fields {
		keys[i] = field.Key
	}
	at := *entry.parent
	at.Line = entry.Line
	nearest, likely := Nearest(entry.Key, keys)
	if !likely {
		d.Problems.Add(&at, "unknown key%s; the nearest valid key is %q", cite(entry), nearest)
		return
	}
	d.Problems.Add(&at, "unknown key %q; did you mean %q?", entry.Key, nearest)
	if meant := entry.parent.At(nearest); !meant.Given() {
		d.Problems.silence(meant)
	}
}

func (d *Decoder) decodeMap(n *Node, v reflect.Value) {
	if !d.Problems.Expect(n, Mapping) {
		return
	}
	v.Set(reflect.MakeMapWithSize(v.Type(), len(n.Children)))
	for _, entry := range n.Children {
		value := reflect.New(v.Type().Elem()).Elem()
		d.decode(entry, value)
		v.SetMapIndex(reflect.ValueOf(entry.Key).Convert(v.Type().Key()), value)
	}
}

// decodeList takes a lone scalar as a list of one. It takes no value as an empty
// list of sections, but not of scalars, where leaving out often means "all".
func (d *Decoder) decodeList(n *Node, v reflect.Value) {
	items := n.Children
	switch scalars := isScalar(v.Type().Elem()); {
	case scalars && n.Kind == Scalar:
		items = []*Node{n}
	case !scalars && n.Kind == Null, !d.Problems.Expect(n, List):
		return
	}
	v.Set(reflect.MakeSlice(v.Type(), len(items), len(items)))
	for i, item := range items {
		d.decode(item, v.Index(i))
	}
}

func (d *Decoder) decodeScalar(n *Node, v reflect.Value) {
	if !d.Problems.Expect(n, Scalar) {
		return
	}
	switch text, isText := v.Addr().Interface().(encoding.TextUnmarshaler); {
	case isText:
		if err := text.UnmarshalText([]byte(n.Text)); err != nil {
			d.Problems.Reject(n, "%v", err)
		}
	case v.Kind() == reflect.String:
		v.SetString(n.Text)
	case v.Kind() == reflect.Bool:
		if v.SetBool(strings.EqualFold(n.Text, "true")); !v.Bool() && !strings.EqualFold(n.Text, "false") {
			d.Problems.Reject(n, "must be true or false")
		}
	case v.Type() == durationType:
		if length, err := duration.Parse(n.Text); err == nil && length >= 0 {
			v.SetInt(int64(length))
		} else {
			d.Problems.Reject(n, "must be a duration with its unit, as in 90s, 15m, 1h30m or 7d")
		}
	case v.CanInt():
		// Programs that know only floats write 60.0. Where 1.000 is a thousand, it must not be one.
		digits := strings.ReplaceAll(strings.TrimSuffix(n.Text, ".0"), "_", "")
		if number, err := strconv.ParseInt(digits, 10, v.Type().Bits()); err == nil && number >= 0 {
			v.SetInt(number)
		} else {
			d.Problems.Reject(n, "must be a whole number, 0 or more")
		}
	default:
		d.Problems.Reject(n, "has the Go type %s, which a configuration cannot set", v.Type())
	}
}

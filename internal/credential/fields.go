package credential

import (
	"reflect"
	"slices"
	"strings"

	"github.com/leasegate/leasegate/exchangers"
	"github.com/leasegate/leasegate/internal/yamldoc"
	"github.com/leasegate/leasegate/secret"
)

var (
	secretType = reflect.TypeFor[secret.Value]()
	urlType    = reflect.TypeFor[exchangers.URL]()
	pathType   = reflect.TypeFor[exchangers.Path]()
	nodeType   = reflect.TypeFor[*yamldoc.Node]()
)

// decoderFor leaves in each secret field its reference, for a binding to resolve.
func decoderFor(problems *yamldoc.Problems) *yamldoc.Decoder {
	return &yamldoc.Decoder{Problems: problems, Custom: map[reflect.Type]func(*yamldoc.Node, reflect.Value){
		secretType: func(n *yamldoc.Node, into reflect.Value) {
			if _, ok := ReadRef(n, problems); ok {
				into.Set(reflect.ValueOf(secret.New(n.Text)))
			}
		},
		nodeType: func(*yamldoc.Node, reflect.Value) {},
	}}
}

// decode returns new values that hold a variant's fields as they are written.
func (t *Template) decode(node *yamldoc.Node, problems *yamldoc.Problems) (*commonKeys, exchangers.Exchanger) {
	common, exchanger := new(commonKeys), t.kind()
	decoderFor(problems).Decode(node, common, exchanger)
	return common, exchanger
}

// listItem stands in a field's path for any item of a list.
const listItem = "[]"

// walk lets visit read and replace each plain value among the fields, in a fixed
// order. Lists and maps are copied first, as a constructor may share its defaults.
func walk(fields []yamldoc.Field, at []string, visit func(at []string, value reflect.Value) error) error {
	for _, field := range fields {
		if err := walkValue(field.Value, append(at, field.Key), visit); err != nil {
			return err
		}
	}
	return nil
}

func walkValue(v reflect.Value, at []string, visit func([]string, reflect.Value) error) error {
	switch kind := v.Kind(); {
	case v.Type() == secretType:
	case (kind == reflect.Pointer || kind == reflect.Slice || kind == reflect.Map) && v.IsNil():
		return nil
	case kind == reflect.Pointer:
		if err := visit(at, reflect.ValueOf(true)); err != nil { // being there at all is a setting
			return err
		}
		return walkValue(v.Elem(), at, visit)
	case kind == reflect.Struct:
		return walk(yamldoc.Fields(v), at, visit)
	case kind == reflect.Slice:
		v.Set(reflect.AppendSlice(reflect.MakeSlice(v.Type(), 0, v.Len()), v))
		for i := range v.Len() {
			if err := walkValue(v.Index(i), append(at, listItem), visit); err != nil {
				return err
			}
		}
		return nil
	case kind == reflect.Map:
		return walkMap(v, at, visit)
	}
	return visit(at, v)
}

func walkMap(v reflect.Value, at []string, visit func([]string, reflect.Value) error) error {
	keys := slices.SortedFunc(v.Seq(), func(a, b reflect.Value) int {
		return strings.Compare(a.String(), b.String())
	})
	visited := reflect.MakeMapWithSize(v.Type(), len(keys))
	for _, key := range keys {
		value := reflect.New(v.Type().Elem()).Elem()
		value.Set(v.MapIndex(key))
		if err := walkValue(value, append(at, key.String()), visit); err != nil {
			return err
		}
		visited.SetMapIndex(key, value)
	}
	v.Set(visited)
	return nil
}

// missing returns the paths of the required fields that have no value.
func missing(fields []yamldoc.Field, at []string) (paths [][]string) {
	for _, field := range fields {
		path, value := append(slices.Clip(at), field.Key), field.Value
		empty := value.IsZero() || (value.Kind() == reflect.Slice || value.Kind() == reflect.Map) && value.Len() == 0
		if field.Required && empty {
			paths = append(paths, path)
		} else if inner := reflect.Indirect(value); !empty && inner.Kind() == reflect.Struct {
			paths = append(paths, missing(yamldoc.Fields(inner), path)...)
		}
	}
	return paths
}

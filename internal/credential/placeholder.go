package credential

import (
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"unicode"

	"github.com/leasegate/leasegate/internal/secrets"
	"github.com/leasegate/leasegate/internal/weburl"
	"github.com/leasegate/leasegate/internal/yamldoc"
	"github.com/leasegate/leasegate/secret"
)

const (
	identityPlaceholder = "${identity}"
	attributePrefix     = "${agent."
	// escapedOpening is how a plain "${" is written.
	escapedOpening = "$${"
)

// placeholder matches the escape, the two placeholders, and any other opening, which is an error.
var placeholder = regexp.MustCompile(`\$\$\{|\$\{identity\}|\$\{agent\.[\w.:/-]+\}|\$\{`)

var errUnknownPlaceholder = errors.New("the only placeholders are ${identity} and ${agent.NAME}; write $${ for a plain ${")

// substitute replaces each placeholder in one pass, so that nothing that it puts
// in is read again. It gives value the placeholder and the text before it.
func substitute(text string, value func(placeholder, before string) (string, error)) (string, error) {
	if !strings.Contains(text, "${") {
		return text, nil
	}
	var out strings.Builder
	done := 0
	for _, match := range placeholder.FindAllStringIndex(text, -1) {
		out.WriteString(text[done:match[0]])
		done = match[1]
		switch found := text[match[0]:done]; found {
		case escapedOpening:
			out.WriteString("${")
		case "${":
			return "", errUnknownPlaceholder
		default:
			replacement, err := value(found, text[:match[0]])
			if err != nil {
				return "", err
			}
			out.WriteString(replacement)
		}
	}
	return out.String() + text[done:], nil
}

// gap marks where a placeholder was. No name of a file or variable can hold it.
const gap = "\x00"

// outline returns text with a gap for each placeholder, and whether there was one.
func outline(text string) (outlined string, has bool, err error) {
	outlined, err = substitute(text, func(string, string) (string, error) {
		has = true
		return gap, nil
	})
	return outlined, has, err
}

// inspect checks one field as it is written, catalogues what it refers to, and
// reports whether it has a placeholder.
func (t *Template) inspect(at *yamldoc.Node, value reflect.Value) (has bool, err error) {
	text, isText := textOf(value)
	if !isText || text == "" {
		return false, nil
	}
	if text, has, err = outline(text); err != nil {
		return false, err
	}
	switch value.Type() {
	case secretType:
		ref, err := secret.ParseRef(text)
		if err != nil {
			return has, err
		}
		if ref.Scheme == secret.Env && strings.Trim(ref.Name, gap) == "" {
			return has, errors.New("a placeholder alone could name any variable; give it a fixed part, as in env:CRM_SECRET_${identity}")
		}
		t.around.Catalog.Add(Located(t.around.Dir, ref), at)
	case pathType:
		t.around.Catalog.Reserve(secret.Ref{Scheme: secret.File, Name: secrets.Abs(t.around.Dir, text)})
	case urlType:
		if before, _, _ := strings.Cut(text, gap); has && !pastHost.MatchString(before) {
			return has, errors.New("a placeholder cannot choose the host; it may stand only in the path or query")
		}
		_, err = weburl.ParseHTTP(strings.ReplaceAll(text, gap, "x"), t.around.AllowPlaintext)
	}
	return has, err
}

var pastHost = regexp.MustCompile(`^[^/?]+://[^/?]+[/?]`)

// textOf returns the text of a field, which for a secret is still its reference.
func textOf(value reflect.Value) (text string, ok bool) {
	if ref, isSecret := value.Interface().(secret.Value); isSecret {
		return ref.Reveal(), true
	}
	return value.String(), value.Kind() == reflect.String
}

// A rule fits a placeholder's value to one kind of place, or says why it cannot
// go there. Before is the text that precedes the placeholder.
type rule func(value, before string) (string, error)

// inText keeps a value inside the quotes that the text may have put around it, as JSON does.
func inText(value, before string) (string, error) {
	if strings.Contains(before, `"`) {
		return without(value, `"\`)
	}
	return value, nil
}

// inList keeps a value one item, in a list that is sent with spaces between them.
func inList(value, before string) (string, error) {
	if strings.ContainsFunc(value, unicode.IsSpace) {
		return "", errors.New("holds a space")
	}
	return inText(value, before)
}

// inHeader keeps a value one parameter of a header.
func inHeader(value, _ string) (string, error) { return without(value, `"\,;=& `) }

// inName keeps a value inside one name of a file, variable or vault entry. A
// leading dot would reach a parent folder, or the hidden ones of a Kubernetes volume.
func inName(value, _ string) (string, error) {
	if strings.HasPrefix(value, ".") {
		return "", errors.New("begins with a dot")
	}
	if _, err := without(value, `/\`); err != nil {
		return "", err
	}
	if !filepath.IsLocal(value) {
		return "", errors.New("is not a plain name")
	}
	return value, nil
}

// inURL keeps a value inside one path segment or query parameter, even for a
// server that decodes the path before it splits it.
func inURL(value, before string) (string, error) {
	if !strings.Contains(before, "?") {
		if _, err := inName(value, before); err != nil {
			return "", err
		}
	}
	return strings.ReplaceAll(url.QueryEscape(value), "+", "%20"), nil
}

func without(value, forbidden string) (string, error) {
	if i := strings.IndexAny(value, forbidden); i >= 0 {
		return "", fmt.Errorf("holds %q", value[i])
	}
	return value, nil
}

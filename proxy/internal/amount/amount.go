// Package amount reads the value of a transaction from a request.
//
// It answers only where every server would read the same number. A name that
// comes twice, in any spelling that some framework folds together, is refused.
// Its errors never quote the request.
package amount

import (
	"bytes"
	"encoding/json"
	"errors"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"unicode"
)

// The reasons why a request has no value that can be relied on.
var (
	ErrMissing   = errors.New("the request states no value")
	ErrAmbiguous = errors.New("the request states its value more than once, or ambiguously")
	ErrNotNumber = errors.New("the request's value is not a plain decimal number of zero or more")
	ErrNotJSON   = errors.New("the request's body is not valid JSON")
)

// decimal leaves out signs, exponents and leading zeros, on which parsers differ.
var decimal = regexp.MustCompile(`^(0|[1-9]\d{0,29})(\.\d{1,30})?$`)

// Parse reads a plain decimal number.
func Parse(text string) (float64, error) {
	if !decimal.MatchString(text) {
		return 0, ErrNotNumber
	}
	return strconv.ParseFloat(text, 64)
}

// fold reduces a name to its letters and digits, so that it equals all that a
// lenient server might take it for: Amount, amount[] and a_mount.
func fold(name string) string {
	name, _, _ = strings.Cut(name, "\x00")
	return strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return unicode.ToLower(unicode.ToUpper(r))
		}
		return -1
	}, name)
}

// overlaps reports whether one field could replace the other, as a[b] does a.
func overlaps(a, b string) bool {
	if len(a) > len(b) {
		a, b = b, a
	}
	return fold(a) == fold(b) || len(a) < len(b) && b[len(a)] == '[' && fold(a) == fold(b[:len(a)])
}

// NamedInForm reports whether a form or query may have a field of that name.
func NamedInForm(form, name string) bool {
	_, err := InForm(form, name)
	return !errors.Is(err, ErrMissing)
}

// InForm returns the value of a field of a URL-encoded form or query.
func InForm(form, name string) (float64, error) {
	fields, err := url.ParseQuery(form)
	if err != nil {
		return 0, ErrAmbiguous
	}
	for field, values := range fields {
		if overlaps(field, name) && (field != name || len(values) > 1) {
			return 0, ErrAmbiguous
		}
	}
	if !fields.Has(name) {
		return 0, ErrMissing
	}
	return Parse(fields.Get(name))
}

// NamedInJSON reports whether a JSON body may have a member of that name at its top.
func NamedInJSON(body []byte, name string) bool {
	_, err := InJSON(body, name)
	return len(body) > 0 && !errors.Is(err, ErrMissing)
}

// InJSON returns the value at a path of members, as in "payment.amount". It may be a number or a string.
func InJSON(body []byte, path string) (value float64, err error) {
	if !json.Valid(body) {
		return 0, ErrNotJSON
	}
	for name := range strings.SplitSeq(path, ".") {
		if body, err = member(body, name); err != nil {
			return 0, err
		}
	}
	return Parse(strings.Trim(string(body), `"`))
}

// member returns a member of an object that is known to be valid JSON.
func member(object []byte, name string) (found json.RawMessage, _ error) {
	decoder := json.NewDecoder(bytes.NewReader(object))
	if opening, _ := decoder.Token(); opening != json.Delim('{') {
		return nil, ErrMissing
	}
	for folded := fold(name); decoder.More(); {
		token, _ := decoder.Token()
		var value json.RawMessage
		if decoder.Decode(&value) != nil {
			return nil, ErrNotJSON
		}
		if key, _ := token.(string); fold(key) == folded {
			if key != name || found != nil {
				return nil, ErrAmbiguous
			}
			found = value
		}
	}
	if found == nil {
		return nil, ErrMissing
	}
	return found, nil
}

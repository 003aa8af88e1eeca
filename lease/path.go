package lease

import (
	"errors"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"
)

// ErrAmbiguousPath refuses a path that servers might resolve to another place.
var ErrAmbiguousPath = errors.New("the path has a dot segment or is otherwise ambiguous")

// maxDecodings is how many layers of percent-encoding a path may have.
const maxDecodings = 3

// Path is a request path as two kinds of server read it. A route must allow
// both readings, so no spelling slips between the gateway and the upstream.
type Path struct {
	// strict splits at slashes, then decodes each segment once.
	strict []string
	// loose decodes all it can first, splits at backslashes too, and drops
	// matrix parameters and empty segments.
	loose []string
}

// ParsePath reads a path as it is written on the wire. An empty one is "/".
func ParsePath(escaped string) (Path, error) {
	rest, rooted := strings.CutPrefix(escaped, "/")
	if !rooted && escaped != "" || strings.HasPrefix(rest, "/") {
		return Path{}, ErrAmbiguousPath
	}
	path := Path{strict: strings.Split(rest, "/")}
	if !slices.ContainsFunc(path.strict, hasTwoReadings) {
		path.loose = path.strict
		return path, nil
	}
	for i, segment := range path.strict {
		decoded, err := url.PathUnescape(segment)
		if err != nil || strings.ContainsAny(segment, "?#") {
			return Path{}, ErrAmbiguousPath
		}
		path.strict[i] = decoded
		if path.loose, err = appendLoose(path.loose, decoded); err != nil {
			return Path{}, err
		}
	}
	return path, nil
}

func hasTwoReadings(segment string) bool {
	return segment == "" || segment[0] == '.' || strings.ContainsFunc(segment, func(r rune) bool {
		return r <= ' ' || r > '~' || r == '%' || r == '\\' || r == ';' || r == '?' || r == '#'
	})
}

var percentEscape = regexp.MustCompile(`%[[:xdigit:]]{2}`)

// overlongPrefixes begin the invalid UTF-8 that lax decoders read as ASCII.
var overlongPrefixes = []string{"\xc0", "\xc1", "\xe0\x80", "\xe0\x81", "\xf0\x80"}

func appendLoose(segments []string, segment string) ([]string, error) {
	segment = norm.NFKC.String(segment)
	for decodings := 1; percentEscape.MatchString(segment); decodings++ {
		if decodings == maxDecodings {
			return nil, ErrAmbiguousPath
		}
		segment = norm.NFKC.String(percentEscape.ReplaceAllStringFunc(segment, func(escape string) string {
			decoded, _ := url.PathUnescape(escape) // the pattern admits only valid escapes
			return decoded
		}))
	}
	overlong := slices.ContainsFunc(overlongPrefixes, func(p string) bool { return strings.Contains(segment, p) })
	if overlong || strings.ContainsFunc(segment, unicode.IsControl) {
		return nil, ErrAmbiguousPath
	}
	for part := range strings.FieldsFuncSeq(segment, func(r rune) bool { return r == '/' || r == '\\' }) {
		part, _, _ = strings.Cut(part, ";")
		if isDotSegment(part) {
			return nil, ErrAmbiguousPath
		}
		if part != "" {
			segments = append(segments, part)
		}
	}
	return segments, nil
}

func isDotSegment(segment string) bool {
	if end := strings.IndexAny(segment, "?#"); end >= 0 {
		segment = segment[:end]
	}
	segment = strings.TrimSpace(segment)
	return segment == "." || segment == ".."
}

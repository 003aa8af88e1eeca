package lease

import (
	"encoding/hex"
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

// Path is a request path that no server resolves upwards.
type Path struct{ segments []segment }

// segment is what lies between two slashes.
type segment struct {
	text string // decoded once
	// single is set if every server reads it as exactly one segment. Some split
	// it at an encoded slash or a backslash, and some drop it if it is empty but
	// for matrix parameters.
	single bool
}

// ParsePath reads a path as it is written on the wire. An empty one is "/".
func ParsePath(escaped string) (Path, error) {
	rest, rooted := strings.CutPrefix(escaped, "/")
	if !rooted && escaped != "" || strings.HasPrefix(rest, "/") {
		return Path{}, ErrAmbiguousPath
	}
	segments := make([]segment, 0, strings.Count(rest, "/")+1)
	for written := range strings.SplitSeq(rest, "/") {
		parsed, ok := parseSegment(written)
		if !ok {
			return Path{}, ErrAmbiguousPath
		}
		segments = append(segments, parsed)
	}
	return Path{segments}, nil
}

func parseSegment(written string) (parsed segment, ok bool) {
	if isPlain(written) {
		return segment{text: written, single: true}, true
	}
	text, err := url.PathUnescape(written)
	if err != nil || strings.ContainsAny(written, "?#") {
		return segment{}, false
	}
	lax, ok := decodeFully(text)
	if !ok {
		return segment{}, false
	}
	for part := range strings.FieldsFuncSeq(lax, isSeparator) {
		if isDotSegment(part) {
			return segment{}, false
		}
	}
	return segment{text: text, single: lax != "" && lax[0] != ';' && !strings.ContainsFunc(lax, isSeparator)}, true
}

func isPlain(written string) bool {
	return written != "" && written[0] != '.' && !strings.ContainsFunc(written, func(r rune) bool {
		return r <= ' ' || r > '~' || r == '%' || r == '\\' || r == ';' || r == '?' || r == '#'
	})
}

func isSeparator(r rune) bool { return r == '/' || r == '\\' }

// percentEscape includes the %u00XX that IIS decodes.
var percentEscape = regexp.MustCompile(`%(?:[uU]00)?[[:xdigit:]]{2}`)

// overlongPrefixes begin the invalid UTF-8 that lax decoders read as ASCII.
var overlongPrefixes = []string{"\xc0", "\xc1", "\xe0\x80", "\xe0\x81", "\xf0\x80"}

// decodeFully returns what the laxest chain of servers would make of a segment that has been decoded once.
func decodeFully(text string) (lax string, ok bool) {
	lax = norm.NFKC.String(text)
	for decodings := 1; percentEscape.MatchString(lax); decodings++ {
		if decodings == maxDecodings {
			return "", false
		}
		lax = norm.NFKC.String(percentEscape.ReplaceAllStringFunc(lax, func(escape string) string {
			decoded, _ := hex.DecodeString(escape[len(escape)-2:]) // the pattern ends in two hex digits
			return string(decoded)
		}))
	}
	overlong := slices.ContainsFunc(overlongPrefixes, func(p string) bool { return strings.Contains(lax, p) })
	return lax, !overlong && !strings.ContainsFunc(lax, unicode.IsControl)
}

func isDotSegment(part string) bool {
	if end := strings.IndexAny(part, ";?#"); end >= 0 {
		part = part[:end]
	}
	part = strings.TrimSpace(part)
	return part == "." || part == ".."
}

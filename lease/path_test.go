package lease_test

import (
	"errors"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/unicode/norm"

	"github.com/leasegate/leasegate/lease"
)

func TestParsePathAcceptsWhatClientsSend(t *testing.T) {
	for _, path := range []string{
		"", "/", "/a/", "/a//b", "/o/a%2Fb", "/.well-known/x", "/a..b/...", "/compare/v1...v2", "/a;v=1", "/100%25",
		"/caf%C3%A9", "/café", "/a%20b", "/a%252Fb", "/users('a')/$value", "/v1/x:run", "/%23general",
	} {
		if _, err := lease.ParsePath(path); err != nil {
			t.Errorf("%q: %v", path, err)
		}
	}
}

func TestParsePathRefusesWhatServersMightResolve(t *testing.T) {
	for kind, paths := range map[string][]string{
		"dot segments":     {"/..", "/.", "/ok/../admin", "/ok/./x", "/ok/.. /x", "/ok/..;/x", "/ok/..;a=b/x", `/ok/..\x`, `/ok\..`},
		"encoded ones":     {"/%2e%2e", "/.%2E/x", "/..%2fx", "/x%2f..", "/..%5cx", "/..%3b", "/..%20", "/..%3fx", "/..%23"},
		"encoded again":    {"/%252e%252e", "/%25252e", "/%2525252e", "/%25%32%65", "/%25u002e%25u002e"},
		"Unicode dots":     {"/．．", "/%E2%80%A5", "/..／x", "/%c0%ae%c0%ae", "/%e0%80%ae", "/％２ｅ"},
		"another host":     {"//other.example/x", "http://other.example/", "@other.example", "*"},
		"not a path":       {"/a?b", "/a#b", "/%", "/%zz", "/%u002e"},
		"control and NULs": {"/a%00", "/a%0d%0a", "/a\t", "/.%09.", "/%2500"},
	} {
		for _, path := range paths {
			if _, err := lease.ParsePath(path); !errors.Is(err, lease.ErrAmbiguousPath) {
				t.Errorf("%s: %q was accepted", kind, path)
			}
		}
	}
}

var (
	anEscape        = regexp.MustCompile(`%[[:xdigit:]]{2}`)
	matrixParameter = regexp.MustCompile(`;[^/]*`)
)

func decodeOnce(path string) string {
	return anEscape.ReplaceAllStringFunc(path, func(escape string) string {
		decoded, _ := url.PathUnescape(escape)
		return decoded
	})
}

func dropParameters(path string) string  { return matrixParameter.ReplaceAllString(path, "") }
func turnBackslashes(path string) string { return strings.ReplaceAll(path, `\`, "/") }

// servers are what different servers do to a path before they split it at slashes.
var servers = map[string][]func(string) string{
	"verbatim":                    {},
	"decoding":                    {decodeOnce},
	"a WHATWG URL":                {turnBackslashes},
	"a servlet container":         {dropParameters, decodeOnce},
	"Windows":                     {decodeOnce, turnBackslashes},
	"a servlet behind a decoder":  {decodeOnce, dropParameters, decodeOnce},
	"normalising behind decoders": {decodeOnce, decodeOnce, norm.NFKC.String, turnBackslashes, dropParameters},
}

// asRead returns a path's segments as a server sees them, less the empty ones.
func asRead(steps []func(string) string, path string) []string {
	for _, step := range steps {
		path = step(path)
	}
	return slices.DeleteFunc(strings.Split(path, "/"), func(segment string) bool { return segment == "" })
}

package lease_test

import (
	"encoding/json"
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/leasegate/leasegate/lease"
)

func routeOf(t *testing.T, text string) lease.Route {
	t.Helper()
	route, err := lease.ParseRoute(text)
	if err != nil {
		t.Fatalf("%q: %v", text, err)
	}
	return route
}

func routeAllows(route lease.Route, request string) bool {
	method, escaped, _ := strings.Cut(request, " ")
	path, err := lease.ParsePath(escaped)
	return err == nil && lease.Routes{route}.Allow(method, path)
}

func TestParseRouteRefuses(t *testing.T) {
	for _, text := range []string{
		"", "GET", "get /a", "GET a", "GET /a /b", "GET /a*", "GET /***", "GET /%2A", "GET /a/../b", "GET /a?b=c", "GET /%",
		"/" + strings.Repeat("a", 512),
	} {
		if _, err := lease.ParseRoute(text); err == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}

func TestAPlaceholderIsRefusedButStillOpens(t *testing.T) {
	const text = "GET /a/{id}"
	var route lease.Route
	if err := route.UnmarshalText([]byte(text)); err == nil || !strings.Contains(err.Error(), "write *") {
		t.Errorf("got %v", err)
	}
	if err := errors.Join(route.UnmarshalBinary([]byte(text)), json.Unmarshal([]byte(`"`+text+`"`), &route)); err != nil || route.String() != text {
		t.Errorf("a stored route opens as %q: %v", route, err)
	}
	if !routeAllows(routeOf(t, "GET /a/%7Bid%7D"), "GET /a/%7Bid%7D") {
		t.Error("braces cannot be named")
	}
}

func TestRouteAllows(t *testing.T) {
	for text, c := range map[string]struct{ yes, no []string }{
		"GET /":        {[]string{"GET /", "GET "}, []string{"GET /a", "HEAD /", "get /"}},
		"/a":           {[]string{"PUT /a", "GET /%61"}, []string{"GET /a/", "GET /A", "GET /a;x", "GET /ab"}},
		"GET /a/**":    {[]string{"GET /a", "GET /a/", "GET /a/b/c", "GET /a/b%2Fc"}, []string{"GET /ab", "GET /a%2Fb", "POST /a"}},
		"* /a/*":       {[]string{"GET /a/b", "GET /a/b;v=1", "GET /a/b%20c", "GET /a/**"}, []string{"GET /a/", "GET /a/b/c", "GET /a/b%2Fc", `GET /a/b\c`, "GET /a/;x"}},
		"/**/z/*":      {[]string{"GET /z/1", "GET /z/z/z/1"}, []string{"GET /z", "GET /z/1/2"}},
		"/p/a%2Fb/**":  {[]string{"GET /p/a%2fb/issues"}, []string{"GET /p/a/b/issues"}},
		"/a/*/*/files": {[]string{"GET /a/b/c/files"}, []string{"GET /a/;/b;%2Fc/files", "GET /a/%5C/b%2Fc/files"}},
	} {
		for _, request := range slices.Concat(c.yes, c.no) {
			if got := routeAllows(routeOf(t, text), request); got != slices.Contains(c.yes, request) {
				t.Errorf("%q allows %q: %v", text, request, got)
			}
		}
	}
}

func TestRoutesCover(t *testing.T) {
	for text, c := range map[string]struct{ yes, no []string }{
		"/**":       {[]string{"/**", "GET /", "/a/*/b"}, nil},
		"GET /a/**": {[]string{"GET /a", "GET /a/**/b"}, []string{"/a", "PUT /a", "GET /**", "GET /*/b"}},
		"/a/*":      {[]string{"/a/*", "GET /a/b"}, []string{"/a/**", "/a/", "/a/b%2Fc", "/a/;x"}},
		"/a/b":      {[]string{"/a/%62"}, []string{"/a/*"}},
	} {
		for _, child := range slices.Concat(c.yes, c.no) {
			if got := (lease.Routes{routeOf(t, text)}).Cover(routeOf(t, child)); got != slices.Contains(c.yes, child) {
				t.Errorf("%q covers %q: %v", text, child, got)
			}
		}
	}
}

func TestNilRoutesAllowEverythingAndEmptyOnesNothing(t *testing.T) {
	path, _ := lease.ParsePath("/a")
	for encoded, want := range map[string]bool{`null`: true, `[]`: false, `["PUT /a","GET /a"]`: true, `["GET /b"]`: false} {
		var routes lease.Routes
		if err := json.Unmarshal([]byte(encoded), &routes); err != nil {
			t.Fatal(err)
		}
		again, _ := json.Marshal(routes)
		if routes.Allow("GET", path) != want || routes.Cover(routeOf(t, "GET /a")) != want || string(again) != encoded {
			t.Errorf("%s: want %v, and it encodes as %s", encoded, want, again)
		}
	}
}

// Trying each way to share the segments among the wildcards would never end.
func TestManyWildcards(t *testing.T) {
	if routeAllows(routeOf(t, strings.Repeat("/**/a", 100)+"/b"), "GET "+strings.Repeat("/a", 4000)) {
		t.Error("allowed")
	}
}

func naiveMatch(pattern, segments []string) bool {
	switch {
	case len(pattern) == 0:
		return len(segments) == 0
	case pattern[0] == "**":
		return naiveMatch(pattern[1:], segments) || len(segments) > 0 && naiveMatch(pattern, segments[1:])
	}
	return len(segments) > 0 && (pattern[0] == "*" || pattern[0] == segments[0]) && naiveMatch(pattern[1:], segments[1:])
}

// patternOf spells a short route, with one segment for each choice.
func patternOf(choices []byte, segments ...string) string {
	var pattern strings.Builder
	for _, choice := range choices[:min(len(choices), 6)] {
		pattern.WriteString("/" + segments[int(choice)%len(segments)])
	}
	return pattern.String()
}

// checkRouting reports whether the parent route allowed the path.
func checkRouting(t *testing.T, parentChoices, childChoices []byte, path string) bool {
	pattern := patternOf(parentChoices, "a", "b", "*", "**")
	parent := routeOf(t, pattern)
	child := routeOf(t, patternOf(childChoices, "a", "b", "*", "**", "a%2Fb", ";"))
	allowed := routeAllows(parent, "GET "+path)
	if !allowed && routeAllows(child, "GET "+path) && (lease.Routes{parent}).Cover(child) {
		t.Fatalf("%s covers %s, yet only the second allows %q", parent, child, path)
	}
	if segments := asRead(nil, path); len(segments) > 0 && "/"+strings.Join(segments, "/") == path && strings.Trim(path, "/abc") == "" {
		if want := naiveMatch(asRead(nil, pattern), segments); allowed != want {
			t.Fatalf("%s allows %q: %v", parent, path, allowed)
		}
	}
	if !allowed {
		return false
	}
	for server, steps := range servers {
		read := asRead(steps, path)
		// A server that decodes nothing routes a decoded copy.
		if len(steps) == 0 || server == "a WHATWG URL" {
			for i := range read {
				read[i] = decodeOnce(read[i])
			}
		}
		if slices.Contains(read, "..") || slices.Contains(read, ".") || !naiveMatch(asRead(nil, pattern), read) {
			t.Fatalf("%s allows %q, which %s reads as %q", parent, path, server, read)
		}
	}
	return true
}

func TestNoSpellingLeavesARoute(t *testing.T) {
	pieces := []string{"/a", "/a", "/b", "/b", "/c", "/", "/;", ";", ".", "%2e", "%2F", "%252F", `\`, "%5c", "%3B", "/%61", "／", "%25"}
	random, allowed := rand.New(rand.NewPCG(1, 2)), 0
	choices := func(most int) []byte {
		b := make([]byte, 1+random.IntN(most))
		for i := range b {
			b[i] = byte(random.Uint32())
		}
		return b
	}
	for range 30_000 {
		path := "/a"
		for _, choice := range choices(5) {
			path += pieces[int(choice)%len(pieces)]
		}
		if checkRouting(t, choices(4), choices(3), path) {
			allowed++
		}
	}
	if allowed < 1000 {
		t.Errorf("only %d paths were allowed, which shows little", allowed)
	}
}

func FuzzRouting(f *testing.F) {
	f.Add([]byte{0, 2, 2, 1}, []byte{0, 4}, "/a/;/b;%2Fc/b")
	f.Add([]byte{0, 3}, []byte{0, 3, 1}, `/a/.%252e\b`)
	f.Add([]byte{0, 2}, []byte{0, 4}, "/a/a%2Fb")
	f.Fuzz(func(t *testing.T, parent, child []byte, path string) {
		if len(parent) == 0 || len(child) == 0 || len(path) > 64 {
			t.Skip()
		}
		checkRouting(t, parent, child, path)
	})
}

package lease

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

const (
	anyMethod  = "*"
	oneSegment = "*"
	anyDepth   = "**"

	maxRouteBytes = 512
)

var placeholder = regexp.MustCompile(`/\{[^/]*\}(/|\s*$)`)

// Route is a method and a path pattern, as in "GET /contacts/**". In the path
// * is one segment and ** any number of them, none included. The method may be
// * or left out. A segment that some server would split or drop, such as a%2Fb,
// is matched only by ** or by naming it.
type Route struct {
	text   string
	method string
	path   Path
}

// ParseRoute reads a route that someone has written.
func ParseRoute(text string) (Route, error) {
	if placeholder.MatchString(text) {
		return Route{}, errors.New("a route has no {placeholders}: write * for any one segment")
	}
	return openRoute(text)
}

// openRoute also reads a route that a stored lease may hold, where braces match only themselves.
func openRoute(text string) (Route, error) {
	if len(text) > maxRouteBytes {
		return Route{}, fmt.Errorf("a route may be %d bytes at most", maxRouteBytes)
	}
	fields := strings.Fields(text)
	if len(fields) == 1 {
		fields = []string{anyMethod, fields[0]}
	}
	if len(fields) != 2 || !isMethod(fields[0]) || !strings.HasPrefix(fields[1], "/") {
		return Route{}, errors.New(`a route is a method in capitals and a path, as in "GET /contacts/**"`)
	}
	path, err := ParsePath(fields[1])
	if err != nil {
		return Route{}, errors.New("a route's path can have no query, dot segment or broken escape")
	}
	for i, written := range strings.Split(fields[1], "/")[1:] {
		if strings.Contains(path.segments[i].text, "*") && written != oneSegment && written != anyDepth {
			return Route{}, errors.New("* and ** must each be a whole segment of a route")
		}
	}
	return Route{text: text, method: fields[0], path: path}, nil
}

func isMethod(word string) bool {
	return word == anyMethod || strings.Trim(word, "ABCDEFGHIJKLMNOPQRSTUVWXYZ-") == ""
}

func (r Route) String() string { return r.text }

// MarshalText returns the route as it was written.
func (r Route) MarshalText() ([]byte, error) { return []byte(r.text), nil }

// UnmarshalText is [ParseRoute].
func (r *Route) UnmarshalText(text []byte) (err error) {
	*r, err = ParseRoute(string(text))
	return err
}

// MarshalBinary is [Route.MarshalText].
func (r Route) MarshalBinary() ([]byte, error) { return r.MarshalText() }

// UnmarshalBinary reads a stored route.
func (r *Route) UnmarshalBinary(text []byte) (err error) {
	*r, err = openRoute(string(text))
	return err
}

// UnmarshalJSON reads a stored route as the operator API lists it.
func (r *Route) UnmarshalJSON(quoted []byte) error {
	var text string
	if err := json.Unmarshal(quoted, &text); err != nil {
		return err
	}
	return r.UnmarshalBinary([]byte(text))
}

func (r Route) allows(method string, path Path) bool {
	return (r.method == anyMethod || r.method == method) && matchSegments(r.path.segments, path.segments, false)
}

// covers reports whether r allows all that other does. It may say no where the
// answer is yes, never the reverse.
func (r Route) covers(other Route) bool {
	return (r.method == anyMethod || r.method == other.method) && matchSegments(r.path.segments, other.path.segments, true)
}

// matchSegments backtracks only to the latest **, so its work is bounded by the
// product of the lengths. With wild set, segments is a pattern too.
func matchSegments(pattern, segments []segment, wild bool) bool {
	p, s, retryP, retryS := 0, 0, -1, 0
	for s < len(segments) {
		switch {
		case p < len(pattern) && pattern[p].text == anyDepth:
			p++
			retryP, retryS = p, s
		case p < len(pattern) && matchSegment(pattern[p], segments[s], wild):
			p, s = p+1, s+1
		case retryP >= 0:
			retryS++
			p, s = retryP, retryS
		default:
			return false
		}
	}
	return !slices.ContainsFunc(pattern[p:], func(rest segment) bool { return rest.text != anyDepth })
}

func matchSegment(pattern, s segment, wild bool) bool {
	if pattern.text == oneSegment {
		return s.single && (!wild || s.text != anyDepth)
	}
	return pattern.text == s.text
}

// Routes allows what any of its members allows. Nil allows everything, and an
// empty list nothing.
type Routes []Route

// Allow reports whether the routes let a request through.
func (rs Routes) Allow(method string, path Path) bool {
	return rs == nil || slices.ContainsFunc(rs, func(r Route) bool { return r.allows(method, path) })
}

// Cover reports whether rs allow all that route does.
func (rs Routes) Cover(route Route) bool {
	return rs == nil || slices.ContainsFunc(rs, func(r Route) bool { return r.covers(route) })
}

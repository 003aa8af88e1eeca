package config

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/leasegate/leasegate/internal/yamldoc"
)

// require reports the keys that a section leaves out or leaves empty.
func (l *loader) require(section *yamldoc.Node, keys ...string) {
	for _, key := range keys {
		if n := section.At(key); n.Text == "" && len(n.Children) == 0 {
			l.Reject(n, "is required")
		}
	}
}

// exactlyOne reports a section that has none of the keys, or several.
func (l *loader) exactlyOne(section *yamldoc.Node, keys ...string) {
	var given []*yamldoc.Node
	for _, key := range keys {
		if n := section.At(key); n.Given() || l.Rejected(n) {
			given = append(given, n)
		}
	}
	if len(given) == 0 {
		l.Add(section, "needs one of %s", strings.Join(keys, ", "))
	} else if len(given) > 1 {
		l.Add(given[1], "does not go with %s; give only one of %s", given[0].Key, strings.Join(keys, ", "))
	}
}

// positive gives a number that is left out its default, and refuses a zero.
func positive[T ~int | ~int64](l *loader, at *yamldoc.Node, value *T, byDefault T) {
	if *value > 0 {
		return
	}
	if *value = byDefault; at.Given() {
		l.Add(at, "must be more than 0")
	}
}

// firstLines holds the line on which each value was first seen.
type firstLines[T comparable] map[T]int

func (seen firstLines[T]) unique(l *loader, at *yamldoc.Node, value T) {
	var none T
	if line, repeated := seen[value]; repeated {
		l.Add(at, "is a duplicate of the one on line %d", line)
	} else if value != none {
		seen[value] = at.Line
	}
}

var validName = regexp.MustCompile(`^[^\p{Cc}*]+$`)

// name checks the name of one item of a list.
func (l *loader) name(item *yamldoc.Node, name string, seen firstLines[string]) {
	l.require(item, "name")
	if len(name) > 255 || !validName.MatchString(name) || strings.TrimSpace(name) != name {
		l.Add(item.At("name"), "must be 255 characters at most, with no *, control character or space at either end")
	}
	seen.unique(l, item.At("name"), name)
}

// exists reports a name that is not among those defined, and the likely one.
func exists[T any](l *loader, at *yamldoc.Node, what, name string, defined map[string]*T) {
	if defined[name] != nil {
		return
	}
	if nearest, likely := yamldoc.Nearest(name, slices.Sorted(maps.Keys(defined))); likely {
		l.Add(at, "no %s has this name; did you mean %q?", what, nearest)
	} else {
		l.Add(at, "no %s has this name", what)
	}
}

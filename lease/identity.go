package lease

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"
)

const maxIdentityBytes = 512

var guid = regexp.MustCompile(`^[[:xdigit:]]{8}(-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12}$`)

// IsGUID reports whether text has the form 8-4-4-4-12, in either letter case.
func IsGUID(text string) bool { return len(text) == 36 && guid.MatchString(text) }

// Canonical returns the one spelling by which policy, quarantine and caches
// know an identity: a GUID in lower case, anything else as it is.
func Canonical(identity string) string {
	if IsGUID(identity) {
		return strings.ToLower(identity)
	}
	return identity
}

// CheckIdentity refuses text that cannot be an identity, without quoting it.
func CheckIdentity(identity string) error {
	switch {
	case len(identity) > maxIdentityBytes:
		return fmt.Errorf("is longer than %d bytes", maxIdentityBytes)
	case !utf8.ValidString(identity) || strings.ContainsFunc(identity, isControl):
		return errors.New("holds a control character")
	case strings.TrimSpace(identity) != identity:
		// Providers trim, which would make this a second spelling of another identity.
		return errors.New("begins or ends with white space")
	}
	return nil
}

func isControl(r rune) bool { return unicode.In(r, unicode.Cc, unicode.Cf, unicode.Zl, unicode.Zp) }

// Pattern matches names of services, identities and subjects. A * stands for
// any run of characters, and everything else for itself.
type Pattern string

// Match reports whether name fits the pattern. A GUID fits in either letter case.
func (p Pattern) Match(name string) bool {
	pattern := string(p)
	if IsGUID(name) {
		pattern, name = strings.ToLower(pattern), strings.ToLower(name)
	}
	first, pattern, wild := strings.Cut(pattern, "*")
	if !wild {
		return name == first
	}
	name, ok := strings.CutPrefix(name, first)
	for ok {
		var part string
		if part, pattern, wild = strings.Cut(pattern, "*"); !wild {
			return strings.HasSuffix(name, part)
		}
		_, name, ok = strings.Cut(name, part)
	}
	return false
}

// Patterns matches what any of its members matches.
type Patterns []Pattern

// Match reports whether name fits any of the patterns.
func (ps Patterns) Match(name string) bool {
	for _, p := range ps {
		if p.Match(name) {
			return true
		}
	}
	return false
}

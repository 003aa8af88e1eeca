// Package scrub overwrites secrets that an upstream sends back.
//
// A secret is found as it is, in hex, and in standard or URL base64 at any
// alignment. Each character of those may be escaped as in a URL, JSON or HTML,
// in any mixture and up to two layers deep. Every byte of a match becomes an
// asterisk, so lengths, ranges and frames stay valid. The result does not
// depend on how a stream is cut into reads.
//
// An upstream that transforms a secret in another way, or hands it out in
// pieces over several messages, is beyond any scrubber.
package scrub

import (
	"net/http"
	"strings"
	"unsafe"

	"github.com/leasegate/leasegate/secret"
)

// MinLength is the length of the shortest secret that is looked for. A shorter
// one occurs in innocent data by chance, and masking it there would both
// corrupt the data and give the secret away.
const MinLength = 6

const filler = '*'

// Set is some secrets to look for. It is immutable and safe for concurrent use.
type Set struct {
	forms    []form
	shortest int // of the forms
	filter   filter
}

// New returns the set of those secrets that have [MinLength] bytes or more,
// not counting white space around them.
func New(secrets ...secret.Value) *Set {
	s := &Set{forms: make([]form, 0, formsPerSecret*len(secrets))}
	for _, value := range secrets {
		text := strings.TrimSpace(value.Reveal())
		if len(text) < MinLength {
			continue
		}
		if len(s.forms) == 0 || len(text) < s.shortest {
			s.shortest = len(text)
		}
		s.forms = appendForms(s.forms, text)
	}
	s.filter.build(s.forms, s.shortest)
	return s
}

// Bytes overwrites the secrets in b and returns how many there were.
func (s *Set) Bytes(b []byte) int {
	count, _ := s.mask(b, true)
	return count
}

// String returns text with its secrets overwritten, and how many there were.
func (s *Set) String(text string) (string, int) { return s.maskString(text, false) }

// Header overwrites the secrets in h's values and names, and returns how many there were.
func (s *Set) Header(h http.Header) int {
	total := 0
	for name, values := range h {
		for i, value := range values {
			if masked, count := s.String(value); count > 0 {
				values[i] = masked
				total += count
			}
		}
		// HTTP changes the case of names, which hides little of a secret.
		if masked, count := s.maskString(name, true); count > 0 {
			delete(h, name)
			h[masked] = append(h[masked], values...)
			total += count
		}
	}
	return total
}

func (s *Set) maskString(text string, anyCase bool) (string, int) {
	if len(text) < s.shortest {
		return text, 0
	}
	var masked []byte
	// A search only reads, so it can look at the string's own bytes.
	search := search{set: s, text: unsafe.Slice(unsafe.StringData(text), len(text)), complete: true, anyCase: anyCase}
	count, _ := search.run(func(start, end int) {
		if masked == nil {
			masked = []byte(text)
		}
		fill(masked[start:end])
	})
	if count == 0 {
		return text, 0
	}
	return string(masked), count
}

// mask overwrites the secrets in b. Unless b is complete, the bytes from
// settled on could begin a secret, and must come again with what follows them.
func (s *Set) mask(b []byte, complete bool) (count, settled int) {
	search := search{set: s, text: b, complete: complete}
	return search.run(func(start, end int) { fill(b[start:end]) })
}

func fill(b []byte) {
	for i := range b {
		b[i] = filler
	}
}

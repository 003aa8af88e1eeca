package scrub

import (
	"bytes"
	"encoding/binary"
)

const (
	gramSize  = 4
	maxWindow = 48
)

// The roles that a byte can have in the opening of a match.
const (
	roleSpelling = 1 << iota // a character of a form, or part of an escape
	roleChar                 // a character of a form
	roleFirst                // the first character of a form
)

// filter rules out most of a text without reading it all. It knows the first
// window characters of each form, and samples the text so often that one gram
// lies within the first window bytes of any match. That gram is one of the
// form's own, unless an escape comes before its end.
type filter struct {
	window      int
	introducers string
	grams       [128]uint64 // a Bloom filter, two bits in one word, blind to letter case
	roles       [256]uint8
}

var escapeRoles = func() (roles [256]uint8) {
	for _, c := range []byte(alphabets[base64Standard][:62] + introducers + "#;") {
		roles[c] = roleSpelling
	}
	return roles
}()

func (f *filter) build(forms []form, shortest int) {
	f.window, f.roles = min(shortest, maxWindow), escapeRoles
	for i := range forms {
		f.roles[lower(forms[i].first)] |= roleFirst
		var gram uint32
		for k := range f.window {
			c := forms[i].at(k)
			f.roles[lower(c)] |= roleChar | roleSpelling
			if gram = gram>>8 | uint32(c)<<24; k >= gramSize-1 {
				word, bits := hashGram(gram)
				f.grams[word] |= bits
			}
		}
	}
	copy(f.roles['A':'Z'+1], f.roles['a':])
	f.introducers = introducers
	if !f.has(roleChar, ' ') {
		f.introducers = introducers[:len(introducers)-1]
	}
}

func hashGram(gram uint32) (word, bits uint64) {
	h := uint64(gram|0x20202020) * 0x9e3779b97f4a7c15
	return h >> 57, 1<<(h>>51&63) | 1<<(h>>45&63)
}

func (f *filter) hasGram(gram []byte) bool {
	word, bits := hashGram(binary.LittleEndian.Uint32(gram))
	return f.grams[word]&bits == bits
}

func (f *filter) has(role uint8, c byte) bool { return f.roles[c]&role != 0 }

// lookahead remembers where each introducer next occurs, so that no text is searched twice.
type lookahead struct {
	next    [len(introducers)]int // each is no further than the next occurrence
	nearest int
}

// nextClue samples text from pos on, and returns the first sample that could
// lie in the opening of a match, or len(text).
func (f *filter) nextClue(text []byte, pos int, ahead *lookahead) int {
	stride := f.window - gramSize + 1
	// One stride on is soon enough for a match that begins at pos.
	for sample := pos + stride - 1; sample+gramSize <= len(text); sample += stride {
		gram := text[sample : sample+gramSize]
		if f.hasGram(gram) {
			return sample
		}
		if ahead.nearest < sample+gramSize &&
			f.roles[gram[0]]&f.roles[gram[1]]&f.roles[gram[2]]&f.roles[gram[3]]&roleSpelling != 0 &&
			f.hasEscape(text, sample-stride+1, sample+gramSize, ahead) {
			return sample
		}
	}
	return len(text)
}

// hasEscape reports whether the escape of a known character begins in text[from:to].
func (f *filter) hasEscape(text []byte, from, to int, ahead *lookahead) bool {
	nearest := len(text)
	for i := range len(f.introducers) {
		pos := max(ahead.next[i], from)
		for ; pos < to; pos++ {
			skip := bytes.IndexByte(text[pos:], f.introducers[i])
			if skip < 0 {
				pos = len(text)
				break
			}
			if pos += skip; pos >= to {
				break
			}
			if f.escapes(roleChar, text, pos) {
				return true
			}
		}
		ahead.next[i], nearest = pos, min(nearest, pos)
	}
	ahead.nearest = nearest
	return false
}

// escapes reports whether text[pos:] is, or could become, the escape of a character in that role.
func (f *filter) escapes(role uint8, text []byte, pos int) bool {
	// JSON is full of these two, which need no unescaper: \" or \n, and the & of a query.
	switch rest := text[pos+1:]; {
	case text[pos] == '\\' && len(rest) > 0 && shortEscapes[rest[0]] != 0 && rest[0] != '\\':
		return f.has(role, shortEscapes[rest[0]])
	case text[pos] == '&' && isQueryKey(rest):
		return false
	}
	u := unescaper{text: text, pos: pos}
	c := u.next(maxLayers)
	if u.starved {
		return true
	}
	if u.pos == pos+1 && c == char(text[pos]) {
		return false
	}
	u.pos = pos
	return f.has(role, c.lead()) || f.has(role, u.next(1).lead())
}

func isQueryKey(text []byte) bool {
	for _, c := range text[:min(len(text), maxEntityName+1)] {
		if c < 'a' || c > 'z' {
			return c == '='
		}
	}
	return false
}

// mayStart reports whether a match could begin at text[pos].
func (f *filter) mayStart(text []byte, pos int) bool {
	if isIntroducer[text[pos]] {
		return f.has(roleFirst, text[pos]) || f.escapes(roleFirst, text, pos)
	}
	return f.has(roleFirst, text[pos]) && (pos+gramSize > len(text) || f.hasGram(text[pos:]) ||
		isIntroducer[text[pos+1]] || isIntroducer[text[pos+2]] || isIntroducer[text[pos+3]])
}

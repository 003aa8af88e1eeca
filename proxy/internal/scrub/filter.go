package scrub

import (
	"bytes"
	"encoding/binary"
)

const (
	gramSize  = 4
	maxWindow = 48
)

// filter rules out most of a text without reading it all. It knows the first
// window characters of each form. Where a match spells those plainly, one of
// the grams sampled at every stride lies among them; where it does not, it has
// an escape for one of them.
type filter struct {
	window      int
	introducers string
	grams       [128]uint64 // a Bloom filter, two bits in one word, blind to letter case
	chars       [256 / 64]uint64
}

func (f *filter) build(forms []form, shortest int) {
	f.window = min(shortest, maxWindow)
	for i := range forms {
		var gram uint32
		for k := range f.window {
			c := forms[i].at(k)
			f.chars[lower(c)/64] |= 1 << (lower(c) % 64)
			if gram = gram>>8 | uint32(c)<<24; k >= gramSize-1 {
				word, bits := hashGram(gram)
				f.grams[word] |= bits
			}
		}
	}
	f.introducers = introducers
	if !f.hasChar(' ') {
		f.introducers = introducers[:len(introducers)-1]
	}
}

func hashGram(gram uint32) (word, bits uint64) {
	h := uint64(gram|0x20202020) * 0x9e3779b97f4a7c15
	return h >> 57, 1<<(h>>51&63) | 1<<(h>>45&63)
}

func (f *filter) hasGram(text []byte) bool {
	word, bits := hashGram(binary.LittleEndian.Uint32(text))
	return f.grams[word]&bits == bits
}

func (f *filter) hasChar(c byte) bool { return f.chars[lower(c)/64]>>(lower(c)%64)&1 != 0 }

// nextGram samples text from pos on, and returns where it first sees a known gram, or len(text).
func (f *filter) nextGram(text []byte, pos int) int {
	for stride := f.window - gramSize + 1; pos+gramSize <= len(text); pos += stride {
		if f.hasGram(text[pos : pos+gramSize]) {
			return pos
		}
	}
	return len(text)
}

// nextEscape returns the first place from pos on where introducer begins an
// escape that matters, or len(text).
func (f *filter) nextEscape(text []byte, pos int, introducer byte) int {
	for ; pos < len(text); pos++ {
		i := bytes.IndexByte(text[pos:], introducer)
		if i < 0 {
			break
		}
		if pos += i; f.wantsEscape(text, pos) {
			return pos
		}
	}
	return len(text)
}

// canFollow says which bytes can come second in an escape, a nested one included.
var canFollow = func() (table [256]bool) {
	for c := range byte(128) {
		table[c] = '0' <= c && c <= '9' || 'a' <= lower(c) && lower(c) <= 'z' || c == '#' || isIntroducer[c] || shortEscapes[c] != 0
	}
	return table
}()

// wantsEscape reports whether text[pos:] is, or could become, an escape of a known character.
func (f *filter) wantsEscape(text []byte, pos int) bool {
	if pos+1 < len(text) && text[pos] != '+' {
		second := text[pos+1]
		if !canFollow[second] {
			return false
		}
		if short := shortEscapes[second]; text[pos] == '\\' && short != 0 && short != '\\' {
			return f.hasChar(short)
		}
	}
	for layers := 1; layers <= maxLayers; layers++ {
		u := unescaper{text: text, pos: pos}
		c := u.next(layers)
		if u.starved || (u.pos > pos+1 || c.bytes[0] != text[pos]) && f.hasChar(c.bytes[0]) {
			return true
		}
	}
	return false
}

// mayStart reports whether a match could begin at text[pos].
func (f *filter) mayStart(text []byte, pos int) bool {
	if isIntroducer[text[pos]] {
		return f.hasChar(text[pos]) || f.wantsEscape(text, pos)
	}
	if pos+gramSize > len(text) || isIntroducer[text[pos+1]] || isIntroducer[text[pos+2]] || isIntroducer[text[pos+3]] {
		return f.hasChar(text[pos])
	}
	return f.hasGram(text[pos:])
}

package scrub

import (
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// maxLayers of escaping are undone: a URL inside a URL, or JSON inside JSON.
const maxLayers = 2

// introducers begin an escape. The last stands for a space, and matters only
// to a secret that has one.
const introducers = `%\&+`

var isIntroducer = [256]bool{'%': true, '\\': true, '&': true, '+': true}

// char is a byte, or, with the bit wide set, a character beyond ASCII that one escape stands for.
type char int32

const (
	none char = -1
	wide char = 1 << 24
)

func runeChar(r rune) char {
	switch {
	case !utf8.ValidRune(r):
		return none
	case r < utf8.RuneSelf:
		return char(r)
	}
	return char(r) | wide
}

func (c char) appendTo(b []byte) []byte {
	if c < wide {
		return append(b, byte(c))
	}
	return utf8.AppendRune(b, rune(c&^wide))
}

// lead returns the first byte.
func (c char) lead() byte {
	var buffer [utf8.UTFMax]byte
	return c.appendTo(buffer[:0])[0]
}

// unescaper reads text through layers of URL, JSON and HTML escapes.
type unescaper struct {
	text []byte
	pos  int
	// starved is set once a read has needed bytes past the end of text.
	starved bool
}

// next reads one character, undoing up to the given number of layers. What is
// not a valid escape stands for itself.
func (u *unescaper) next(layers int) char {
	if u.pos == len(u.text) {
		u.starved = true
		return none
	}
	if b := u.text[u.pos]; layers == 0 || !isIntroducer[b] {
		u.pos++
		return char(b)
	}
	c := u.next(layers - 1)
	after := u.pos
	decoded := none
	switch c {
	case '%':
		if value := u.hex(2, layers-1); value >= 0 {
			decoded = char(value)
		}
	case '\\':
		decoded = u.backslash(layers - 1)
	case '&':
		decoded = u.entity(layers - 1)
	case '+':
		decoded = ' '
	}
	if decoded == none {
		u.pos = after
		return c
	}
	return decoded
}

// nextByte reads a character of an escape. All of those are ASCII.
func (u *unescaper) nextByte(layers int) byte {
	if u.pos < len(u.text) && !isIntroducer[u.text[u.pos]] {
		u.pos++
		return u.text[u.pos-1]
	}
	return byte(min(u.next(layers), 0xff))
}

// hex reads so many digits, or returns a negative number.
func (u *unescaper) hex(digits, layers int) (value rune) {
	for range digits {
		d := digit(u.nextByte(layers))
		if d < 0 {
			return -1
		}
		value = value<<4 | d
	}
	return value
}

func digit(c byte) rune {
	switch c = lower(c); {
	case '0' <= c && c <= '9':
		return rune(c - '0')
	case 'a' <= c && c <= 'f':
		return rune(c-'a') + 10
	}
	return -1
}

var shortEscapes = [256]byte{
	'"': '"', '\'': '\'', '\\': '\\', '/': '/', 'b': '\b', 'f': '\f', 'n': '\n', 'r': '\r', 't': '\t',
}

func (u *unescaper) backslash(layers int) char {
	c := u.nextByte(layers)
	if b := shortEscapes[c]; b != 0 {
		return char(b)
	}
	if c != 'u' {
		return none
	}
	r := u.hex(4, layers)
	if utf16.IsSurrogate(r) && u.nextByte(layers) == '\\' && u.nextByte(layers) == 'u' {
		r = utf16.DecodeRune(r, u.hex(4, layers))
	}
	return runeChar(r)
}

// namedEntities are HTML's names for ASCII punctuation.
var namedEntities = map[string]byte{
	"excl": '!', "quot": '"', "num": '#', "dollar": '$', "percnt": '%', "amp": '&', "apos": '\'', "lpar": '(',
	"rpar": ')', "ast": '*', "plus": '+', "comma": ',', "period": '.', "sol": '/', "colon": ':', "semi": ';',
	"lt": '<', "equals": '=', "gt": '>', "quest": '?', "commat": '@', "lsqb": '[', "lbrack": '[', "bsol": '\\',
	"rsqb": ']', "rbrack": ']', "hat": '^', "lowbar": '_', "grave": '`', "lcub": '{', "lbrace": '{',
	"verbar": '|', "vert": '|', "rcub": '}', "rbrace": '}',
}

const maxEntityName = len("#x10ffff")

func (u *unescaper) entity(layers int) char {
	var buffer [maxEntityName]byte
	name := buffer[:0]
	for c := u.nextByte(layers); c != ';'; c = u.nextByte(layers) {
		c = lower(c)
		if len(name) == maxEntityName || c != '#' && (c < 'a' || c > 'z') && (c < '0' || c > '9') {
			return none
		}
		name = append(name, c)
	}
	if digits, ok := strings.CutPrefix(string(name), "#x"); ok {
		return numbered(digits, 16)
	}
	if digits, ok := strings.CutPrefix(string(name), "#"); ok {
		return numbered(digits, 10)
	}
	if b, ok := namedEntities[string(name)]; ok {
		return char(b)
	}
	return none
}

func numbered(digits string, base rune) char {
	var r rune
	for i := range len(digits) {
		d := digit(digits[i])
		if d < 0 || d >= base {
			return none
		}
		r = r*base + d
	}
	if r == 0 {
		return none
	}
	return runeChar(r)
}

package links

import (
	"bytes"
	"io"
	"strings"

	"golang.org/x/text/transform"
)

// JSON rewrites the strings of a JSON stream that begin with the upstream's
// URL. A URL further into a string is someone's text, and stays as it is.
func (r Rewriter) JSON(body io.Reader) io.Reader {
	t := &jsonLinks{baseURL: []byte(r.BaseURL)}
	for _, origin := range r.origins() {
		prefix := origin + r.Upstream.EscapedPath()
		t.prefixes = append(t.prefixes, []byte(prefix), []byte(strings.ReplaceAll(prefix, "/", `\/`)))
	}
	return transform.NewReader(body, t)
}

type jsonLinks struct {
	transform.NopResetter
	prefixes [][]byte
	baseURL  []byte
	state    jsonState
}

type jsonState int

const (
	betweenStrings jsonState = iota
	atStringStart
	inString
	afterBackslash
)

// Transform implements [transform.Transformer].
func (t *jsonLinks) Transform(dst, src []byte, atEOF bool) (written, read int, _ error) {
	for read < len(src) {
		if t.state == atStringStart {
			length, undecided := t.match(src[read:])
			if undecided && !atEOF {
				return written, read, transform.ErrShortSrc
			}
			if length > 0 {
				if len(dst)-written < len(t.baseURL) {
					return written, read, transform.ErrShortDst
				}
				written, read = written+copy(dst[written:], t.baseURL), read+length
			}
			t.state = inString
		}
		if written == len(dst) {
			return written, read, transform.ErrShortDst
		}
		dst[written] = src[read]
		t.state = t.state.after(src[read])
		written, read = written+1, read+1
	}
	return written, read, nil
}

func (s jsonState) after(c byte) jsonState {
	switch {
	case s == afterBackslash:
		return inString
	case c == '"' && s == betweenStrings:
		return atStringStart
	case c == '"':
		return betweenStrings
	case c == '\\' && s == inString:
		return afterBackslash
	}
	return s
}

// match returns the length of the upstream's URL at the start of text, or says that it needs more.
func (t *jsonLinks) match(text []byte) (length int, undecided bool) {
	for _, prefix := range t.prefixes {
		rest, found := bytes.CutPrefix(text, prefix)
		switch {
		case !found:
			undecided = undecided || bytes.HasPrefix(prefix, text)
		case len(rest) == 0 || string(rest) == `\`:
			undecided = true
		case bytes.ContainsAny(rest[:1], `/?#"`) || bytes.HasPrefix(rest, []byte(`\/`)):
			return len(prefix), false
		}
	}
	return 0, undecided
}

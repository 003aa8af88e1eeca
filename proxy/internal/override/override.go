// Package override finds the methods that a request asks a server to assume
// instead of its own: in a header, or in a _method field of its query or form.
// It reads as leniently as any framework does, so it errs towards finding one.
package override

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"iter"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

const (
	// Max is the most methods that a request may name. Collecting stops at one more.
	Max = 8

	maxMethodBytes = 32
	// pieceBytes is how much of each field or line of a form is looked at.
	pieceBytes = 4096
)

// Methods holds distinct methods, in capitals.
type Methods []string

func (m Methods) with(list string) Methods {
	for method := range strings.SplitSeq(list, ",") {
		method = strings.TrimSpace(method)
		method = strings.ToUpper(method[:min(len(method), maxMethodBytes)])
		if method != "" && len(m) <= Max && !slices.Contains(m, method) {
			m = append(m, method)
		}
	}
	return m
}

// IsHeader reports whether a header of that name overrides the method.
func IsHeader(name string) bool {
	if len(name) < len("X-Http-Method") || name[0] != 'X' && name[0] != 'x' {
		return false
	}
	name = strings.ReplaceAll(name, "_", "-")
	return strings.EqualFold(name, "X-Http-Method-Override") || strings.EqualFold(name, "X-Http-Method") ||
		strings.EqualFold(name, "X-Method-Override")
}

func isField(name string) bool {
	name, _, _ = strings.Cut(strings.TrimLeft(name, " "), "[")
	name, _, _ = strings.Cut(name, "\x00")
	// PHP reads a dot in a name as an underscore.
	return IsHeader(name) || slices.ContainsFunc([]string{"_method", ".method", "_HttpMethod", "$httpMethod"},
		func(field string) bool { return strings.EqualFold(name, field) })
}

// InHead returns the methods that a request's headers and query name.
func InHead(header http.Header, query string) (found Methods) {
	for name, values := range header {
		if IsHeader(name) {
			found = found.with(strings.Join(values, ","))
		}
	}
	return found.inFields(query)
}

func (m Methods) inFields(fields string) Methods {
	for field := range strings.FieldsFuncSeq(fields, func(r rune) bool { return r == '&' || r == ';' }) {
		if name, value, _ := strings.Cut(field, "="); isField(unescape(name)) {
			m = m.with(unescape(value))
		}
	}
	return m
}

func unescape(text string) string {
	if decoded, err := url.QueryUnescape(text); err == nil {
		return decoded
	}
	return text
}

// Form is a way to encode fields in a body.
type Form int

const (
	urlEncoded Form = iota
	multipart
)

// FormOf reports whether a server may read a body of that media type as a form.
// Rack reads one of no type so.
func FormOf(mediaType string) (form Form, ok bool) {
	if strings.HasPrefix(mediaType, "multipart/") {
		return multipart, true
	}
	return urlEncoded, mediaType == "" || mediaType == "application/x-www-form-urlencoded"
}

// InBody adds the methods that a form names.
func (m Methods) InBody(form Form, body []byte) Methods {
	return m.inStream(form, bytes.NewReader(body))
}

var (
	disposition = regexp.MustCompile(`(?i)^\s*content-disposition\s*:`)
	methodName  = regexp.MustCompile(`(?i)\bname\*?\s*=\s*["']?([\w-]*'[\w-]*')?\s*([_.]|%5f)method\b`)
)

// inStream reads body to its end.
func (m Methods) inStream(form Form, body io.Reader) Methods {
	if form == urlEncoded {
		for field := range pieces(body, '&') {
			m = m.inFields(string(field))
		}
		return m
	}
	// Going by lines, not boundaries, finds the field in all that lenient parsers accept.
	var inPartHead, named bool
	for line := range pieces(body, '\n') {
		switch blank := len(bytes.TrimSpace(line)) == 0; {
		case blank:
			inPartHead = false
		case inPartHead || disposition.Match(line):
			inPartHead, named = true, named || methodName.Match(line) || len(line) == pieceBytes
		case named:
			m, named = m.with(string(line)), false
		}
	}
	return m
}

// pieces yields the start of each piece of r that ends in delimiter.
func pieces(r io.Reader, delimiter byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		reader := bufio.NewReaderSize(r, pieceBytes)
		for err := error(nil); err == nil; {
			var piece []byte
			if piece, err = reader.ReadSlice(delimiter); !yield(piece) {
				return
			}
			for errors.Is(err, bufio.ErrBufferFull) {
				_, err = reader.ReadSlice(delimiter)
			}
		}
	}
}

// Package ranges answers a request for byte ranges from one wider range.
//
// A filter that must see the bytes around a range runs between [Widen] and
// [Window.Narrow]. The caller gets what it asked for, and no range of bytes
// reaches it without having been widened.
package ranges

import (
	"errors"
	"fmt"
	"io"
	"mime/multipart"
	"net/http"
	"regexp"
	"strconv"
	"strings"

	"github.com/leasegate/leasegate/proxy/internal/checksum"
)

const (
	maxSpans = 64
	// toEnd stands for the last byte. It leaves room for sums.
	toEnd = 1 << 61
)

// ErrUnexpected refuses a partial reply that is not the range that was asked for.
var ErrUnexpected = errors.New("the partial reply is not the range that was asked for")

// span is an inclusive range. A negative first counts from the end.
type span struct{ first, last int64 }

// Window is what a caller asked for.
type Window struct {
	// wanted is empty where no partial reply is acceptable.
	wanted []span
	margin int64
}

// Widen changes req to ask for margin more bytes on each side. It returns nil
// if req's Range is not in bytes. A Range that cannot be widened is removed,
// which any server is free to do, except where it may mean something else.
func Widen(req *http.Request, margin int64) *Window {
	value := strings.Join(req.Header["Range"], ",")
	if !strings.Contains(strings.ToLower(value), "bytes") {
		return nil
	}
	if req.Method != http.MethodGet {
		return &Window{}
	}
	wanted := parse(value)
	if wanted == nil {
		delete(req.Header, "Range")
		return &Window{}
	}
	first, last := wanted[0].first, wanted[len(wanted)-1].last
	switch {
	case first < 0:
		value = fmt.Sprintf("bytes=%d", first-margin)
	case last == toEnd:
		value = fmt.Sprintf("bytes=%d-", max(first-margin, 0))
	default:
		value = fmt.Sprintf("bytes=%d-%d", max(first-margin, 0), last+margin)
	}
	req.Header.Set("Range", value)
	if req.Header["Accept-Encoding"] != nil { // a part of a compressed body cannot be read
		req.Header.Set("Accept-Encoding", "identity")
	}
	return &Window{wanted, margin}
}

var spanSyntax = regexp.MustCompile(`^\s*(\d{0,18})-(\d{0,18})\s*$`)

// parse returns nil unless the spans can be cut from one stream in their order.
func parse(value string) (spans []span) {
	list, ok := strings.CutPrefix(strings.ToLower(value), "bytes=")
	if !ok || strings.Count(list, ",") >= maxSpans {
		return nil
	}
	for text := range strings.SplitSeq(list, ",") {
		match := spanSyntax.FindStringSubmatch(text)
		if match == nil {
			return nil
		}
		s := span{number(match[1]), number(match[2])}
		switch {
		case match[1] == "" && (s.last == 0 || text != list):
			return nil
		case match[1] == "":
			s = span{-s.last, toEnd}
		case match[2] == "":
			s.last = toEnd
		}
		if s.last < s.first || len(spans) > 0 && s.first <= spans[len(spans)-1].last {
			return nil
		}
		spans = append(spans, s)
	}
	return spans
}

// number reads digits that a pattern has matched. None is zero.
func number(digits string) int64 {
	n, _ := strconv.ParseInt(digits, 10, 64)
	return n
}

var contentRange = regexp.MustCompile(`^bytes (\d{1,18})-(\d{1,18})/(\d{1,18}|\*)$`)

// Narrow turns a 206 reply into the one that the caller asked for, and returns its body.
func (w *Window) Narrow(reply *http.Response, body io.Reader) (io.Reader, error) {
	match := contentRange.FindStringSubmatch(reply.Header.Get("Content-Range"))
	if match == nil || len(w.wanted) == 0 {
		return nil, ErrUnexpected
	}
	got, total := span{number(match[1]), number(match[2])}, match[3]
	parts := w.within(got, total)
	if len(parts) == 1 && parts[0] == got {
		return body, nil
	}
	checksum.DropOfMessage(reply.Header)

	var pieces []io.Reader
	switch len(parts) {
	case 0:
		if got.last+1 != number(total) {
			return nil, ErrUnexpected
		}
		reply.StatusCode, reply.ContentLength = http.StatusRequestedRangeNotSatisfiable, 0
		reply.Header.Set("Content-Range", "bytes */"+total)
		reply.Header.Del("Cache-Control") // these were said of the content, not of an error
		reply.Header.Del("Expires")
	case 1:
		reply.ContentLength = parts[0].length()
		reply.Header.Set("Content-Range", parts[0].of(total))
		pieces = []io.Reader{&section{body, parts[0].first - got.first, reply.ContentLength}}
	default:
		pieces = asMultipart(reply, body, got.first, parts, total)
	}
	reply.Header.Set("Content-Length", strconv.FormatInt(reply.ContentLength, 10))
	// Reading the margin to its end lets the connection be used again.
	return io.MultiReader(append(pieces, drain{io.LimitReader(body, w.margin+1)})...), nil
}

// within returns the parts of got that are wanted. An upstream may stop short of
// what it was asked for, and then the margin comes out of what it did send.
func (w *Window) within(got span, total string) (parts []span) {
	size := got.last + 1
	if total != "*" && number(total) > size {
		size, got.last = number(total), got.last-w.margin
	}
	for _, s := range w.wanted {
		if s.first < 0 {
			s.first += size
		}
		if s = (span{max(s.first, got.first), min(s.last, got.last)}); s.length() > 0 {
			parts = append(parts, s)
		}
	}
	return parts
}

func (s span) length() int64 { return s.last - s.first + 1 }

func (s span) of(total string) string { return fmt.Sprintf("bytes %d-%d/%s", s.first, s.last, total) }

// asMultipart lays parts out as multipart/byteranges. The body begins at offset.
func asMultipart(reply *http.Response, body io.Reader, offset int64, parts []span, total string) (pieces []io.Reader) {
	var framing strings.Builder
	writer := multipart.NewWriter(&framing)
	reply.ContentLength = 0
	addFraming := func() {
		pieces = append(pieces, strings.NewReader(framing.String()))
		reply.ContentLength += int64(framing.Len())
		framing.Reset()
	}
	for _, part := range parts {
		// Writing to a strings.Builder cannot fail.
		_, _ = writer.CreatePart(map[string][]string{"Content-Range": {part.of(total)}, "Content-Type": reply.Header["Content-Type"]})
		addFraming()
		pieces = append(pieces, &section{body, part.first - offset, part.length()})
		reply.ContentLength += part.length()
		offset = part.last + 1
	}
	_ = writer.Close()
	addFraming()
	reply.Header.Del("Content-Range")
	reply.Header.Set("Content-Type", "multipart/byteranges; boundary="+writer.Boundary())
	return pieces
}

// section skips some bytes of source, and then reads exactly length.
type section struct {
	source       io.Reader
	skip, length int64
}

func (s *section) Read(p []byte) (n int, err error) {
	if s.skip > 0 {
		_, err = io.CopyN(io.Discard, s.source, s.skip)
		s.skip = 0
	}
	if err == nil {
		n, err = s.source.Read(p[:min(int64(len(p)), s.length)])
	}
	if s.length -= int64(n); s.length == 0 {
		return n, io.EOF
	}
	if err == io.EOF {
		err = io.ErrUnexpectedEOF
	}
	return n, err
}

// drain reads as empty, after discarding its source.
type drain struct{ source io.Reader }

func (d drain) Read([]byte) (int, error) {
	_, _ = io.Copy(io.Discard, d.source) // the caller has all that it wanted
	return 0, io.EOF
}

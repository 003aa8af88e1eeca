package scrub

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/leasegate/leasegate/proxy/internal/checksum"
)

// ErrUninspectable refuses a reply that could hide a secret. It never quotes the reply.
var ErrUninspectable = errors.New("the reply cannot be checked for secrets")

const maxCodings = 2

// encodedHeaders describe a body's bytes as they were sent, and are wrong once
// it is decoded. ETag stays as it is: a weakened one would fail every If-Match,
// and no range of the encoded bytes is ever let through to be mixed with these.
var encodedHeaders = []string{"Content-Encoding", "Content-Length", "Accept-Ranges"}

// Response replaces reply.Body with the Reader that it returns. An encoded body
// comes out decoded, with headers to match. It reads nothing, and leaves
// headers and trailers for [Set.Header] to scrub. A reply that has no body, or
// that is refused with [ErrUninspectable], is left as it was.
func (s *Set) Response(reply *http.Response) (*Reader, error) {
	if bodiless(reply) {
		return &Reader{source: http.NoBody}, nil
	}
	codings, err := contentCodings(reply)
	if err != nil {
		return nil, err
	}
	enveloped, messageCoding, err := envelopes(reply.Header)
	if err != nil {
		return nil, err
	}

	var source io.Reader = reply.Body
	for _, decode := range slices.Backward(codings) {
		source = decode(source)
	}
	if len(codings) > 0 || messageCoding != nil {
		for _, name := range encodedHeaders {
			delete(reply.Header, name)
		}
		checksum.DropAll(reply.Header)
		reply.ContentLength = -1
	}
	r := &Reader{close: reply.Body.Close}
	if m := (masker{s, &r.count}); enveloped {
		r.source = &chain{next: (&messages{masker: m, source: source, decode: messageCoding}).next}
	} else {
		r.source = &stream{masker: m, source: source}
	}
	reply.Body = r
	return r, nil
}

func bodiless(reply *http.Response) bool {
	return reply.Body == nil || reply.Body == http.NoBody || reply.StatusCode < http.StatusOK ||
		reply.StatusCode == http.StatusNoContent || reply.StatusCode == http.StatusNotModified ||
		reply.Request != nil && reply.Request.Method == http.MethodHead
}

// contentCodings returns the decoders of a reply's codings, in the order that those were applied.
func contentCodings(reply *http.Response) (codings []decoder, err error) {
	for _, line := range reply.Header["Content-Encoding"] {
		for name := range strings.SplitSeq(line, ",") {
			if name = strings.ToLower(strings.TrimSpace(name)); name == "" || name == "identity" {
				continue
			}
			if decoders[name] == nil {
				return nil, fmt.Errorf("%w: its content coding is not gzip, deflate or zstd", ErrUninspectable)
			}
			if len(codings) == maxCodings {
				return nil, fmt.Errorf("%w: it has more than %d content codings", ErrUninspectable, maxCodings)
			}
			codings = append(codings, decoders[name])
		}
	}
	if len(codings) > 0 && reply.StatusCode == http.StatusPartialContent {
		return nil, fmt.Errorf("%w: it is a range of an encoded body", ErrUninspectable)
	}
	return codings, nil
}

package scrub_test

import (
	"bytes"
	"compress/flate"
	"compress/gzip"
	"compress/zlib"
	"encoding/binary"
	"errors"
	"io"
	"net/http"
	"reflect"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"

	"github.com/leasegate/leasegate/proxy/internal/scrub"
)

type compressor interface {
	io.WriteCloser
	Flush() error
}

var compressors = map[string]func(io.Writer) compressor{
	"gzip":    func(w io.Writer) compressor { return gzip.NewWriter(w) },
	"deflate": func(w io.Writer) compressor { return zlib.NewWriter(w) },
	"Deflate": func(w io.Writer) compressor { c, _ := flate.NewWriter(w, 1); return c },
	"zstd":    func(w io.Writer) compressor { c, _ := zstd.NewWriter(w); return c },
}

func compress(coding, text string) string {
	var out bytes.Buffer
	w := compressors[coding](&out)
	_, _ = io.WriteString(w, text)
	_ = w.Close()
	return out.String()
}

func reply(body io.Reader, headers ...string) *http.Response {
	r := &http.Response{StatusCode: http.StatusOK, Header: http.Header{}, Body: io.NopCloser(body), ContentLength: 7}
	for i := 0; i < len(headers); i += 2 {
		r.Header.Add(headers[i], headers[i+1])
	}
	return r
}

func takeOver(t *testing.T, r *http.Response) *scrub.Reader {
	t.Helper()
	body, err := setOf(token).Response(r)
	if err != nil {
		t.Fatal(err)
	}
	return body
}

func TestResponseDecodes(t *testing.T) {
	bodies := map[string]string{
		"zstd, identity,gzip": compress("gzip", compress("zstd", "key "+token)),
		"x-gzip":              compress("gzip", "key "+token[:9]) + compress("gzip", token[9:]),
	}
	for coding := range compressors {
		bodies[coding] = compress(coding, "key "+token)
	}
	for coding, body := range bodies {
		t.Run(coding, func(t *testing.T) {
			r := reply(strings.NewReader(body), "Content-Encoding", coding, "Content-Length", "7", "Content-Digest", "x", "Etag", `"1"`)
			scrubbed := takeOver(t, r)
			if got := readAll(t, r.Body); got != "key "+stars(token) || scrubbed.Count() != 1 {
				t.Errorf("got %q, count %d", got, scrubbed.Count())
			}
			if !reflect.DeepEqual(r.Header, http.Header{"Etag": {`"1"`}}) || r.ContentLength != -1 {
				t.Errorf("headers %v, length %d", r.Header, r.ContentLength)
			}
			if _, err := io.ReadAll(takeOver(t, reply(strings.NewReader(body[:len(body)-9]), "Content-Encoding", coding))); err == nil {
				t.Error("a body that was cut short looks whole")
			}
			if got := readAll(t, takeOver(t, reply(strings.NewReader(""), "Content-Encoding", coding))); got != "" {
				t.Errorf("an empty body became %q", got)
			}
		})
	}
}

func TestResponsePassesOnEachFlush(t *testing.T) {
	const event = "data: one\n\n"
	for coding, open := range compressors {
		t.Run(coding, func(t *testing.T) {
			var wire bytes.Buffer
			w, body := open(&wire), takeOver(t, reply(stalled{t, &wire}, "Content-Encoding", coding))
			for range 3 {
				_, _ = io.WriteString(w, event)
				_ = w.Flush()
				wantAtOnce(t, body, event)
			}
			_, _ = io.WriteString(w, event)
			_ = w.Close()
			wantAtOnce(t, body, event)
		})
	}
}

func TestResponseKeepsAPlainBodysLengthAndClosesIt(t *testing.T) {
	source, sink := io.Pipe()
	r := reply(nil, "Content-Length", "7")
	r.Body, r.StatusCode = source, http.StatusPartialContent
	_ = takeOver(t, r).Close()
	if _, err := sink.Write([]byte("x")); err == nil || r.ContentLength != 7 || r.Header.Get("Content-Length") != "7" {
		t.Errorf("write %v, length %d, headers %v", err, r.ContentLength, r.Header)
	}
}

func TestResponseRefusesWhatItCannotInspect(t *testing.T) {
	partial := reply(nil, "Content-Encoding", "gzip")
	partial.StatusCode = http.StatusPartialContent
	for name, r := range map[string]*http.Response{
		"brotli":           reply(nil, "Content-Encoding", "br"),
		"on a second line": reply(nil, "Content-Encoding", "gzip", "Content-Encoding", token),
		"three layers":     reply(nil, "Content-Encoding", "gzip,gzip,gzip"),
		"a range":          partial,
		"snappy messages":  reply(nil, "Content-Type", "application/grpc", "Grpc-Encoding", "snappy"),
		"text messages":    reply(nil, "Content-Type", "application/grpc-web-text", "Grpc-Encoding", "gzip"),
	} {
		if _, err := setOf(token).Response(r); !errors.Is(err, scrub.ErrUninspectable) || strings.Contains(err.Error(), token) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestZstdWindowIsBounded(t *testing.T) {
	var wire bytes.Buffer
	w, _ := zstd.NewWriter(&wire, zstd.WithWindowSize(16<<20))
	_, _ = io.WriteString(w, "hello")
	_ = w.Flush()
	_ = w.Close()
	if _, err := io.ReadAll(takeOver(t, reply(&wire, "Content-Encoding", "zstd"))); err == nil {
		t.Error("a window of 16 MiB was accepted")
	}
}

func TestBodilessRepliesPass(t *testing.T) {
	for status, method := range map[int]string{101: "GET", 204: "GET", 304: "GET", 200: "HEAD"} {
		r := reply(strings.NewReader(""), "Content-Encoding", "br")
		r.StatusCode, r.Request = status, &http.Request{Method: method}
		if body := r.Body; takeOver(t, r).Count() != 0 || r.Body != body || len(r.Header) != 1 {
			t.Errorf("%d to %s was changed", status, method)
		}
	}
}

func TestAcceptEncoding(t *testing.T) {
	for callers, want := range map[string]string{
		"":                        "",
		"GZIP,deflate":            "GZIP,deflate",
		"gzip, deflate, br, zstd": "gzip, deflate, zstd",
		"br;q=1.0, gzip ; q=0.5":  "gzip ; q=0.5",
		"br":                      "identity",
		"*":                       "identity",
		"gzip, br, *;q=0.0":       "gzip, *;q=0.0",
		"gzip, *;q=0.1":           "gzip",
	} {
		if got := scrub.AcceptEncoding(callers); got != want {
			t.Errorf("%q became %q, want %q", callers, got, want)
		}
	}
}

func envelope(flags byte, payload string) string {
	return string(binary.BigEndian.AppendUint32([]byte{flags}, uint32(len(payload)))) + payload
}

func TestGRPCMessagesAreScrubbedAndNeverWait(t *testing.T) {
	var wire bytes.Buffer
	body := takeOver(t, reply(stalled{t, &wire}, "Content-Type", "application/grpc+proto", "Grpc-Encoding", "gzip"))
	for sent, want := range map[string]string{
		envelope(0, token):                   envelope(0, stars(token)),
		envelope(1, compress("gzip", token)): envelope(0, stars(token)),
		envelope(0, token[:9]):               envelope(0, token[:9]),
		envelope(0, ""):                      envelope(0, ""),
	} {
		wire.WriteString(sent)
		wantAtOnce(t, body, want)
	}
	if body.Count() != 2 {
		t.Errorf("count %d", body.Count())
	}
}

func TestBadGRPCMessagesEndTheBody(t *testing.T) {
	for name, c := range map[string]struct {
		coding, body string
		want         error
	}{
		"unnamed compression": {"", envelope(1, compress("gzip", token)), scrub.ErrUninspectable},
		"no envelope":         {"", token, scrub.ErrUninspectable},
		"a bomb":              {"gzip", envelope(1, compress("gzip", string(make([]byte, 16<<20+1)))), scrub.ErrUninspectable},
		"cut short":           {"", envelope(0, token)[:700], io.ErrUnexpectedEOF},
	} {
		got, err := io.ReadAll(takeOver(t, reply(strings.NewReader(c.body), "Content-Type", "application/grpc", "Grpc-Encoding", c.coding)))
		if !errors.Is(err, c.want) || len(got) > 5 {
			t.Errorf("%s: %d bytes and %v", name, len(got), err)
		}
	}
}

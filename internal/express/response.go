package express

import (
	"bufio"
	"io"
	"net/http"
	"net/http/httputil"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/net/http/httpguts"
)

// maxHeld is how much of a body may wait for its length and type to be known.
const maxHeld = 2 << 10

// response is the [http.ResponseWriter] of a connection's requests, one after another.
// It does as net/http's does, but takes trailers only by [http.TrailerPrefix].
//
// Errors of its small writes are ignored: out keeps the first for Flush to return.
type response struct {
	conn   *conn
	out    *bufio.Writer
	header http.Header
	held   []byte
	// hasDeadline may be set from any goroutine.
	hasDeadline atomic.Bool
	progress
}

// progress is what starts afresh with each request.
type progress struct {
	ctx    *requestContext
	status int // zero until the head has begun
	// length is negative while it is unknown.
	length, written int64
	// These are what the head said.
	needsType, hasTrailers, closes bool
	// body is nil until the head has ended, and chunks unless the body is chunked.
	body   io.Writer
	chunks io.WriteCloser
}

func (w *response) reset(ctx *requestContext) { w.progress = progress{ctx: ctx, length: -1} }

func (w *response) Header() http.Header { return w.header }

func (w *response) WriteHeader(status int) {
	switch {
	case w.status != 0:
	case status < http.StatusContinue || status > 999 || status == http.StatusSwitchingProtocols:
		panic("no plain request can have the status " + strconv.Itoa(status))
	case status < http.StatusOK:
		w.writeFields(status, framing)
		_, _ = w.out.WriteString("\r\n")
		_ = w.sent(w.out.Flush())
	default:
		w.beginHead(status)
	}
}

// The fields that a head leaves out.
var (
	transferCoding = map[string]bool{"Transfer-Encoding": true}
	framing        = map[string]bool{"Transfer-Encoding": true, "Content-Length": true}
	framingAndType = map[string]bool{"Transfer-Encoding": true, "Content-Length": true, "Content-Type": true}
)

// beginHead writes all of the head that does not depend on the body.
func (w *response) beginHead(status int) {
	h, omitted := w.header, framing
	w.status, w.hasTrailers = status, h["Trailer"] != nil
	if status == http.StatusNotModified {
		omitted = framingAndType
	} else if length, err := strconv.ParseUint(first(h["Content-Length"]), 10, 63); err == nil && w.hasBody() {
		w.length, omitted = int64(length), transferCoding
	}
	_, typed := h["Content-Type"]
	w.needsType = !typed && first(h["Content-Encoding"]) == ""
	if w.closes = w.conn.server.closing.Load() || httpguts.HeaderValuesContainsToken(h["Connection"], "close"); w.closes {
		h.Set("Connection", "close")
	}
	if _, dated := h["Date"]; !dated {
		h["Date"] = []string{time.Now().UTC().Format(http.TimeFormat)}
	}
	w.writeFields(status, omitted)
	if !w.hasBody() || w.length >= 0 && !w.needsType {
		w.endHead()
	}
}

func first(values []string) string {
	if len(values) == 0 {
		return ""
	}
	return values[0]
}

func (w *response) hasBody() bool {
	return w.status != http.StatusNoContent && w.status != http.StatusNotModified
}

func (w *response) writeFields(status int, omitted map[string]bool) {
	line := strconv.AppendInt(append(w.out.AvailableBuffer(), "HTTP/1.1 "...), int64(status), 10)
	_, _ = w.out.Write(append(append(append(line, ' '), http.StatusText(status)...), "\r\n"...))
	_ = w.header.WriteSubset(w.out, omitted)
}

// endHead settles the body's type and framing, and writes what was held of it.
func (w *response) endHead() {
	if w.needsType && len(w.held) > 0 {
		_, _ = w.out.WriteString("Content-Type: " + http.DetectContentType(w.held) + "\r\n")
	}
	if w.body = w.out; w.length < 0 && w.hasBody() {
		_, _ = w.out.WriteString("Transfer-Encoding: chunked\r\n")
		w.chunks = httputil.NewChunkedWriter(w.out)
		w.body = w.chunks
	}
	_, _ = w.out.WriteString("\r\n")
	_, _ = w.body.Write(w.held)
	w.held = w.held[:0]
}

func (w *response) Write(p []byte) (held int, _ error) {
	w.WriteHeader(http.StatusOK)
	w.written += int64(len(p))
	switch {
	case len(p) == 0:
		return 0, nil
	case !w.hasBody():
		return 0, http.ErrBodyNotAllowed
	case w.length >= 0 && w.written > w.length:
		return 0, http.ErrContentLength
	case w.body == nil:
		held = min(len(p), maxHeld-len(w.held))
		if w.held = append(w.held, p[:held]...); held == len(p) {
			return held, nil
		}
		w.endHead()
	}
	n, err := w.body.Write(p[held:])
	return held + n, w.sent(err)
}

// sent ends the request's context if a write to its caller has failed.
func (w *response) sent(err error) error {
	if err != nil {
		w.ctx.cancel()
	}
	return err
}

// FlushError and the methods after it are those of an [http.ResponseController].
func (w *response) FlushError() error {
	if w.WriteHeader(http.StatusOK); w.body == nil {
		w.endHead()
	}
	return w.sent(w.out.Flush())
}

func (w *response) Flush() { _ = w.FlushError() }

func (w *response) SetWriteDeadline(deadline time.Time) error {
	w.hasDeadline.Store(true)
	return w.conn.stream.SetWriteDeadline(deadline)
}

// SetReadDeadline has no read to bound, since the body is in memory. But a
// deadline that has passed ends the request's context, as in net/http.
func (w *response) SetReadDeadline(deadline time.Time) error {
	if !deadline.IsZero() && time.Until(deadline) <= 0 {
		w.ctx.cancel()
	}
	return nil
}

func (*response) EnableFullDuplex() error { return nil }

// finish ends the reply, and reports whether another may follow it.
func (w *response) finish() (reusable bool) {
	if w.WriteHeader(http.StatusOK); w.body == nil {
		if w.length < 0 && !w.hasTrailers && w.trailers() == nil {
			w.length = w.written
			_, _ = w.out.WriteString("Content-Length: " + strconv.FormatInt(w.length, 10) + "\r\n")
		}
		w.endHead()
	}
	if w.chunks != nil {
		_ = w.chunks.Close()
		_ = w.trailers().Write(w.out)
		_, _ = w.out.WriteString("\r\n")
	}
	err := w.out.Flush()
	if w.hasDeadline.Swap(false) {
		_ = w.conn.stream.SetWriteDeadline(time.Time{})
	}
	clear(w.header)
	return err == nil && !w.closes && (w.length < 0 || w.written == w.length)
}

func (w *response) trailers() (trailers http.Header) {
	for name, values := range w.header {
		if name, isTrailer := strings.CutPrefix(name, http.TrailerPrefix); isTrailer {
			if trailers == nil {
				trailers = http.Header{}
			}
			trailers[name] = values
		}
	}
	return trailers
}

package proxy

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/leasegate/leasegate/broker"
	"github.com/leasegate/leasegate/proxy/internal/override"
)

const (
	// smallBody is the largest body that is held in memory, and so can be sent twice.
	smallBody = 64 << 10
	// lingerTimeout is how long the rest of a body is awaited once its request has been answered.
	lingerTimeout = time.Second
)

// stallTimeout is how long a caller may send nothing of a body that is waited for.
var stallTimeout = time.Minute

// upload is a request's body. It keeps the first bytes where they are needed
// again, and bounds each wait for more. A nil upload is an empty body.
type upload struct {
	caller *caller
	// streaming says that the caller may pause at will, as in gRPC.
	streaming bool

	// mu is held while reading from the caller.
	mu     sync.Mutex
	source io.Reader
	guard  *override.Guard
	// kept is the start of the body, and all of it so far if its length is consumed.
	kept     []byte
	consumed int64
	asked    bool
	err      error

	keep     atomic.Bool
	complete atomic.Bool
	// abandoned says that the upstream wanted no more, so a failed read is not the caller's doing.
	abandoned atomic.Bool
	failure   atomic.Pointer[broker.Refusal]
}

func newUpload(c *caller) *upload {
	if c.r.ContentLength == 0 {
		return nil
	}
	// Otherwise the server would discard the rest of the body when the reply begins.
	_ = c.control().EnableFullDuplex()
	return &upload{caller: c, source: c.r.Body, streaming: isGRPC(c.r.Header)}
}

func (u *upload) expectsContinue() bool { return u.caller.r.Header["Expect"] != nil }

// isSmall reports whether the body is known to be small and already on its way.
func (u *upload) isSmall() bool {
	length := u.caller.r.ContentLength
	return length > 0 && length <= smallBody && !u.expectsContinue()
}

// prepare readies the body for sending. With keep, a small one can be sent again.
func (u *upload) prepare(keep bool) {
	if u == nil {
		return
	}
	u.keep.Store(keep && u.caller.r.ContentLength <= smallBody)
	if u.isSmall() {
		u.readAhead(smallBody)
	}
}

// readAhead returns the whole body if it is within limit. Either way the body can still be sent.
func (u *upload) readAhead(limit int) (body []byte, whole bool) {
	if u == nil {
		return nil, true
	}
	length := u.caller.r.ContentLength
	if length > int64(limit) {
		return nil, false
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.kept == nil {
		u.kept = make([]byte, 0, min(length+1, smallBody+1))
	}
	for u.err == nil && u.keptAll() && len(u.kept) <= limit {
		if len(u.kept) == cap(u.kept) {
			u.kept = slices.Grow(u.kept, bytes.MinRead)
		}
		n := u.pull(u.kept[len(u.kept):cap(u.kept)])
		u.kept = u.kept[:len(u.kept)+n]
	}
	return u.kept, u.err == io.EOF && u.keptAll() && len(u.kept) <= limit
}

func (u *upload) keptAll() bool { return u.consumed == int64(len(u.kept)) }

// pull reads from the caller, and leaves any error in u.err.
func (u *upload) pull(p []byte) (n int) {
	if !u.asked && u.expectsContinue() {
		u.caller.askForBody()
	}
	u.asked = true
	if !u.streaming {
		u.caller.readBy(time.Now().Add(stallTimeout))
		defer u.caller.readBy(time.Time{})
	}
	n, u.err = u.source.Read(p)
	u.consumed += int64(n)
	switch {
	case u.err == nil:
	case u.err == io.EOF:
		u.complete.Store(true)
	case errors.Is(u.err, override.ErrFound):
		u.failure.CompareAndSwap(nil, lateOverride)
	case errors.Is(u.err, os.ErrDeadlineExceeded):
		u.failure.CompareAndSwap(nil, bodyStalled)
	case !u.abandoned.Load():
		u.failure.CompareAndSwap(nil, bodyBroken)
	}
	return n
}

// guardForm makes the body fail short of its end if it holds a method override.
func (u *upload) guardForm(form override.Form) {
	u.guard = override.NewGuard(form, u.kept, u.source, u.caller.r.ContentLength)
	u.source = u.guard
}

// replayable reports whether the whole body is in memory, waiting a moment for the rest of a small one.
func (u *upload) replayable() bool {
	if u == nil {
		return true
	}
	if !u.keep.Load() {
		return false
	}
	done := make(chan bool, 1)
	go func() {
		_, whole := u.readAhead(smallBody)
		done <- whole
	}()
	select {
	case whole := <-done:
		return whole
	case <-time.After(lingerTimeout):
		return false
	}
}

// attach makes the upload the body of req. It calls atEnd before a streamed body ends.
func (u *upload) attach(req *http.Request, atEnd func()) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.err != io.EOF || !u.keptAll() || req.Trailer != nil {
		req.Body = &uploadReader{upload: u, atEnd: atEnd}
		return
	}
	if body := u.kept; len(body) > 0 {
		req.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(body)), nil }
		req.Body, _ = req.GetBody()
	}
	req.ContentLength = int64(len(u.kept))
}

func (u *upload) failed() *broker.Refusal {
	if u == nil {
		return nil
	}
	return u.failure.Load()
}

// isPending reports whether the caller has more of the body to send.
func (u *upload) isPending() bool { return u != nil && !u.complete.Load() }

// close waits out any read that a transport has under way, since none may outlive the handler.
func (u *upload) close() {
	if u == nil {
		return
	}
	pending := u.isPending()
	if pending {
		u.caller.stopReading()
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.err == nil {
		u.err = http.ErrBodyReadAfterClose
	}
	if u.guard != nil {
		u.guard.Close()
	}
	if pending && u.caller.r.ProtoMajor == 1 {
		// Closing on unread bytes resets the connection, which can cost the caller its reply.
		_ = u.caller.control().SetReadDeadline(time.Now().Add(lingerTimeout))
	}
}

// uploadReader reads an upload from its start, for one send.
type uploadReader struct {
	*upload
	offset int
	atEnd  func()
}

func (r *uploadReader) Read(p []byte) (n int, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case r.offset < len(r.kept):
		n = copy(p, r.kept[r.offset:])
		r.offset += n
		return n, nil
	case r.err == nil:
		keep := r.keep.Load() && r.keptAll() && len(r.kept) <= smallBody
		if n = r.pull(p); keep {
			r.kept = append(r.kept, p[:n]...)
			r.offset += n
		}
	}
	if r.err == io.EOF && r.atEnd != nil {
		r.atEnd()
		r.atEnd = nil
	}
	return n, r.err
}

// Close unblocks a read, for which an HTTP/2 transport would wait. On HTTP/1.1
// that would end the whole connection, and the reply with it.
func (r *uploadReader) Close() error {
	if r.caller.r.ProtoMajor == 1 || r.keep.Load() || !r.isPending() {
		return nil
	}
	r.abandoned.Store(true)
	return r.caller.r.Body.Close()
}

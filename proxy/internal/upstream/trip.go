package upstream

import (
	"context"
	"net/http"
	"sync"
	"sync/atomic"
)

// A Caller is the party on whose behalf a request is sent.
type Caller interface {
	// Context ends when the caller has gone.
	Context() context.Context
	// Inform receives each 1xx reply but 101. It may be called from another goroutine.
	Inform(status int, header http.Header)
}

// Trip follows one caller's request through all the times that it is sent.
// It stands in for a context, which would cost more than the rest of it.
type Trip struct {
	Caller Caller
	// Idempotent lets the request be sent again when a kept connection dies under it.
	Idempotent bool
	// NeedsHTTP2 rules out HTTP/1.1, as gRPC does.
	NeedsHTTP2 bool

	sent atomic.Bool

	mu      sync.Mutex
	aborted bool
	current interrupter
}

// An interrupter is whatever a trip may be blocked on.
type interrupter interface{ interrupt() }

type cancellation context.CancelCauseFunc

func (cancel cancellation) interrupt() { cancel(errAborted) }

// Sent reports whether any of the request may have reached the upstream.
func (t *Trip) Sent() bool { return t.sent.Load() }

// Abort ends the request and its reply from any goroutine, without blocking.
func (t *Trip) Abort() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.aborted = true
	if t.current != nil {
		t.current.interrupt()
	}
}

// attach makes Abort interrupt i, at once if it has been called already.
func (t *Trip) attach(i interrupter) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.aborted {
		i.interrupt()
		return errAborted
	}
	t.current = i
	return nil
}

// detach undoes attach, and reports whether nothing was interrupted meanwhile.
func (t *Trip) detach() (intact bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.current = nil
	return !t.aborted
}

// context returns a context that ends on Abort or when the caller goes.
func (t *Trip) context() (context.Context, context.CancelCauseFunc) {
	ctx, cancel := context.WithCancelCause(t.Caller.Context())
	_ = t.attach(cancellation(cancel)) // the context says so too
	return ctx, cancel
}

// Package wait holds the waits of background work, each of which ends with its context.
package wait

import (
	"context"
	"time"
)

// For waits, and reports whether ctx outlasted the wait.
func For(ctx context.Context, d time.Duration) bool { return Bell(nil).Wait(ctx, d) }

// Every runs work after each interval, until ctx ends.
func Every(ctx context.Context, interval time.Duration, work func(context.Context)) {
	for For(ctx, interval) {
		work(ctx)
	}
}

// A Bell cuts a wait short. Rings that nobody was waiting for count as one, and end the next wait.
type Bell chan struct{}

// NewBell returns a bell that has not rung.
func NewBell() Bell { return make(Bell, 1) }

// Ring never blocks.
func (b Bell) Ring() {
	select {
	case b <- struct{}{}:
	default:
	}
}

// Wait is [For], but ends when the bell rings.
func (b Bell) Wait(ctx context.Context, atMost time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(atMost):
	case <-b:
	}
	return ctx.Err() == nil
}

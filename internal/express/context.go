package express

import (
	"context"
	"sync"
	"time"
)

var longAgo = time.Unix(1, 0)

// requestContext ends when its handler returns or its caller goes. Seeing a caller
// go takes a goroutine and a read, which are spent only once someone asks.
type requestContext struct {
	context.Context // the connection's values
	in              *inbox

	mu    sync.Mutex
	ended bool
	// These are nil until someone asks. While watching is open, the inbox is the watcher's.
	watched  context.Context
	cancel   context.CancelFunc
	watching chan struct{}
}

func (c *requestContext) Done() <-chan struct{} { return c.watch().Done() }

func (c *requestContext) Err() error { return c.watch().Err() }

// Value lets a derived context find the watched one, and so do without a goroutine.
func (c *requestContext) Value(key any) any {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.watched != nil {
		return c.watched.Value(key)
	}
	return c.Context.Value(key)
}

func (c *requestContext) watch() context.Context {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.watched != nil {
		return c.watched
	}
	if c.watched, c.cancel = context.WithCancel(c.Context); c.ended {
		c.cancel()
		return c.watched
	}
	c.watching = make(chan struct{})
	_ = c.in.stream.SetReadDeadline(time.Time{}) // a closed connection fails the read too
	go func() {
		defer close(c.watching)
		if c.in.read() != nil {
			c.cancel()
		}
	}()
	return c.watched
}

// end cancels the context, and returns once nothing reads the connection for it.
func (c *requestContext) end() {
	c.mu.Lock()
	first, cancel, watching := !c.ended, c.cancel, c.watching
	c.ended = true
	c.mu.Unlock()
	if watching == nil {
		return
	}
	if first {
		cancel()
		_ = c.in.stream.SetReadDeadline(longAgo)
	}
	<-watching
}

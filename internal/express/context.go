package express

import (
	"context"
	"sync"
	"time"

	"github.com/leasegate/leasegate/internal/netconn"
)

// requestContext ends when its handler returns or its caller goes. Seeing a caller
// go takes a goroutine and a read, which are spent only once someone asks.
type requestContext struct {
	context.Context // the connection's values
	in              *inbox

	mu    sync.Mutex
	ended bool
	// These are nil until someone asks. While watching is open, the inbox is the watcher's.
	watched       context.Context
	cancelWatched context.CancelFunc
	watching      chan struct{}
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
	if c.watched, c.cancelWatched = context.WithCancel(c.Context); c.ended {
		c.cancelWatched()
		return c.watched
	}
	c.watching = make(chan struct{})
	_ = c.in.stream.SetReadDeadline(time.Time{}) // a closed connection fails the read too
	go func() {
		defer close(c.watching)
		// Were each of many requests sent ahead to read on, they would pile up without end.
		if len(c.in.unread) < usualBytes && c.in.read() != nil {
			c.cancelWatched()
		}
	}()
	return c.watched
}

// cancel ends the context from any goroutine, without blocking.
func (c *requestContext) cancel() {
	c.mu.Lock()
	c.ended = true
	cancel := c.cancelWatched
	c.mu.Unlock()
	if cancel != nil {
		cancel()
	}
}

// end cancels the context, and returns once nothing reads the connection for it.
func (c *requestContext) end() {
	if c.cancel(); c.watching != nil {
		_ = c.in.stream.SetReadDeadline(netconn.LongAgo)
		<-c.watching
	}
}

package proxy

import (
	"bufio"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/leasegate/leasegate/internal/netconn"
)

// refusalTimeout is how long a caller whose lease has ended gets to hear so.
const refusalTimeout = 5 * time.Second

// caller is the side of an exchange that asked. Besides the handler's own
// goroutine, a transport's and the broker's reach it.
//
// Errors from its deadlines are ignored: a connection that cannot take one
// fails its next read or write too.
type caller struct {
	w http.ResponseWriter
	r *http.Request

	// writing keeps 1xx replies apart from each other and ahead of the final one.
	writing  sync.Mutex
	answered atomic.Bool

	// deadlines is never held while waiting for the network.
	deadlines sync.Mutex
	// deaf says that reading has been stopped for good.
	deaf    bool
	severed atomic.Bool
}

func (c *caller) control() *http.ResponseController { return http.NewResponseController(c.w) }

func (c *caller) flush() error { return c.control().Flush() }

// readBy sets the deadline for reading the request's body; zero is none. There is
// none once the reply has begun, since each side then talks at its own pace.
func (c *caller) readBy(deadline time.Time) {
	c.deadlines.Lock()
	defer c.deadlines.Unlock()
	if !c.deaf && (deadline.IsZero() || !c.answered.Load()) {
		_ = c.control().SetReadDeadline(deadline)
	}
}

// stopReading fails the read that is under way and all later ones.
func (c *caller) stopReading() {
	c.deadlines.Lock()
	defer c.deadlines.Unlock()
	c.deaf = true
	_ = c.control().SetReadDeadline(netconn.LongAgo)
}

// sever unblocks whatever waits on the caller, even a write that it is not reading.
func (c *caller) sever() {
	c.severed.Store(true)
	c.stopReading()
	deadline := netconn.LongAgo
	if !c.answered.Load() {
		deadline = time.Now().Add(refusalTimeout)
	}
	_ = c.control().SetWriteDeadline(deadline)
}

// beginAnswer ends the time for 1xx replies. From here on only the handler's goroutine writes.
func (c *caller) beginAnswer() {
	c.writing.Lock()
	defer c.writing.Unlock()
	c.answered.Store(true)
}

// askForBody answers Expect: 100-continue. The server would do so at the first
// read, but without regard to any other 1xx reply being written.
func (c *caller) askForBody() {
	c.writing.Lock()
	defer c.writing.Unlock()
	if c.mayInform() {
		c.w.WriteHeader(http.StatusContinue)
	}
}

func (c *caller) mayInform() bool { return !c.answered.Load() && c.r.ProtoAtLeast(1, 1) }

// hijack takes over the connection. That clears its deadlines, so it must not cross with sever.
func (c *caller) hijack() (net.Conn, *bufio.ReadWriter, error) {
	c.deadlines.Lock()
	defer c.deadlines.Unlock()
	if c.deaf {
		return nil, nil, net.ErrClosed
	}
	return c.control().Hijack()
}

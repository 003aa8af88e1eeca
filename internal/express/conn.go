package express

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"runtime/debug"
	"sync/atomic"
)

// conn is a connection that has carried only plain requests.
type conn struct {
	server *Server
	stream net.Conn
	// busy is set from a request's arrival to the end of its reply.
	busy atomic.Bool

	// These are the same for all its requests.
	base     context.Context
	remote   string
	security *tls.ConnectionState

	in    inbox
	reply response
}

func (c *conn) serve() {
	defer c.survivePanic()
	if !c.handshake() {
		c.server.handovers.give(c.stream)
		return
	}
	c.open()
	for wait := c.server.patience; ; wait = c.server.general.IdleTimeout {
		r, err := c.in.next(wait)
		// A new connection that is silent gets the general server's time for its first request.
		if errors.Is(err, errNotPlain) || errors.Is(err, errSilent) && c.reply.status == 0 {
			c.server.handovers.give(c.rewound())
			return
		}
		if err != nil || !c.answer(r) {
			c.close()
			return
		}
	}
}

// survivePanic keeps the cost of a panic, in a handler or before it, to one connection.
func (c *conn) survivePanic() {
	cause := recover()
	if cause == nil {
		return
	}
	if cause != http.ErrAbortHandler { //nolint:errorlint // a panic's value is not wrapped
		c.server.general.ErrorLog.Printf("http: panic serving %s: %v\n%s", c.stream.RemoteAddr(), cause, debug.Stack())
	}
	c.close()
}

// handshake reports whether the connection is ready for HTTP/1.1. The general
// server gets the same result of a handshake, be it HTTP/2 or a failure.
func (c *conn) handshake() bool {
	secured, isTLS := c.stream.(*tls.Conn)
	if !isTLS {
		return true
	}
	ctx, cancel := context.WithTimeout(context.Background(), c.server.general.ReadHeaderTimeout)
	defer cancel()
	err := secured.HandshakeContext(ctx)
	c.security = new(secured.ConnectionState())
	return err == nil && c.security.NegotiatedProtocol != "h2"
}

func (c *conn) open() {
	general := c.server.general
	c.base = context.WithValue(context.Background(), http.LocalAddrContextKey, c.stream.LocalAddr())
	if general.ConnContext != nil {
		c.base = general.ConnContext(c.base, c.stream)
	}
	c.remote = c.stream.RemoteAddr().String()
	c.in = inbox{stream: c.stream, limit: min(maxRequestBytes, general.MaxHeaderBytes), patience: c.server.patience}
	c.reply = response{conn: c, header: http.Header{}, out: bufio.NewWriter(c.stream)}
}

// answer runs the handler, and reports whether the connection can take another request.
func (c *conn) answer(r *http.Request) (reusable bool) {
	c.busy.Store(true)
	if c.server.closing.Load() { // it may have been taken for idle
		return false
	}
	c.handle(r)
	reusable = c.reply.finish()
	c.busy.Store(false)
	return reusable && !c.server.closing.Load()
}

func (c *conn) handle(r *http.Request) {
	ctx := &requestContext{Context: c.base, in: &c.in}
	defer ctx.end()
	*r = *r.WithContext(ctx)
	r.RemoteAddr, r.TLS = c.remote, c.security
	c.reply.reset(ctx)
	c.server.general.Handler.ServeHTTP(&c.reply, r)
}

// rewound returns the connection as it was before its latest request. The general
// server sets a read deadline of its own.
func (c *conn) rewound() net.Conn {
	rewound := &Rewound{Conn: c.stream, Unread: c.in.unread}
	if c.security != nil {
		return rewoundTLS{rewound, c.security}
	}
	return rewound
}

func (c *conn) close() { _ = c.stream.Close() }

// Package upstream carries requests to one service and brings back its replies.
//
// A [Client] sends what it is given: it adds no header, decodes no body, follows
// no redirect, and repeats only a request that is safe to repeat. Ordinary
// HTTP/1.1 requests run in the caller's goroutine on the client's own
// connections. Everything else goes through an [http.Transport].
package upstream

import (
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/leasegate/leasegate/internal/weburl"
)

const (
	// maxHeaderBytes bounds the head of a reply.
	maxHeaderBytes = 1 << 20
	maxIdleConns   = 512
	idleTimeout    = time.Minute
)

var (
	// ErrTimeout says that the upstream sent no headers in time.
	ErrTimeout = errors.New("the upstream sent no headers in time")
	// ErrBusy says that too many requests are already waiting for the upstream.
	ErrBusy = errors.New("too many requests are waiting for the upstream")

	errAborted  = errors.New("the request was aborted")
	errBadReply = errors.New("the upstream's reply is not acceptable")
)

// Options describes an upstream.
type Options struct {
	URL *url.URL
	TLS *tls.Config
	// Proxy is an egress proxy, or nil.
	Proxy *url.URL
	// ConnectTimeout bounds the dial, and the TLS handshake after it.
	ConnectTimeout time.Duration
	// HeaderTimeout bounds the wait for a reply's headers, and for the upstream
	// to take more of a request's body.
	HeaderTimeout time.Duration
	// PingAfter is how long an HTTP/2 connection may be silent before it is
	// pinged, and how long the answer may then take.
	PingAfter time.Duration
	// MaxWaiting caps the requests that have no reply yet.
	MaxWaiting int64
}

// Client reaches one upstream. It shares nothing with any other.
type Client struct {
	options Options
	address string
	dialer  net.Dialer
	pool    pool
	// general negotiates its protocol, while http2 insists, even without TLS.
	general, http2 *http.Transport

	prefersHTTP2 atomic.Bool
	waiting      atomic.Int64
}

// New returns a client that has no connections yet.
func New(options Options) *Client {
	c := &Client{
		options: options,
		address: weburl.Address(options.URL),
		dialer:  net.Dialer{Timeout: options.ConnectTimeout},
	}
	c.general, c.http2 = c.newTransport(), c.newTransport()
	c.general.Protocols.SetHTTP1(true)
	c.tapConnections(c.general)
	c.http2.Protocols.SetUnencryptedHTTP2(true)
	return c
}

// Do sends a request and returns its final reply, whose body the caller must
// close. It closes a request's streamed body.
func (c *Client) Do(trip *Trip, req *http.Request) (*http.Response, error) {
	defer c.waiting.Add(-1)
	if c.waiting.Add(1) > c.options.MaxWaiting {
		if req.Body != nil {
			req.Body.Close()
		}
		return nil, ErrBusy
	}
	reply, err := c.send(trip, req)
	if err == nil && reply.StatusCode < http.StatusContinue {
		reply.Body.Close()
		return nil, errBadReply
	}
	return reply, err
}

func (c *Client) send(trip *Trip, req *http.Request) (*http.Response, error) {
	if trip.NeedsHTTP2 {
		return c.sendThrough(c.http2, trip, req)
	}
	if canProbe && c.options.Proxy == nil && !c.prefersHTTP2.Load() && isOrdinary(req) {
		reply, err := c.sendDirect(trip, req)
		if !errors.Is(err, errPrefersHTTP2) {
			return reply, err
		}
		c.prefersHTTP2.Store(true)
	}
	return c.sendThrough(c.general, trip, req)
}

// Close closes the idle connections. Requests under way run to their end.
func (c *Client) Close() {
	c.pool.close()
	c.general.CloseIdleConnections()
	c.http2.CloseIdleConnections()
}

package upstream

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"strings"
	"sync"
	"time"
)

const (
	// continueTimeout is how long a body waits for an upstream that ignores Expect.
	continueTimeout = time.Second
	// streamWindow is how much of a reply that its caller is slow to read is held.
	streamWindow = 1 << 20
)

func (c *Client) newTransport() *http.Transport {
	transport := &http.Transport{
		Proxy:                  http.ProxyURL(c.options.Proxy),
		DialContext:            c.dialer.DialContext,
		TLSClientConfig:        c.options.TLS.Clone(),
		TLSHandshakeTimeout:    c.options.ConnectTimeout,
		ExpectContinueTimeout:  continueTimeout,
		DisableCompression:     true,
		MaxIdleConnsPerHost:    maxIdleConns,
		IdleConnTimeout:        idleTimeout,
		MaxResponseHeaderBytes: maxHeaderBytes,
		Protocols:              new(http.Protocols),
		HTTP2: &http.HTTP2Config{
			SendPingTimeout:           c.options.PingAfter,
			PingTimeout:               c.options.PingAfter,
			MaxReceiveBufferPerStream: streamWindow,
		},
	}
	transport.Protocols.SetHTTP2(true)
	return transport
}

func (c *Client) sendThrough(transport *http.Transport, trip *Trip, req *http.Request) (*http.Response, error) {
	ctx, cancel := trip.context()
	if req.Header["Upgrade"] != nil {
		ctx = context.WithValue(ctx, needsHTTP1{}, true)
	}
	informed := 0
	var head *tappedHead
	req = req.WithContext(httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		GotConn: func(got httptrace.GotConnInfo) {
			trip.sent.Store(true)
			if tapped, ok := got.Conn.(*tap); ok {
				head = new(tappedHead)
				tapped.next.Store(head)
			}
		},
		Got1xxResponse: func(status int, header textproto.MIMEHeader) error {
			if informed++; informed > maxInformational {
				return errBadReply
			}
			trip.Caller.Inform(status, http.Header(header))
			return nil
		},
	}))
	c.adapt(req)
	clock := startClock(c.options.HeaderTimeout, func() { cancel(ErrTimeout) })
	if req.Body != nil && req.GetBody == nil {
		req.Body = &clockedBody{req.Body, clock}
	}
	reply, err := transport.RoundTrip(req)
	clock.stop()
	if err != nil {
		if errors.Is(context.Cause(ctx), ErrTimeout) && trip.Sent() {
			err = ErrTimeout
		} else if errors.Is(err, ErrTimeout) {
			err = context.DeadlineExceeded
		}
		cancel(nil)
		return nil, err
	}
	if reply.Close && reply.ProtoMajor == 1 && head != nil {
		restoreConnection(reply.Header, head.text)
	}
	if tunnel, switched := reply.Body.(io.ReadWriteCloser); switched {
		// The transport has let go of this connection.
		context.AfterFunc(ctx, func() { tunnel.Close() })
	}
	return reply, nil
}

// maxInformational bounds the 1xx replies to one request, which a transport
// leaves to whoever asks to see them.
const maxInformational = 1000

// adapt keeps a transport from treating req differently than a direct connection would.
func (c *Client) adapt(req *http.Request) {
	// A transport repeats any request that has one of these in canonical form.
	for _, name := range [...]string{"Idempotency-Key", "X-Idempotency-Key"} {
		if values, ok := req.Header[name]; ok {
			delete(req.Header, name)
			req.Header[strings.ToLower(name)] = values
		}
	}
	// An HTTP proxy needs the whole URL, which a transport does not make of an opaque one.
	if proxy := c.options.Proxy; proxy != nil && req.URL.Opaque != "" && req.URL.Scheme == "http" && strings.HasPrefix(proxy.Scheme, "http") {
		whole := *req.URL
		whole.Opaque = "//" + whole.Host + whole.Opaque
		req.URL = &whole
	}
}

// clock times the upstream. Unlike a transport's own header timeout it also runs
// while an upstream is not reading the body, but not while the caller is slow to send it.
type clock struct {
	mu      sync.Mutex
	timer   *time.Timer
	timeout time.Duration
	stopped bool
}

func startClock(timeout time.Duration, expire func()) *clock {
	return &clock{timer: time.AfterFunc(timeout, expire), timeout: timeout}
}

func (c *clock) pause() { c.timer.Stop() }

func (c *clock) restart() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.stopped {
		c.timer.Reset(c.timeout)
	}
}

func (c *clock) stop() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stopped = true
	c.timer.Stop()
}

type clockedBody struct {
	io.ReadCloser
	clock *clock
}

func (b *clockedBody) Read(p []byte) (int, error) {
	b.clock.pause()
	defer b.clock.restart()
	return b.ReadCloser.Read(p)
}

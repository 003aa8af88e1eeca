package upstream

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"net/textproto"
	"runtime"
	"sync"
)

// maxDirectBody is the largest body that is written whole before the reply is read.
const maxDirectBody = 128 << 10

var errPrefersHTTP2 = errors.New("the upstream chose HTTP/2")

// isOrdinary reports whether a request can be written in one go and then answered.
func isOrdinary(req *http.Request) bool {
	inMemory := req.GetBody != nil && req.ContentLength > 0 && req.ContentLength <= maxDirectBody
	return (req.Body == nil || inMemory) && req.Header["Upgrade"] == nil && req.Header["Expect"] == nil
}

func (c *Client) sendDirect(trip *Trip, req *http.Request) (*http.Response, error) {
	if kept := c.pool.take(); kept != nil {
		reply, err := kept.roundTrip(trip, req)
		// An upstream may close a connection at the very moment that it is reused.
		if err == nil || !trip.Idempotent || kept.answered || errors.Is(err, ErrTimeout) {
			return reply, err
		}
		if req.Body != nil {
			if req.Body, err = req.GetBody(); err != nil {
				return nil, err
			}
		}
	}
	fresh, err := c.dial(trip)
	if err != nil {
		return nil, err
	}
	return fresh.roundTrip(trip, req)
}

func (c *Client) dial(trip *Trip) (*conn, error) {
	ctx, cancel := trip.context()
	defer cancel(nil)
	tcp, err := c.dialer.DialContext(ctx, "tcp", c.address)
	if err != nil {
		return nil, err
	}
	fresh := &conn{client: c}
	if err = fresh.socket.open(tcp); err == nil {
		fresh.stream, err = c.secure(ctx, &fresh.socket)
	}
	if err != nil {
		tcp.Close()
		return nil, err
	}
	fresh.reader = bufio.NewReader(fresh)
	return fresh, nil
}

func (c *Client) secure(ctx context.Context, plain net.Conn) (net.Conn, error) {
	if c.options.URL.Scheme != "https" {
		return plain, nil
	}
	config := c.options.TLS.Clone()
	config.ServerName = c.options.URL.Hostname()
	config.NextProtos = []string{"h2", "http/1.1"}
	ctx, cancel := context.WithTimeout(ctx, c.options.ConnectTimeout)
	defer cancel()
	secured := tls.Client(plain, config)
	if err := secured.HandshakeContext(ctx); err != nil {
		return nil, err
	}
	if secured.ConnectionState().NegotiatedProtocol == "h2" {
		return nil, errPrefersHTTP2
	}
	return secured, nil
}

// conn is an HTTP/1.1 connection that one goroutine at a time writes and reads.
type conn struct {
	client *Client
	socket socket
	stream net.Conn // the socket, or TLS over it
	reader *bufio.Reader

	// answered says that some reply to the latest request has come.
	answered bool
	// head collects a reply's bytes while inHead is set.
	head   []byte
	inHead bool
	// aging marks a connection that the pool's last sweep found idle.
	aging bool
}

func (c *conn) roundTrip(trip *Trip, req *http.Request) (*http.Response, error) {
	if err := trip.attach(&c.socket); err != nil {
		return nil, err
	}
	c.socket.begin(trip, c.client.options.HeaderTimeout)
	c.answered = false
	reply, err := c.exchange(trip, req)
	if err != nil {
		c.release(trip, false)
		return nil, err
	}
	c.socket.replied()
	if reply.Body == http.NoBody {
		c.release(trip, !reply.Close)
	} else {
		reply.Body = &directBody{source: reply.Body, conn: c, trip: trip, reusable: !reply.Close}
	}
	return reply, nil
}

var requestBuffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

func (c *conn) exchange(trip *Trip, req *http.Request) (*http.Response, error) {
	wire := requestBuffers.Get().(*bytes.Buffer)
	wire.Reset()
	if err := req.Write(wire); err != nil {
		return nil, err
	}
	trip.sent.Store(true)
	_, writeErr := c.stream.Write(wire.Bytes())
	requestBuffers.Put(wire)
	runtime.Gosched() // no reply can be there yet; after other requests' turns it often is, which saves a read

	// An upstream that stopped reading may have said why.
	reply, err := c.readFinalHead(trip, req)
	if err == nil && writeErr != nil {
		reply.Close = true
	}
	return reply, err
}

func (c *conn) readFinalHead(trip *Trip, req *http.Request) (*http.Response, error) {
	c.head, c.inHead = c.head[:0], true
	defer c.endHead()
	for {
		start := len(c.head) - c.reader.Buffered()
		reply, err := http.ReadResponse(c.reader, req)
		switch {
		case c.socket.expired:
			return nil, ErrTimeout
		case err != nil:
			return nil, err
		case reply.StatusCode == http.StatusSwitchingProtocols:
			return nil, errBadReply
		case reply.StatusCode/100 == 1:
			trip.Caller.Inform(reply.StatusCode, reply.Header)
			continue
		case reply.Close:
			restoreConnection(reply.Header, c.head[start:])
		}
		return reply, nil
	}
}

func (c *conn) endHead() {
	c.inHead = false
	if cap(c.head) > 2*c.reader.Size() {
		c.head = nil
	}
}

// restoreConnection puts back a Connection header that net/http removed for
// saying "close", since it may also name headers that must go no further.
func restoreConnection(header http.Header, head []byte) {
	_, fields, _ := bytes.Cut(head, []byte("\n"))
	original, _ := textproto.NewReader(bufio.NewReader(bytes.NewReader(fields))).ReadMIMEHeader() // it parsed before
	if values := original["Connection"]; values != nil {
		header["Connection"] = values
	}
}

// Read feeds c.reader, and bounds the head of a reply.
func (c *conn) Read(p []byte) (int, error) {
	if !c.inHead {
		return c.stream.Read(p)
	}
	if len(c.head) >= maxHeaderBytes {
		return 0, errBadReply
	}
	n, err := c.stream.Read(p)
	c.head = append(c.head, p[:n]...)
	c.answered = c.answered || n > 0
	return n, err
}

// isQuiet reports whether an idle connection is open and has nothing to say.
// Anything that it did say would be taken for the reply to another's request.
func (c *conn) isQuiet() bool {
	c.socket.probing = true
	_, err := c.reader.Peek(1)
	c.socket.probing = false
	return errors.Is(err, errNothingToRead)
}

func (c *conn) release(trip *Trip, reusable bool) {
	c.socket.end()
	if intact := trip.detach(); intact && reusable {
		c.client.pool.put(c)
	} else {
		c.socket.Close()
	}
}

// directBody gives its connection back as soon as it has been read to the end.
type directBody struct {
	source   io.Reader
	conn     *conn
	trip     *Trip
	reusable bool
	err      error
}

func (b *directBody) Read(p []byte) (n int, _ error) {
	if b.err != nil {
		return 0, b.err
	}
	if n, b.err = b.source.Read(p); b.err != nil {
		b.conn.release(b.trip, b.reusable && b.err == io.EOF)
	}
	return n, b.err
}

func (b *directBody) Close() error {
	if b.err == nil {
		b.err = http.ErrBodyReadAfterClose
		b.conn.release(b.trip, false)
	}
	return nil
}

package upstream

import (
	"bytes"
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"regexp"
	"sync/atomic"

	"github.com/leasegate/leasegate/internal/netconn"
)

// tap is an HTTP/1.1 connection of a transport. It keeps the head of each reply
// as it came, for [restoreConnection].
type tap struct {
	net.Conn
	// next is set when a request takes the connection, and cleared by its reply's head.
	next atomic.Pointer[tappedHead]
}

// tappedHead belongs to the transport's reader until the transport returns the reply.
type tappedHead struct{ text []byte }

var (
	headEnd     = regexp.MustCompile(`\n\r?\n`)
	interimHead = regexp.MustCompile(`^\S+ +1(?:0[02-9]|[1-9]\d)`)
)

func (t *tap) Read(p []byte) (int, error) {
	n, err := t.Conn.Read(p)
	if head := t.next.Load(); head != nil && head.add(p[:n]) {
		t.next.Store(nil)
	}
	return n, err
}

// add reports whether the final head is complete. The transport bounds its size.
func (h *tappedHead) add(more []byte) (complete bool) {
	searched := max(len(h.text)-len("\n\r"), 0)
	h.text = append(h.text, more...)
	for {
		end := headEnd.FindIndex(h.text[searched:])
		if end == nil || !interimHead.Match(h.text) {
			return end != nil
		}
		h.text, searched = bytes.Clone(h.text[searched+end[1]:]), 0
	}
}

// CloseWrite passes on a WebSocket's half-close.
func (t *tap) CloseWrite() error { return netconn.CloseWrite(t.Conn) }

// needsHTTP1 marks the context of a request for an upgrade.
type needsHTTP1 struct{}

// tapConnections taps all but the TLS that a transport itself runs over an egress proxy.
func (c *Client) tapConnections(transport *http.Transport) {
	transport.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		tcp, err := c.dialer.DialContext(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return &tap{Conn: tcp}, nil
	}
	if c.options.Proxy == nil {
		transport.DialTLSContext = c.dialTapped
	}
}

func (c *Client) dialTapped(ctx context.Context, network, address string) (net.Conn, error) {
	config := c.options.TLS.Clone()
	if ctx.Value(needsHTTP1{}) == nil {
		config.NextProtos = []string{"h2", "http/1.1"}
	}
	secured, err := (&tls.Dialer{NetDialer: &c.dialer, Config: config}).DialContext(ctx, network, address)
	if err != nil || secured.(*tls.Conn).ConnectionState().NegotiatedProtocol == "h2" {
		return secured, err
	}
	return &tap{Conn: secured}, nil
}

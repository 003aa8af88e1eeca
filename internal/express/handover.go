package express

import (
	"crypto/tls"
	"net"
	"net/http"
	"sync"

	"github.com/leasegate/leasegate/internal/netconn"
)

// handovers is the listener from which the general server takes connections.
type handovers struct {
	conns        chan net.Conn
	closed       chan struct{}
	serve, close func()
}

func newHandovers(general *http.Server) *handovers {
	l := &handovers{conns: make(chan net.Conn), closed: make(chan struct{})}
	l.serve = sync.OnceFunc(func() {
		go func() { _ = general.Serve(l) }() // it fails only by being closed
	})
	l.close = sync.OnceFunc(func() { close(l.closed) })
	return l
}

func (l *handovers) give(conn net.Conn) {
	l.serve()
	select {
	case l.conns <- conn:
	case <-l.closed:
		conn.Close()
	}
}

func (l *handovers) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *handovers) Close() error {
	l.close()
	return nil
}

func (*handovers) Addr() net.Addr { return new(net.TCPAddr) }

// Rewound is a connection with some of what was read from it put back.
type Rewound struct {
	net.Conn
	Unread []byte
}

func (c *Rewound) Read(p []byte) (int, error) {
	if len(c.Unread) == 0 {
		c.Unread = nil
		return c.Conn.Read(p)
	}
	n := copy(p, c.Unread)
	c.Unread = c.Unread[n:]
	return n, nil
}

// CloseWrite lets a server finish a refusal before it drops a body that it has not read.
func (c *Rewound) CloseWrite() error { return netconn.CloseWrite(c.Conn) }

// NetConn returns the connection beneath, as [tls.Conn.NetConn] does.
func (c *Rewound) NetConn() net.Conn { return c.Conn }

// rewoundTLS tells net/http what to put in [http.Request.TLS].
type rewoundTLS struct {
	*Rewound
	state *tls.ConnectionState
}

func (c rewoundTLS) ConnectionState() tls.ConnectionState { return *c.state }

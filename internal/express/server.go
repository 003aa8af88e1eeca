// Package express serves plain HTTP/1.1 requests with less work than net/http's
// server, which spends a goroutine, a read and several timers on each.
//
// A request is plain if it has arrived whole and asks nothing of its connection.
// It is parsed by net/http and goes to the same handler as any other. At the first
// request that is not plain, the connection goes to an [http.Server] for good, with
// that request unread. So this package refuses nothing, and frames no request body
// but by its Content-Length.
package express

import (
	"context"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

// Server stands in front of an [http.Server], and follows its Handler, ConnContext,
// ReadHeaderTimeout, IdleTimeout, MaxHeaderBytes and ErrorLog, which must all be set
// but for ConnContext.
type Server struct {
	general   *http.Server
	handovers *handovers
	patience  time.Duration
	closing   atomic.Bool

	mu    sync.Mutex
	conns map[*conn]struct{}
	// drained is closed once the server is closing and has no connections.
	drained chan struct{}
}

// New returns a server that leaves to general whatever is not plain.
func New(general *http.Server) *Server {
	return &Server{
		general: general, handovers: newHandovers(general), patience: patience,
		conns: map[*conn]struct{}{}, drained: make(chan struct{}),
	}
}

// Serve is [http.Server.Serve].
func (s *Server) Serve(l net.Listener) error { return s.general.Serve(intake{l, s}) }

// intake keeps every connection for the express server. The general one sees only
// its errors, and so does the backing off and the closing.
type intake struct {
	net.Listener
	server *Server
}

func (l intake) Accept() (net.Conn, error) {
	for {
		stream, err := l.Listener.Accept()
		if err != nil {
			return nil, err
		}
		l.server.Adopt(stream)
	}
}

// Adopt serves a connection in the background, and closes it in the end.
func (s *Server) Adopt(stream net.Conn) {
	c := &conn{server: s, stream: stream}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closing.Load() {
		go c.close()
		return
	}
	s.conns[c] = struct{}{}
	go func() {
		defer s.forget(c)
		c.serve()
	}()
}

func (s *Server) forget(c *conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if delete(s.conns, c); s.closing.Load() && len(s.conns) == 0 {
		close(s.drained)
	}
}

// Shutdown is [http.Server.Shutdown].
func (s *Server) Shutdown(ctx context.Context) error {
	s.closeWhere(func(c *conn) bool { return !c.busy.Load() })
	if err := s.general.Shutdown(ctx); err != nil {
		return err
	}
	select {
	case <-s.drained:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Close is [http.Server.Close].
func (s *Server) Close() error {
	s.closeWhere(func(*conn) bool { return true })
	return s.general.Close()
}

func (s *Server) closeWhere(due func(*conn) bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if already := s.closing.Swap(true); !already && len(s.conns) == 0 {
		close(s.drained)
	}
	for c := range s.conns {
		if due(c) {
			go c.close() // closing a TLS connection may wait for its peer
		}
	}
}

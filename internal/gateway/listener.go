package gateway

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"strconv"
	"time"

	"github.com/leasegate/leasegate/internal/config"
	"github.com/leasegate/leasegate/internal/express"
	"github.com/leasegate/leasegate/secret"
)

const (
	maxHeaderBytes = 128 << 10
	headerPatience = 10 * time.Second
	// idlePatience is longer than that of common balancers, so that they hang up first.
	idlePatience = 11 * time.Minute
)

// listener is a bound address, and then the server on it.
type listener struct {
	net.Listener
	name   string
	tls    *tls.Config // nil for none
	server server
}

// server is what drains: Shutdown stops accepting and waits, and Close cuts off what is left.
type server interface {
	Shutdown(context.Context) error
	Close() error
}

// listen binds an address. A public URL that was left to the choice of a port is filled in.
func (g *Gateway) listen(name, addr string, security *config.TLS, secrets secret.Resolver, publicURL *string) (_ *listener, err error) {
	l, scheme := &listener{name: name}, "http"
	if security != nil {
		if l.tls, err = security.Server(secrets); err != nil {
			return nil, fmt.Errorf("the %s listener: %w", name, err)
		}
		scheme = "https"
	}
	if l.Listener, err = net.Listen("tcp", addr); err != nil {
		return nil, fmt.Errorf("the %s listener: %w", name, err)
	}
	if bound := l.Addr().(*net.TCPAddr); publicURL != nil && *publicURL == "" {
		host := bound.IP.String()
		if bound.IP.IsUnspecified() {
			host = "127.0.0.1"
		}
		*publicURL = scheme + "://" + net.JoinHostPort(host, strconv.Itoa(bound.Port))
	}
	g.listeners = append(g.listeners, l)
	g.onClose(func() error { _ = l.Close(); return nil }) // its server may have closed it
	return l, nil
}

// newHTTPServer serves HTTP/1.1 and HTTP/2, the latter also without TLS for clients that know.
func (g *Gateway) newHTTPServer(handler http.Handler) *http.Server {
	s := &http.Server{
		Handler: handler, Protocols: new(http.Protocols),
		MaxHeaderBytes: maxHeaderBytes, ReadHeaderTimeout: headerPatience, IdleTimeout: idlePatience,
		ErrorLog: slog.NewLogLogger(g.log.Handler(), slog.LevelDebug), // anyone can cause these
		// A stream cannot be reset on a connection that its client has stopped reading.
		HTTP2: &http.HTTP2Config{WriteByteTimeout: time.Minute},
	}
	s.Protocols.SetHTTP1(true)
	s.Protocols.SetHTTP2(true)
	s.Protocols.SetUnencryptedHTTP2(true)
	return s
}

func (g *Gateway) serveHTTP(l *listener, handler http.Handler) {
	if l.tls != nil {
		l.tls.NextProtos = []string{"h2", "http/1.1"}
	}
	s := express.New(g.newHTTPServer(handler))
	g.serve(l, s, func() error { return s.Serve(l.secured()) })
}

// secured returns the listener with its TLS, if it has any.
func (l *listener) secured() net.Listener {
	if l.tls == nil {
		return l
	}
	return tls.NewListener(l, l.tls)
}

func (g *Gateway) serve(l *listener, s server, run func() error) {
	l.server = s
	go func() {
		if err := run(); err != nil && !errors.Is(err, http.ErrServerClosed) && !errors.Is(err, net.ErrClosed) {
			select {
			case g.failed <- fmt.Errorf("the %s listener: %w", l.name, err):
			default:
			}
		}
	}()
}

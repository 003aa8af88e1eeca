package proxy

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/leasegate/leasegate/broker"
	"github.com/leasegate/leasegate/internal/express"
	"github.com/leasegate/leasegate/lease"
)

const handshakeTimeout = 10 * time.Second

var errOtherName = errors.New("the TLS server name is not the tunnel's host")

// tunnel is a connection after CONNECT. It lasts no longer than any of its leases.
type tunnel struct {
	// Its Unread is what the client sent without waiting for the answer.
	express.Rewound
	// leases all reach the one origin that the tunnel is for.
	leases []lease.ID
	scheme string
	end    context.CancelFunc
}

func (t *tunnel) Close() error {
	t.end()
	return t.Conn.Close()
}

// openTunnel answers CONNECT, and returns when the tunnel has closed.
func (f *Forward) openTunnel(w http.ResponseWriter, r *http.Request, leases []lease.ID) {
	open, end := context.WithCancel(context.Background())
	defer end()
	call := broker.Call{Via: broker.ViaForward, Method: r.Method, Host: r.URL.Host, Abort: end}
	t := &tunnel{leases: f.handler.broker.Choose(r.Context(), leases, call), end: end}

	outcome := broker.Outcome{Status: http.StatusOK}
	var host string
	for _, call.Lease = range t.leases {
		pass, refusal := f.handler.broker.Connect(r.Context(), &call)
		if refusal != nil {
			outcome = broker.Outcome{Status: refusal.Status, Failure: refusal.Code}
			turnAway(w, refusal)
			return
		}
		defer func() { pass.Finish(outcome) }()
		t.scheme, host = pass.Service().URL.Scheme, pass.Service().URL.Hostname()
	}

	conn, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		outcome.Failure = callerGone.Code
		return
	}
	defer conn.Close()
	t.Conn = conn
	t.Unread, _ = buffered.Peek(buffered.Reader.Buffered())
	switch inside, err := f.establish(open, t, host); {
	case errors.Is(err, errOtherName):
		outcome.Failure = "sni_mismatch"
	case err != nil:
		outcome.Failure = "handshake_failed"
	default:
		f.inner.Adopt(inside)
		<-open.Done()
	}
}

// establish accepts a tunnel, and ends TLS in it if its upstream speaks TLS.
func (f *Forward) establish(ctx context.Context, t *tunnel, host string) (net.Conn, error) {
	_ = t.SetDeadline(time.Now().Add(handshakeTimeout)) // a closed connection fails its next write too
	defer func() { _ = t.SetDeadline(time.Time{}) }()
	if _, err := io.WriteString(t, "HTTP/1.1 200 Connection established\r\n\r\n"); err != nil || t.scheme == "http" {
		return t, err
	}
	secured := tls.Server(t, &tls.Config{
		NextProtos:             []string{"h2", "http/1.1"},
		SessionTicketsDisabled: true, // a resumed session would skip the check of its name
		GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
			if hello.ServerName != "" && !strings.EqualFold(hello.ServerName, strings.TrimSuffix(host, ".")) {
				return nil, errOtherName
			}
			return f.authority.For(host)
		},
	})
	return secured, secured.HandshakeContext(ctx)
}

type tunnelKey struct{}

// withTunnel finds the tunnel beneath whatever a server has wrapped it in.
func withTunnel(ctx context.Context, conn net.Conn) context.Context {
	if t, ok := conn.(*tunnel); ok {
		return context.WithValue(ctx, tunnelKey{}, t)
	}
	return withTunnel(ctx, conn.(interface{ NetConn() net.Conn }).NetConn())
}

func tunnelOf(ctx context.Context) *tunnel { return ctx.Value(tunnelKey{}).(*tunnel) }

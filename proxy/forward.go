package proxy

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/leasegate/leasegate/broker"
	"github.com/leasegate/leasegate/crp"
	"github.com/leasegate/leasegate/internal/config"
	"github.com/leasegate/leasegate/internal/express"
	"github.com/leasegate/leasegate/internal/netconn"
	"github.com/leasegate/leasegate/internal/weburl"
	"github.com/leasegate/leasegate/lease"
	"github.com/leasegate/leasegate/proxy/internal/authority"
)

const (
	// These bound what a connection costs before it has shown a lease.
	maxForwardHeader = 32 << 10
	forwardIdleTime  = 30 * time.Second
)

var (
	notForProxy   = refusal(http.StatusBadRequest, "not_a_proxy_request", "this is a forward proxy: send CONNECT host:port, or a request with an absolute URL")
	leaseRequired = refusal(http.StatusProxyAuthRequired, "lease_required", "give the lease's ID as the proxy password")
	tooManyLeases = refusal(http.StatusBadRequest, "too_many_leases", fmt.Sprintf("a proxy password holds at most %d leases", crp.MaxProxyLeases))
)

// Forward is the proxy for tools that honour HTTPS_PROXY. It opens no connection
// of its own: each request, in a tunnel or not, takes the [Handler]'s one way to
// the upstream of a lease.
type Forward struct {
	handler   *Handler
	authority *authority.Authority
	// outer serves the proxy's own address, and inner what is said inside its tunnels.
	outer *http.Server
	inner *express.Server
}

// NewForward opens the CA of a configuration that has a forward_proxy. It calls
// newServer for each HTTP server that it needs.
func NewForward(h *Handler, cfg *config.Config, newServer func(http.Handler) *http.Server) (*Forward, error) {
	ca, err := openAuthority(cfg)
	if err != nil {
		return nil, fmt.Errorf("the forward proxy's CA: %w", err)
	}
	f := &Forward{handler: h, authority: ca}
	f.outer = newServer(http.HandlerFunc(f.serveOuter))
	f.outer.MaxHeaderBytes, f.outer.IdleTimeout, f.outer.DisableGeneralOptionsHandler = maxForwardHeader, forwardIdleTime, true
	f.outer.Protocols = new(http.Protocols)
	f.outer.Protocols.SetHTTP1(true) // a tunnel takes a whole connection
	inner := newServer(http.HandlerFunc(f.serveInner))
	inner.ConnContext = withTunnel
	f.inner = express.New(inner)
	return f, nil
}

func openAuthority(cfg *config.Config) (*authority.Authority, error) {
	configured := cfg.ForwardProxy.CA()
	if configured == nil {
		return authority.InFolder(cfg.DataDir)
	}
	current := configured.Client(cfg.Secrets)
	return authority.New(func() (*tls.Certificate, error) { return current(nil) })
}

// Serve is [http.Server.Serve].
func (f *Forward) Serve(l net.Listener) error { return f.outer.Serve(l) }

// Shutdown stops accepting, and closes each tunnel once its requests have finished.
func (f *Forward) Shutdown(ctx context.Context) error {
	outer := make(chan error)
	go func() { outer <- f.outer.Shutdown(ctx) }()
	return errors.Join(f.inner.Shutdown(ctx), <-outer)
}

// Close cuts off every connection.
func (f *Forward) Close() error { return errors.Join(f.outer.Close(), f.inner.Close()) }

// ServeCA answers with the certificate that the proxy's clients must trust.
func (f *Forward) ServeCA(w http.ResponseWriter, _ *http.Request) {
	text, err := f.authority.PEM()
	if err != nil {
		http.Error(w, "the CA cannot be read", http.StatusServiceUnavailable)
		return
	}
	w.Header().Set("Content-Type", "application/x-pem-file")
	_, _ = w.Write(text) // there is no one left to tell
}

func (f *Forward) serveOuter(w http.ResponseWriter, r *http.Request) {
	isTunnel := r.Method == http.MethodConnect
	leases, refusal := leasesOf(r)
	if r.URL.Host == "" || isTunnel && r.URL.Port() == "" || !isTunnel && weburl.DefaultPort(r.URL.Scheme) == "" {
		refusal = notForProxy
	}
	switch {
	case refusal != nil:
		turnAway(w, f.handler.broker.Decline(r.Context(), &broker.Call{Via: broker.ViaForward, Method: r.Method}, refusal))
	case isTunnel:
		f.openTunnel(w, r, leases)
	default:
		f.send(w, r, leases, r.URL.Scheme)
	}
}

func (f *Forward) serveInner(w http.ResponseWriter, r *http.Request) {
	t := tunnelOf(r.Context())
	f.send(w, r, t.leases, cmp.Or(r.URL.Scheme, t.scheme))
}

// send forwards a request on whichever of the leases is for it.
func (f *Forward) send(w http.ResponseWriter, r *http.Request, leases []lease.ID, scheme string) {
	to := target{via: broker.ViaForward, scheme: scheme, host: r.Host, path: wirePath(r.URL)}
	if origin := (url.URL{Host: r.Host}); origin.Port() == "" {
		to.host = net.JoinHostPort(origin.Hostname(), weburl.DefaultPort(scheme))
	}
	to.lease = f.handler.broker.Choose(r.Context(), leases, broker.Call{Via: to.via, Scheme: scheme, Host: to.host, Method: r.Method, Path: to.path})[0]
	f.handler.carry(w, r, to)
}

// leasesOf returns the IDs in the proxy password, between which there are commas.
func leasesOf(r *http.Request) (leases []lease.ID, _ *broker.Refusal) {
	basic := http.Request{Header: http.Header{"Authorization": r.Header["Proxy-Authorization"]}}
	_, password, _ := basic.BasicAuth()
	switch {
	case password == "":
		return nil, leaseRequired
	case strings.Count(password, ",") >= crp.MaxProxyLeases:
		return nil, tooManyLeases
	}
	for id := range strings.SplitSeq(password, ",") {
		leases = append(leases, lease.ID(id))
	}
	return leases, nil
}

// turnAway refuses a request and closes its connection, without waiting for any body.
func turnAway(w http.ResponseWriter, r *broker.Refusal) {
	_ = http.NewResponseController(w).SetReadDeadline(netconn.LongAgo) // or the connection is gone already
	body := describe(w.Header(), r)
	if r == leaseRequired {
		w.Header().Set("Proxy-Authenticate", `Basic realm="leasegate"`)
	}
	w.Header().Set("Connection", "close")
	w.WriteHeader(r.Status)
	_, _ = w.Write(body) // there is no one left to tell
}

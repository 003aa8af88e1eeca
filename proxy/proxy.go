// Package proxy is the data plane: it admits a request, injects the credential,
// forwards the request and scrubs the reply.
//
// Nothing is sent before the broker has admitted it, and the method and path
// that are sent are the ones that it admitted. The caller's own credentials and
// the lease's ID stop here, as does any credential that the upstream reflects.
// Redirects are relayed, never followed. Bodies stream in constant memory, and
// a transfer that breaks on one side breaks on the other.
package proxy

import (
	"net/http"
	"net/url"
	"strings"

	"github.com/leasegate/leasegate/broker"
	"github.com/leasegate/leasegate/lease"
)

const (
	// Prefix begins the path of every proxyBaseUrl. The lease's ID follows it.
	Prefix = broker.ProxyPrefix
	// LeaseHeader names the lease of a gRPC call, whose path has no room for it.
	LeaseHeader = "Leasegate-Lease"
)

// Handler serves the requests that [Handles] picks out. Whatever routes to it
// must leave their paths as they are.
type Handler struct {
	broker    *broker.Broker
	clients   clients
	scrubbers scrubbers
}

// New returns a handler whose requests b admits.
func New(b *broker.Broker) *Handler {
	return &Handler{broker: b, clients: clients{byName: map[string]serviceClient{}}, scrubbers: newScrubbers()}
}

// Close closes the idle connections to upstreams. Requests under way run to their end.
func (h *Handler) Close() { h.clients.close() }

// Handles reports whether r is for the proxy: its path is under [Prefix], or it
// is a gRPC call with a [LeaseHeader].
func Handles(r *http.Request) bool {
	return strings.HasPrefix(r.URL.Path, Prefix) || r.Header[LeaseHeader] != nil && isGRPC(r.Header)
}

func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	to := target{via: broker.ViaProxy, path: wirePath(r.URL), rewriteLinks: true}
	if rest, prefixed := strings.CutPrefix(to.path, Prefix); prefixed {
		id, _, _ := strings.Cut(rest, "/")
		to.lease, to.path = lease.ID(id), rest[len(id):]
	} else {
		to.lease = lease.ID(r.Header.Get(LeaseHeader))
	}
	h.carry(w, r, to)
}

// target is where a request asks to go, whichever way it came in.
type target struct {
	via   broker.Via
	lease lease.ID
	// host is the host:port that a forward proxy was asked for. With it, path
	// includes the service's base path; without, path is relative to that.
	host string
	// scheme is the one that a forward proxy was asked for.
	scheme string
	// path is escaped as the caller wrote it.
	path string
	// rewriteLinks moves the upstream's links under the lease's base URL.
	rewriteLinks bool
}

// wirePath returns a path as it was written. [url.URL.EscapedPath] would
// re-encode one that holds any byte it dislikes, turning %2F into a slash.
func wirePath(u *url.URL) string {
	if u.RawPath != "" {
		return u.RawPath
	}
	return u.EscapedPath()
}

package broker

import (
	"github.com/leasegate/leasegate/internal/config"
	"github.com/leasegate/leasegate/lease"
)

// Via is a way in to an upstream.
type Via string

// The ways in.
const (
	ViaProxy    Via = "proxy"
	ViaForward  Via = "forward"
	ViaPostgres Via = "postgres"
)

// Call is a request, or a connection, that wants to use a lease.
type Call struct {
	Via   Via
	Lease lease.ID
	// Method and Path are exactly what will be sent. Path is escaped, and relative
	// to the service's base path, except that with Host set it includes that.
	Method, Path string
	// Overrides holds methods that the request asks the upstream to assume instead.
	// The routes must allow those too.
	Overrides []string
	// Host is the host:port that a forward proxy was asked for. It must be the upstream's,
	// as must Scheme, which only CONNECT leaves empty.
	Host      string
	Scheme    string
	QueryKeys []string
	// TraceParent is the W3C header of that name.
	TraceParent string
	// Request is consulted only for services and callers that need it.
	Request Inspector
	// Abort is called once, from another goroutine, if the lease ends before
	// [Pass.Finish]. It must not block, and is never called after Finish returns.
	Abort func()
}

// An Inspector reads a request in ways that depend on its service.
type Inspector interface {
	// SessionToken returns the session token that the request carries, if any.
	SessionToken(*config.Service) string
	// TransactionValue returns the value that the request states where the service says.
	TransactionValue(*config.Service) (float64, error)
}

// Outcome is how an admitted call ended.
type Outcome struct {
	// Status is what the caller was answered, and Bytes the size of the reply's body.
	Status int
	Bytes  int64
	// Scrubbed counts the credentials that were removed from the reply.
	Scrubbed int
	// Failure is a stable code, if the call did not end well.
	Failure string
	// Unsent says that nothing reached the upstream, so the use is given back.
	Unsent bool
}

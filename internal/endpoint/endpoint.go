// Package endpoint is what consumers call on the main listener: CRP over MCP, and
// the agent registry. It authenticates and translates; the broker decides.
package endpoint

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"strings"
	"sync/atomic"

	"github.com/gorilla/mux"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/leasegate/leasegate/broker"
	"github.com/leasegate/leasegate/credat"
	"github.com/leasegate/leasegate/internal/audit"
	"github.com/leasegate/leasegate/internal/authn"
	"github.com/leasegate/leasegate/internal/config"
	"github.com/leasegate/leasegate/internal/httpjson"
	"github.com/leasegate/leasegate/internal/login"
	"github.com/leasegate/leasegate/lease"
)

const metadataPath = "/.well-known/oauth-protected-resource"

// Endpoint serves consumers.
type Endpoint struct {
	broker  *broker.Broker
	logins  *login.Logins
	audit   *audit.Log
	log     *slog.Logger
	methods map[string]method
	mcp     http.Handler
	current atomic.Pointer[settings]
}

// settings is what the endpoint makes of one configuration.
type settings struct {
	config    *config.Config
	consumers *authn.Consumers
	server    *mcp.Server
}

// New returns the endpoint of a broker, under the broker's configuration.
func New(b *broker.Broker, logins *login.Logins, log *audit.Log, logger *slog.Logger) *Endpoint {
	e := &Endpoint{broker: b, logins: logins, audit: log, log: logger, methods: methodsOf(b)}
	e.mcp = mcp.NewStreamableHTTPHandler(
		func(*http.Request) *mcp.Server { return e.current.Load().server },
		// The host is checked by checkOrigin, which also knows public_url.
		&mcp.StreamableHTTPOptions{Stateless: true, JSONResponse: true, DisableLocalhostProtection: true},
	)
	e.Configure(b.Config())
	return e
}

// Configure puts another configuration in force.
func (e *Endpoint) Configure(cfg *config.Config) {
	e.current.Store(&settings{config: cfg, consumers: authn.NewConsumers(cfg.Consumers, cfg.Secrets), server: e.newServer()})
}

// Mount adds the endpoint's routes to a router that leaves paths encoded.
func (e *Endpoint) Mount(router *mux.Router) {
	router.Path("/mcp").HandlerFunc(e.serveMCP)
	router.Path("/api/v1/agents").Methods(http.MethodGet).HandlerFunc(e.withRegistry(listAgents))
	router.PathPrefix("/credat/").HandlerFunc(e.withLogins(e.logins.Handler()))
	const agent = "/api/v1/agents/{id:.+}"
	router.Path(agent).Methods(http.MethodGet).HandlerFunc(e.withRegistry(showAgent))
	router.Path(agent).Methods(http.MethodPut).HandlerFunc(e.withRegistry(putAgent))
	router.Path(agent).Methods(http.MethodDelete).HandlerFunc(e.withRegistry(retireAgent))
	router.Path(metadataPath).Methods(http.MethodGet).HandlerFunc(e.serveMetadata)
	router.Path(metadataPath + "/mcp").Methods(http.MethodGet).HandlerFunc(e.serveMetadata)
}

// identify establishes who makes a request.
func (e *Endpoint) identify(r *http.Request) (p broker.Principal, err error) {
	if bearer := authn.Bearer(r); strings.HasPrefix(bearer, lease.SessionPrefix) {
		p, err = e.broker.Session(r.Context(), bearer)
	} else {
		p.Caller, err = e.current.Load().consumers.Authenticate(r)
	}
	if session := login.SessionOf(r); session != "" && errors.Is(err, authn.ErrUnauthenticated) && e.logins.Enabled() {
		p.Caller, err = e.logins.Caller(r.Context(), session)
	}
	p.TraceParent = r.Header.Get("Traceparent")
	return p, err
}

// turnAway answers a request that identify failed on.
func (e *Endpoint) turnAway(w http.ResponseWriter, r *http.Request, err error) {
	if refusal := e.logins.Refusal(err); refusal != nil {
		credat.WriteError(w, refusal)
		return
	}
	refusal := broker.Refuse(err)
	switch {
	case errors.Is(err, authn.ErrUnavailable):
		e.log.Debug("cannot verify a caller", "error", err)
		refusal = &broker.Refusal{Status: http.StatusServiceUnavailable, Code: "issuer_unavailable", Detail: "the keys of the token's issuer cannot be fetched"}
	case errors.Is(err, authn.ErrUnauthenticated), errors.Is(err, broker.ErrNoSession):
		refusal = &broker.Refusal{Status: http.StatusUnauthorized, Code: "unauthenticated", Detail: "send a consumer's token as Authorization: Bearer"}
		challenge := `Bearer realm="leasegate"`
		if authn.Bearer(r) != "" {
			challenge, refusal.Detail = challenge+`, error="invalid_token"`, "the token is not valid"
		}
		if s := e.current.Load(); len(s.consumers.Issuers()) > 0 {
			challenge += `, resource_metadata="` + s.config.PublicURL + metadataPath + `/mcp"`
		}
		w.Header().Set("WWW-Authenticate", challenge)
	}
	e.audit.NoteAnonymous(&audit.Record{Event: audit.Refusal, Via: "crp", Decision: refusal.Code, Reason: err.Error(), Status: refusal.Status})
	httpjson.Problem(w, refusal)
}

// serveMetadata tells OAuth clients where to get a token (RFC 9728).
func (e *Endpoint) serveMetadata(w http.ResponseWriter, r *http.Request) {
	s := e.current.Load()
	if len(s.consumers.Issuers()) == 0 {
		http.NotFound(w, r)
		return
	}
	httpjson.Write(w, http.StatusOK, struct {
		Resource string   `json:"resource"`
		Servers  []string `json:"authorization_servers"`
		Methods  []string `json:"bearer_methods_supported"`
	}{s.config.PublicURL + "/mcp", s.consumers.Issuers(), []string{"header"}})
}

// visit is what the handlers behind the MCP SDK need to know of their HTTP request.
type visit struct {
	principal broker.Principal
	// anonymous is set for an agent that has yet to log in, and so has no principal.
	anonymous bool
	// unavailable is set when the answer should be a 503, so that balancers and clients try elsewhere.
	unavailable atomic.Bool
}

type visitKey struct{}

func visitOf(ctx context.Context) *visit { return ctx.Value(visitKey{}).(*visit) }

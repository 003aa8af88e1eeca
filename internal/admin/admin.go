// Package admin is the operator API, and a client of it.
//
// Every call needs an operator with one of its roles, and every refusal of that
// kind is audited. Every reply is masked, so that none holds a lease ID or a token.
package admin

import (
	"context"
	"net/http"
	"sync/atomic"

	"github.com/gorilla/mux"

	"github.com/leasegate/leasegate/broker"
	"github.com/leasegate/leasegate/internal/audit"
	"github.com/leasegate/leasegate/internal/authn"
	"github.com/leasegate/leasegate/internal/config"
	"github.com/leasegate/leasegate/internal/httpjson"
	"github.com/leasegate/leasegate/internal/mask"
	"github.com/leasegate/leasegate/internal/telemetry"
)

// Prefix begins every path of the API.
const Prefix = "/api/v1"

// Options holds what the API works with.
type Options struct {
	Broker *broker.Broker
	Audit  *audit.Log
	// Session identifies a request that has no Authorization header.
	Session func(*http.Request) (authn.Principal, error)
	// Recent returns what the replica has done lately.
	Recent func() []telemetry.Second
	// Ready says why the replica should get no traffic, or nil.
	Ready func(context.Context) error
}

// API serves operators.
type API struct {
	Options
	operators atomic.Pointer[authn.Operators]
}

// New returns the API of a broker whose configuration has an admin listener.
func New(o Options) *API {
	a := &API{Options: o}
	a.Configure(o.Broker.Config())
	return a
}

// Configure follows a reload.
func (a *API) Configure(cfg *config.Config) {
	a.operators.Store(authn.NewOperators(cfg.Admin.Operators, cfg.Secrets))
}

// call is a request from a known operator.
type call struct {
	*http.Request
	w        http.ResponseWriter
	operator authn.Principal
}

type route struct {
	method, path string
	// roles holds those of which any one will do.
	roles []authn.Role
	serve func(call)
}

// routes lets each role read what it acts on, and a viewer read everything.
func (a *API) routes() []route {
	type roles = []authn.Role
	const viewer, approver, revoker = authn.Viewer, authn.Approver, authn.Revoker
	return []route{
		{http.MethodGet, "/me", roles{viewer, approver, revoker}, reply(a, me)},
		{http.MethodGet, "/overview", roles{viewer}, reply(a, a.overview)},
		{http.MethodGet, "/activity", roles{viewer}, reply(a, a.activity)},
		{http.MethodGet, "/services", roles{viewer}, reply(a, a.services)},
		{http.MethodGet, "/agents", roles{viewer}, reply(a, a.agents)},
		{http.MethodGet, "/replicas", roles{viewer}, reply(a, a.replicas)},
		{http.MethodGet, "/audit", roles{viewer}, reply(a, a.search)},

		{http.MethodGet, "/leases", roles{viewer, revoker}, reply(a, a.leases)},
		{http.MethodGet, "/leases/{fingerprint}", roles{viewer, revoker}, reply(a, a.lease)},
		{http.MethodGet, "/trees", roles{viewer, revoker}, reply(a, a.trees)},
		{http.MethodGet, "/revocations/preview", roles{viewer, revoker}, reply(a, a.preview)},
		{http.MethodPost, "/revocations", roles{revoker}, reply(a, a.revoke)},

		{http.MethodGet, "/approvals", roles{viewer, approver}, reply(a, a.approvals)},
		{http.MethodGet, "/approvals/{id}", roles{viewer, approver}, reply(a, a.approval)},
		{http.MethodPost, "/approvals/{id}/approve", roles{approver}, reply(a, a.decide(broker.Approved))},
		{http.MethodPost, "/approvals/{id}/deny", roles{approver}, reply(a, a.decide(broker.Denied))},

		{http.MethodGet, "/quarantines", roles{viewer, revoker}, reply(a, a.quarantines)},
		{http.MethodPost, "/quarantines", roles{revoker}, reply(a, a.quarantine)},
		{http.MethodDelete, "/quarantines", roles{revoker}, reply(a, a.release)},
	}
}

// Mount adds the API to a router.
func (a *API) Mount(router *mux.Router) {
	for _, route := range a.routes() {
		router.Path(Prefix + route.path).Methods(route.method).HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if operator, err := a.admit(w, r, route); err != nil {
				httpjson.Problem(w, err)
			} else {
				route.serve(call{r, w, operator})
			}
		})
	}
	router.NotFoundHandler = refusing(http.StatusNotFound, "not_found", "the admin listener has no such path")
	router.MethodNotAllowedHandler = refusing(http.StatusMethodNotAllowed, "method_not_allowed", "this path does not take that method")
}

func refusing(status int, code, detail string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		httpjson.Problem(w, &broker.Refusal{Status: status, Code: code, Detail: detail})
	}
}

func reply[T any](a *API, handle func(call) (T, error)) func(call) {
	return func(c call) {
		var masked []byte
		value, err := handle(c)
		if err == nil {
			masked, err = mask.JSON(a.Broker.Config(), value)
		}
		if err != nil {
			httpjson.Problem(c.w, err)
			return
		}
		httpjson.WriteEncoded(c.w, append(masked, '\n'))
	}
}

package endpoint

import (
	"encoding/json"
	"net/http"
	"slices"
	"strings"

	"github.com/leasegate/leasegate/credat"
	"github.com/leasegate/leasegate/crp"
	"github.com/leasegate/leasegate/internal/httpjson"
)

// What an agent needs before it has logged in.
var (
	openMethods = []string{"initialize", "server/discover", "ping", "tools/list"}
	openTools   = []string{"credat_challenge", "credat_authenticate", "credat:challenge", "credat:authenticate"}
)

var errAnonymous = crp.NewError(crp.PolicyDenied, "log in first")

// withLogins serves Credat's handshake over plain HTTP.
func (e *Endpoint) withLogins(handshake http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if err := e.checkOrigin(r); err != nil {
			httpjson.Problem(w, err)
		} else if !e.logins.Enabled() {
			http.NotFound(w, r)
		} else {
			handshake.ServeHTTP(w, r)
		}
	}
}

// mayLogIn reports whether a request has no bearer, and could be from an agent in an MCP session.
func (e *Endpoint) mayLogIn(r *http.Request) bool {
	return r.Header["Authorization"] == nil && e.logins.Enabled()
}

// serveAnonymous serves the MCP opening and the login, and turns the rest away.
func (e *Endpoint) serveAnonymous(w http.ResponseWriter, r *http.Request, unidentified error) {
	m, body, ok := readMessage(w, r)
	if !ok {
		return
	}
	if !m.isOpen() {
		e.askToLogIn(w, r, m, unidentified)
		return
	}
	if m.Method == "initialize" {
		id, err := e.logins.NewSessionID(r.Context())
		if err != nil {
			e.turnAway(w, r, err)
			return
		}
		w.Header().Set(credat.SessionHeader, id)
	}
	e.serveSDK(w, r, &visit{anonymous: true}, body)
}

// askToLogIn refuses a call in an MCP session with a JSON-RPC error. Any other body makes
// the Go client close the session, and so end its leases, when it need only log in again.
func (e *Endpoint) askToLogIn(w http.ResponseWriter, r *http.Request, m *message, unidentified error) {
	refusal := e.logins.Refusal(unidentified)
	if refusal == nil {
		e.turnAway(w, r, unidentified)
		return
	}
	w.Header().Set("WWW-Authenticate", `Bearer realm="leasegate"`)
	answer(w, refusal.Status(), m.ID, crp.NewError(crp.PolicyDenied, string(refusal.Code)+": "+refusal.Message))
}

func (m *message) isOpen() bool {
	if m.Method == "tools/call" {
		var tool struct {
			Name string `json:"name"`
		}
		return json.Unmarshal(m.Params, &tool) == nil && slices.Contains(openTools, tool.Name)
	}
	return slices.Contains(openMethods, m.Method) || strings.HasPrefix(m.Method, "notifications/")
}

// endSession logs out the agent of an MCP session, which also ends its leases.
func (e *Endpoint) endSession(w http.ResponseWriter, r *http.Request) {
	if err := e.logins.Revoke(r.Context(), credat.HeaderSession(r.Header)); err != nil {
		e.turnAway(w, r, err)
		return
	}
	w.WriteHeader(http.StatusNoContent)
}

// Package console serves the operators' web page, and signs them in to it.
//
// The page is static, and learns everything from the operator API. It loads nothing
// from elsewhere, and its content security policy lets no text become markup.
package console

import (
	"embed"
	"net/http"

	"github.com/gorilla/mux"

	"github.com/leasegate/leasegate/broker"
	"github.com/leasegate/leasegate/internal/audit"
)

//go:embed assets
var assets embed.FS

const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

var pages = []string{
	"/", "/services", "/agents", "/leases", "/leases/{fingerprint}", "/approvals", "/approvals/{id}", "/quarantines", "/audit", "/replicas",
}

// Console is the page and its sessions. It follows the broker's configuration.
type Console struct {
	broker  *broker.Broker
	audit   *audit.Log
	origins http.CrossOriginProtection
}

// New returns the console of a broker whose configuration has an admin listener.
func New(b *broker.Broker, log *audit.Log) *Console { return &Console{broker: b, audit: log} }

// Mount adds the console to a router.
func (c *Console) Mount(router *mux.Router) {
	handle := func(path string, handler http.HandlerFunc, methods ...string) {
		router.Path(path).Methods(methods...).Handler(confined(handler))
	}
	for _, page := range pages {
		handle(page, func(w http.ResponseWriter, r *http.Request) { http.ServeFileFS(w, r, assets, "assets/page.html") }, http.MethodGet, http.MethodHead)
	}
	handle("/assets/{file}", http.FileServerFS(assets).ServeHTTP, http.MethodGet, http.MethodHead)
	handle("/auth/session", c.showSession, http.MethodGet)
	handle("/auth/session", c.signInWithToken, http.MethodPost)
	handle("/auth/session", c.signOut, http.MethodDelete)
	handle("/auth/oidc", c.leaveForIssuer, http.MethodGet)
	handle(callbackPath, c.returnFromIssuer, http.MethodGet)
}

func confined(next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		h := w.Header()
		h.Set("Content-Security-Policy", contentPolicy)
		h.Set("Cross-Origin-Opener-Policy", "same-origin")
		h.Set("Cross-Origin-Resource-Policy", "same-origin")
		h.Set("Referrer-Policy", "no-referrer")
		h.Set("X-Content-Type-Options", "nosniff")
		h.Set("Cache-Control", "no-store")
		next(w, r)
	}
}

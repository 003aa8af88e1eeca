package console

import (
	"net/http"
	"strings"
	"time"
)

type cookie struct {
	name     string
	sameSite http.SameSite
}

var (
	// A link from elsewhere still works: the page needs no session, and its own calls carry one.
	sessionCookie = cookie{"leasegate-session", http.SameSiteStrictMode}
	// This one must come back with the issuer's redirect.
	attemptCookie = cookie{"leasegate-attempt", http.SameSiteLaxMode}
)

// named asks the public URL and not the connection, since a balancer may have ended TLS.
func (c *Console) named(kind cookie) (name string, secure bool) {
	if strings.HasPrefix(c.broker.Config().Admin.PublicURL, "https:") {
		return "__Host-" + kind.name, true
	}
	return kind.name, false
}

func (c *Console) cookie(r *http.Request, kind cookie) string {
	name, _ := c.named(kind)
	if found, err := r.Cookie(name); err == nil {
		return found.Value
	}
	return ""
}

func (c *Console) setCookie(w http.ResponseWriter, kind cookie, value string, life time.Duration) {
	name, secure := c.named(kind)
	http.SetCookie(w, &http.Cookie{
		Name: name, Value: value, Path: "/", MaxAge: int(life.Seconds()), Secure: secure, HttpOnly: true, SameSite: kind.sameSite,
	})
}

func (c *Console) clearCookie(w http.ResponseWriter, kind cookie) {
	c.setCookie(w, kind, "", -time.Second)
}

package console

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/leasegate/leasegate/broker"
	"github.com/leasegate/leasegate/internal/audit"
	"github.com/leasegate/leasegate/internal/authn"
	"github.com/leasegate/leasegate/internal/config"
)

const (
	sessionLife = 8 * time.Hour
	// pageKeyHeader carries the half of a session that the page keeps. The cookie cannot do alone:
	// a browser also sends it to the host's other ports, where an agent may be listening.
	pageKeyHeader = "X-Page-Key"
	// loginPrefix sets sessions, which the fleet stores as logins, apart from those of agents:
	// no consumer has a star in its name.
	loginPrefix = "operator*"
)

var (
	errNoSession = fmt.Errorf("%w: there is neither a bearer token nor a session", authn.ErrUnauthenticated)
	errForged    = &broker.Refusal{Status: http.StatusForbidden, Code: "cross_site", Detail: "the request did not come from the console's own page"}
)

// derive turns a cookie's secret into a value for one purpose, which gives neither it nor the others away.
func derive(purpose, secret string) string {
	sum := sha256.Sum256([]byte(purpose + "\x00" + secret))
	return base64.RawURLEncoding.EncodeToString(sum[:])
}

func equal(a, b string) bool { return subtle.ConstantTimeCompare([]byte(a), []byte(b)) == 1 }

func loginID(key, pageKey string) string { return loginPrefix + derive("session", key+"\x00"+pageKey) }

// basis is what an operator's sessions rest on. They end when it changes.
func basis(cfg *config.Config, operator *authn.Operator) (string, error) {
	if operator.JWT != nil {
		return derive("issuer", operator.JWT.Issuer+"\x00"+operator.JWT.Audience), nil
	}
	token, err := cfg.Secrets.Resolve(operator.Token)
	return derive("token", token.Reveal()), err
}

// Identify returns the operator whose session a request carries, with the roles that
// the configuration gives them now. What changes anything must come from the page itself.
func (c *Console) Identify(r *http.Request) (authn.Principal, error) {
	key, pageKey := c.cookie(r, sessionCookie), r.Header.Get(pageKeyHeader)
	if key == "" {
		return authn.Principal{}, errNoSession
	}
	if r.Method != http.MethodGet && (c.origins.Check(r) != nil || pageKey == "") {
		return authn.Principal{}, errForged
	}
	login, err := c.broker.Login(r.Context(), loginID(key, pageKey))
	if err != nil {
		return authn.Principal{}, err
	}
	if login == nil || !c.broker.Now().Before(login.ExpiresAt) {
		return authn.Principal{}, errNoSession
	}
	cfg := c.broker.Config()
	for _, operator := range cfg.Admin.Operators {
		if login.Consumer != loginPrefix+operator.Name {
			continue
		}
		if now, err := basis(cfg, operator); err == nil && equal(now, string(login.Data)) && operator.Accepts(login.Subject) {
			return operator.Principal(login.Subject), nil
		}
	}
	return authn.Principal{}, errNoSession
}

// begin starts a session, once the audit log has it, and returns the page's key to it.
func (c *Console) begin(ctx context.Context, w http.ResponseWriter, who proven, life time.Duration) (string, error) {
	key, pageKey := rand.Text(), rand.Text()
	rests, err := basis(c.broker.Config(), who.Operator)
	if err != nil {
		return "", err
	}
	login := broker.Login{Data: []byte(rests), Consumer: loginPrefix + who.Operator.Name, Subject: who.Subject, ExpiresAt: c.broker.Now().Add(life)}
	if err := c.broker.PutLogin(ctx, loginID(key, pageKey), login); err != nil {
		return "", err
	}
	if err := c.note(who.Operator.Principal(who.Subject), "signed_in"); err != nil {
		return "", err
	}
	c.setCookie(w, sessionCookie, key, life)
	return pageKey, nil
}

// end finishes a request's session on every replica, if it has one.
func (c *Console) end(r *http.Request) error {
	operator, err := c.Identify(r)
	if errors.Is(err, errNoSession) {
		return nil
	} else if err != nil {
		return err
	}
	_ = c.note(operator, "signed_out") // nobody is kept signed in for want of a record
	id := loginID(c.cookie(r, sessionCookie), r.Header.Get(pageKeyHeader))
	return c.broker.PutLogin(r.Context(), id, broker.Login{Consumer: loginPrefix, ExpiresAt: c.broker.Now()})
}

func (c *Console) note(operator authn.Principal, decision string) error {
	if c.audit.Write(&audit.Record{Event: audit.Login, Via: "console", Party: &audit.Party{Operator: operator.Name}, Decision: decision}) != nil {
		return &broker.Refusal{Status: http.StatusServiceUnavailable, Code: "audit_unavailable", Detail: "the gateway's audit log is unavailable"}
	}
	return nil
}

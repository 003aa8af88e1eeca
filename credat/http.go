package credat

import (
	"encoding/json"
	"net/http"
)

// The paths that [Auth.Handler] serves, all by POST.
const (
	ChallengePath    = "/credat/challenge"
	AuthenticatePath = "/credat/authenticate"
	LogoutPath       = "/credat/logout"
)

const (
	maxRequestBytes = 2 * maxDelegationBytes
	tokenBytes      = 32

	// overHTTP stands for the session of a challenge whose login has no token yet.
	overHTTP Session = "http"
)

// Handler serves the handshake over plain HTTP. A login made there has a session token,
// which later requests send as their bearer.
func (a *Auth) Handler() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("POST "+ChallengePath, a.serveChallenge)
	mux.HandleFunc("POST "+AuthenticatePath, a.serveAuthenticate)
	mux.HandleFunc("POST "+LogoutPath, a.serveLogout)
	return mux
}

func (a *Auth) serveChallenge(w http.ResponseWriter, r *http.Request) {
	challenge, err := a.challenge(r.Context(), overHTTP)
	if err != nil {
		WriteError(w, err)
		return
	}
	writeJSON(w, http.StatusOK, challenge)
}

func (a *Auth) serveAuthenticate(w http.ResponseWriter, r *http.Request) {
	body, err := readAtMost(r.Body, maxRequestBytes)
	if err != nil {
		WriteError(w, a.refused(r.Context(), refuse(InvalidRequest, "the body is cut short, or has more than %d bytes", maxRequestBytes)))
		return
	}
	token := tokenPrefix + b64.EncodeToString(random(tokenBytes))
	login, err := a.authenticate(r.Context(), body, overHTTP, tokenSession(token))
	if err != nil {
		WriteError(w, a.refused(r.Context(), refusal(err)))
		return
	}
	writeJSON(w, http.StatusOK, welcome{
		Authenticated: true, Agent: login.Agent, Scopes: login.Scopes,
		SessionToken: token, ExpiresAt: login.ExpiresAt.UnixMilli(),
	})
}

func (a *Auth) serveLogout(w http.ResponseWriter, r *http.Request) {
	session := HeaderSession(r.Header)
	if session == "" {
		WriteError(w, refuse(NotAuthenticated, "send the session token as the bearer"))
	} else if err := a.Revoke(r.Context(), session); err != nil {
		WriteError(w, err)
	} else {
		w.WriteHeader(http.StatusNoContent)
	}
}

// WriteError answers an HTTP request with an error from this package, in the status
// and body that Credat's clients expect.
func WriteError(w http.ResponseWriter, err error) {
	e := refusal(err)
	if e.Status() == http.StatusUnauthorized {
		w.Header().Set("WWW-Authenticate", "Bearer")
	}
	writeJSON(w, e.Status(), e)
}

// Status is the error's HTTP status.
func (e *Error) Status() int {
	switch e.Code {
	case InvalidRequest:
		return http.StatusBadRequest
	case InsufficientScopes, ConstraintViolation:
		return http.StatusForbidden
	case Unavailable:
		return http.StatusServiceUnavailable
	}
	return http.StatusUnauthorized
}

// answer is anything that this package sends.
type answer interface{ Challenge | welcome | *Error }

func writeJSON[T answer](w http.ResponseWriter, status int, body T) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // fails only if the client has gone
}

package credat

import (
	"context"
	"encoding/json"
	"slices"
	"time"
)

const (
	// expiredLoginGrace keeps an expired login, so that its agent can be told what happened.
	expiredLoginGrace = 10 * time.Minute
	// usedNonceGrace keeps a nonce's mark past its expiry, for replicas whose clocks differ.
	usedNonceGrace = time.Minute
)

// Challenge asks an agent to sign a nonce.
type Challenge struct {
	Type      string `json:"type"`
	Nonce     string `json:"nonce"`
	From      string `json:"from"`
	Timestamp string `json:"timestamp"`
}

// Presentation answers a challenge.
type Presentation struct {
	Type       string `json:"type"`
	Delegation string `json:"delegation"`
	Nonce      string `json:"nonce"`
	Proof      string `json:"proof"`
	From       string `json:"from"`
}

// Login is an agent that has proved its key and its delegation. It must not be changed.
type Login struct {
	Delegation
	Session Session `json:"session"`
	// ExpiresAt is never later than the delegation's NotAfter.
	ExpiresAt time.Time `json:"expiresAt"`
}

// Login returns the login of a session, if it has one that is still good.
func (a *Auth) Login(ctx context.Context, session Session) (*Login, error) {
	if session == "" {
		return nil, notLoggedIn()
	}
	login, err := a.opts.Store.Load(ctx, session)
	switch {
	case err != nil:
		return nil, storeFailed(err)
	case login == nil:
		return nil, notLoggedIn()
	case !a.opts.Now().Before(login.ExpiresAt):
		return nil, refuse(SessionExpired, "the login has expired; answer a new challenge")
	}
	if err := a.Vouch(ctx, login.Standing); err != nil {
		return nil, err
	}
	return login, nil
}

func notLoggedIn() *Error {
	return refuse(NotAuthenticated, "not logged in; ask for a challenge and answer it")
}

// Revoke ends the login of a session, if it has one. The agent may log in again.
func (a *Auth) Revoke(ctx context.Context, session Session) error {
	if session == "" {
		return nil
	}
	if err := a.opts.Store.Delete(ctx, session); err != nil {
		return storeFailed(err)
	}
	return nil
}

func (a *Auth) challenge(ctx context.Context, session Session) (Challenge, error) {
	keys, err := a.keys(ctx)
	if err != nil {
		return Challenge{}, err
	}
	now := a.opts.Now()
	return Challenge{
		Type:      "credat:challenge",
		Nonce:     newNonce(keys.Nonce, session, now.Add(a.opts.ChallengeTTL)),
		From:      a.opts.ServerDID,
		Timestamp: now.UTC().Format("2006-01-02T15:04:05.000Z"),
	}, nil
}

// authenticate takes {"presentation": ...}, which answers a challenge that was issued to
// one session, and logs in another or the same.
func (a *Auth) authenticate(ctx context.Context, request []byte, challenged, session Session) (*Login, error) {
	var body struct {
		Presentation *Presentation `json:"presentation"`
	}
	if json.Unmarshal(request, &body) != nil || body.Presentation == nil || body.Presentation.Type != "credat:presentation" {
		return nil, refuse(InvalidRequest, `send {"presentation": {"type": "credat:presentation", "delegation", "nonce", "proof", "from"}}`)
	}
	p := body.Presentation
	nonceExpiry, err := a.checkNonce(ctx, p.Nonce, challenged)
	if err != nil {
		return nil, err
	}
	delegation, err := a.verify(ctx, p)
	if err != nil {
		return nil, err
	}

	first, err := a.opts.Store.Spend(ctx, p.Nonce, nonceExpiry.Add(usedNonceGrace))
	if err != nil {
		return nil, storeFailed(err)
	}
	if !first {
		return nil, staleNonce()
	}
	// The mark of an earlier use may have expired, or been lost, since the first check.
	if _, err := a.checkNonce(ctx, p.Nonce, challenged); err != nil {
		return nil, err
	}
	login := &Login{Delegation: *delegation, Session: session, ExpiresAt: a.opts.Now().Add(a.opts.LoginTTL)}
	if !login.NotAfter.IsZero() {
		login.ExpiresAt = earlier(login.ExpiresAt, login.NotAfter)
	}
	if err := a.opts.Store.Save(ctx, login, login.ExpiresAt.Add(expiredLoginGrace)); err != nil {
		return nil, refusal(err)
	}
	return login, nil
}

// verify checks the delegation before the proof, so that only a DID that an owner has
// named is ever resolved.
func (a *Auth) verify(ctx context.Context, p *Presentation) (*Delegation, error) {
	owners := *a.owners.Load()
	if len(owners) == 0 {
		return nil, refuse(ConfigurationError, "this server knows no owner, so nobody can log in")
	}
	d, err := a.verifyDelegation(ctx, owners, p.Delegation)
	if err != nil {
		return nil, err
	}
	if d.Agent != p.From {
		return nil, refuse(HandshakeVerificationFailed, "the delegation is for another agent")
	}
	owner := owners[d.Owner]
	keys, err := owner.agentKeys(ctx, d.Agent)
	if err != nil {
		return nil, err
	}
	if !slices.ContainsFunc(keys, func(key PublicKey) bool { return key.signed(p.Nonce, p.Proof) }) {
		return nil, refuse(HandshakeVerificationFailed, "the proof is not the agent's signature of the nonce")
	}
	return d, owner.checkStatus(ctx, d.Status, listMaxAgeAtLogin)
}

// refused reports a failed attempt to log in.
func (a *Auth) refused(ctx context.Context, e *Error) *Error {
	if a.opts.OnRefusal != nil {
		a.opts.OnRefusal(ctx, e)
	}
	return e
}

// welcome is the answer to a presentation that verified.
type welcome struct {
	Authenticated bool     `json:"authenticated"`
	SessionToken  string   `json:"sessionToken,omitempty"`
	ExpiresAt     int64    `json:"expiresAt,omitempty"`
	Agent         string   `json:"agent"`
	Scopes        []string `json:"scopes"`
}

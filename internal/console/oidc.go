package console

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"time"

	"golang.org/x/oauth2"

	"github.com/leasegate/leasegate/internal/authn"
)

const (
	callbackPath   = "/auth/callback"
	attemptLife    = 10 * time.Minute
	issuerPatience = 20 * time.Second
)

var (
	errStale = errors.New("the browser began no such sign-in")
	// ownPage matches only what a browser takes for a path on this origin.
	ownPage = regexp.MustCompile(`^/[a-z][a-z0-9/-]{0,100}$`)
)

// attempt is a sign-in under way. The browser keeps it, so that any replica can
// finish it; its state, nonce and PKCE verifier are all derived from the seed.
type attempt struct{ seed, operator, next string }

func (a attempt) encode() string {
	return url.Values{"seed": {a.seed}, "operator": {a.operator}, "next": {a.next}}.Encode()
}

func attemptFrom(values url.Values) attempt {
	a := attempt{values.Get("seed"), values.Get("operator"), values.Get("next")}
	if !ownPage.MatchString(a.next) {
		a.next = "/"
	}
	return a
}

// sharingClient returns the operators who sign in at the same issuer, as the same
// client, as the one named. They differ by subject.
func (c *Console) sharingClient(name string) []*authn.Operator {
	all := slices.DeleteFunc(slices.Clone(c.broker.Config().Admin.Operators), func(o *authn.Operator) bool { return o.JWT == nil || o.JWT.JWKSFile != "" })
	at := slices.IndexFunc(all, func(o *authn.Operator) bool { return o.Name == name })
	if at < 0 {
		return nil
	}
	named := all[at].JWT
	return slices.DeleteFunc(all, func(o *authn.Operator) bool { return o.JWT.Issuer != named.Issuer || o.JWT.Audience != named.Audience })
}

// relyingParty is the console as a client of one issuer.
type relyingParty struct {
	oauth2.Config
	http      *http.Client
	operators []*authn.Operator
}

func (c *Console) relyingParty(ctx context.Context, operator string) (*relyingParty, error) {
	cfg, operators := c.broker.Config(), c.sharingClient(operator)
	if len(operators) == 0 {
		return nil, errStale
	}
	issuer, err := operators[0].JWT.Discover(ctx)
	if err != nil {
		return nil, err
	}
	party := &relyingParty{http: issuer.Client, operators: operators, Config: oauth2.Config{
		ClientID: operators[0].JWT.Audience, RedirectURL: cfg.Admin.PublicURL + callbackPath, Scopes: []string{"openid"},
		Endpoint: oauth2.Endpoint{AuthURL: issuer.Authorization, TokenURL: issuer.Token, AuthStyle: oauth2.AuthStyleInParams},
	}}
	if at := slices.IndexFunc(operators, func(o *authn.Operator) bool { return !o.ClientSecret.IsZero() }); at >= 0 {
		secret, err := cfg.Secrets.Resolve(operators[at].ClientSecret)
		party.ClientSecret, party.Endpoint.AuthStyle = secret.Reveal(), oauth2.AuthStyleInHeader
		return party, err
	}
	return party, nil
}

func (c *Console) leaveForIssuer(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithTimeout(r.Context(), issuerPatience)
	defer cancel()
	a := attemptFrom(r.URL.Query())
	a.seed = rand.Text()
	party, err := c.relyingParty(ctx, a.operator)
	if err != nil {
		c.sendBack(w, r, a, err)
		return
	}
	c.setCookie(w, attemptCookie, a.encode(), attemptLife)
	http.Redirect(w, r, party.AuthCodeURL(derive("state", a.seed),
		oauth2.S256ChallengeOption(derive("verifier", a.seed)), oauth2.SetAuthURLParam("nonce", derive("nonce", a.seed)),
	), http.StatusSeeOther)
}

func (c *Console) returnFromIssuer(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithTimeout(r.Context(), issuerPatience)
	defer cancel()
	kept, _ := url.ParseQuery(c.cookie(r, attemptCookie)) // a damaged one has the wrong seed
	a := attemptFrom(kept)
	c.clearCookie(w, attemptCookie)
	who, err := c.redeem(ctx, a, r.URL.Query())
	var pageKey string
	if err == nil {
		pageKey, err = c.begin(ctx, w, who, sessionLife)
	}
	if err != nil {
		c.sendBack(w, r, a, err)
		return
	}
	// Only the page can read a fragment, and no server's log gets it.
	http.Redirect(w, r, a.next+"#key="+pageKey, http.StatusSeeOther)
}

func (c *Console) redeem(ctx context.Context, a attempt, answer url.Values) (proven, error) {
	if a.seed == "" || !equal(answer.Get("state"), derive("state", a.seed)) {
		return proven{}, errStale
	}
	if answer.Has("error") {
		return proven{}, fmt.Errorf("the issuer answered %.64q", answer.Get("error"))
	}
	party, err := c.relyingParty(ctx, a.operator)
	if err != nil {
		return proven{}, err
	}
	if answer.Has("iss") && answer.Get("iss") != party.operators[0].JWT.Issuer { // RFC 9207
		return proven{}, errors.New("the answer is from another issuer")
	}
	tokens, err := party.Exchange(context.WithValue(ctx, oauth2.HTTPClient, party.http), answer.Get("code"), oauth2.VerifierOption(derive("verifier", a.seed)))
	if refused, ok := errors.AsType[*oauth2.RetrieveError](err); ok { // whose own text quotes the reply
		return proven{}, fmt.Errorf("the token endpoint answered %d %.64q", refused.Response.StatusCode, refused.ErrorCode)
	} else if err != nil {
		return proven{}, err
	}
	idToken, _ := tokens.Extra("id_token").(string)
	who, err := c.prove(ctx, party.operators, idToken)
	if err == nil && !equal(who.claims.Nonce, derive("nonce", a.seed)) {
		err = errors.New("the ID token was issued for another sign-in")
	}
	return who, err
}

// sendBack returns the browser to the page that it came from, which has words for each failure.
func (c *Console) sendBack(w http.ResponseWriter, r *http.Request, a attempt, err error) {
	c.noteFailure(err)
	switch {
	case errors.Is(err, errStale):
		a.next += "?failed=stale"
	case errors.Is(err, authn.ErrUnauthenticated):
		a.next += "?failed=stranger"
	default:
		a.next += "?failed=issuer"
	}
	http.Redirect(w, r, a.next, http.StatusSeeOther)
}

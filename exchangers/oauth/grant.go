package oauth

import (
	"context"
	"errors"
	"net/url"
	"strings"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/leasegate/leasegate/exchangers"
	"github.com/leasegate/leasegate/secret"
)

// Grant types.
const (
	ClientCredentials = "client_credentials"
	RefreshToken      = "refresh_token"
	JWTBearer         = "urn:ietf:params:oauth:grant-type:jwt-bearer"
	TokenExchange     = "urn:ietf:params:oauth:grant-type:token-exchange"
)

// Token types (RFC 8693).
const (
	AccessToken = "urn:ietf:params:oauth:token-type:access_token"
	IDToken     = "urn:ietf:params:oauth:token-type:id_token"
	JWT         = "urn:ietf:params:oauth:token-type:jwt"
)

// Grant is one request to a token endpoint.
type Grant struct {
	Type   string
	Scopes []string
	// Form holds the grant's own fields. Empty values are not sent.
	Form url.Values
	// Assertion is called for each request, since a provider takes a jti only once.
	Assertion func() (secret.Value, error)
	// ClientAssertion authenticates a client that has no way of its own.
	ClientAssertion func() (secret.Value, error)
	// ForUser says that the grant rests on a user's token, so that a refusal of
	// the grant is [exchangers.SubjectRejected].
	ForUser bool
	// Intermediate says that the result goes to a provider and never to an API,
	// so that its token_type does not matter.
	Intermediate bool
	// ProofKey is the DPoP key of an earlier step. Left out, a new one is made.
	ProofKey secret.Value
	// Refine adds what an exchanger knows of its provider's errors. It must not
	// copy text from body into failure.
	Refine func(failure *exchangers.Error, body []byte)
}

// Reply is a successful answer to a [Grant].
type Reply struct {
	Token           exchangers.Token
	RefreshToken    secret.Value
	IssuedTokenType string
}

// Fixed is a [Grant.Assertion] or [Grant.ClientAssertion] that someone else signed.
func Fixed(assertion secret.Value) func() (secret.Value, error) {
	return func() (secret.Value, error) { return assertion, nil }
}

// Send sends a grant. It fails only with an [*exchangers.Error].
func (c *Client) Send(ctx context.Context, req exchangers.Request, g Grant) (reply Reply, err error) {
	if c.MTLS != nil {
		if req.Transport, err = c.MTLS.transport(req.Transport); err != nil {
			return Reply{}, err
		}
	}
	client := req.Client()
	adapter := &transport{base: client.Transport, client: c}
	client.Transport = adapter
	if c.DPoP {
		if adapter.prover, err = newProver(g.ProofKey); err != nil {
			return Reply{}, err
		}
	}
	ctx = context.WithValue(ctx, oauth2.HTTPClient, client)

	for mayRepeat := c.DPoP; ; mayRepeat = false {
		config, err := c.config(g)
		if err != nil {
			return Reply{}, err
		}
		issued, err := config.Token(ctx)
		var refusal *oauth2.RetrieveError
		var unsent *url.Error
		switch {
		case err == nil:
			return accept(issued, g, adapter.prover)
		case errors.As(err, &unsent):
			return Reply{}, exchangers.Unreachable(err)
		case !errors.As(err, &refusal):
			return Reply{}, exchangers.Unreadable()
		case !mayRepeat || refusal.ErrorCode != useNonce || !adapter.prover.learnNonce(refusal.Response):
			return Reply{}, explain(refusal, g)
		}
	}
}

// config describes one request. Its assertions are good for that request alone.
func (c *Client) config(g Grant) (*clientcredentials.Config, error) {
	form := url.Values{"grant_type": {g.Type}}
	add := func(name string, values ...string) {
		for _, value := range values {
			if value != "" {
				form.Add(name, value)
			}
		}
	}
	for name, values := range g.Form {
		add(name, values...)
	}
	for name, value := range c.Params {
		add(name, value)
	}
	if g.Assertion != nil {
		assertion, err := g.Assertion()
		if err != nil {
			return nil, err
		}
		add("assertion", assertion.Reveal())
	}
	assertion, err := c.clientAssertion(g)
	if err != nil {
		return nil, err
	}
	if !assertion.IsZero() {
		add("client_assertion_type", clientAssertionType)
		add("client_assertion", assertion.Reveal())
	}
	style := oauth2.AuthStyleInHeader
	if c.ClientSecret.IsZero() || c.AuthStyle == Body {
		style = oauth2.AuthStyleInParams
	}
	return &clientcredentials.Config{
		TokenURL: string(c.TokenURL), ClientID: c.ClientID, ClientSecret: c.ClientSecret.Reveal(),
		AuthStyle: style, Scopes: g.Scopes, EndpointParams: form,
	}, nil
}

func accept(issued *oauth2.Token, g Grant, prover *prover) (Reply, error) {
	token, err := exchangers.NewToken(issued.AccessToken, duration(issued, "expires_in"))
	if err != nil {
		return Reply{}, err
	}
	switch kind := issued.Type(); {
	case g.Intermediate:
	case prover != nil && !strings.EqualFold(kind, "DPoP"):
		return Reply{}, &exchangers.Error{Failure: exchangers.Permanent,
			Problem: "the provider did not bind the token with DPoP", Hint: "turn DPoP on for this client at the provider, or remove dpop"}
	case prover == nil && kind != "Bearer":
		return Reply{}, &exchangers.Error{Failure: exchangers.Permanent,
			Problem: "the provider's token_type is not Bearer", Hint: "ask for an access token; for a DPoP one, set dpop: true"}
	}
	if prover != nil {
		token.ProofKey = prover.key
	}
	if advised := duration(issued, "refresh_in"); 0 < advised && advised < token.Lifetime {
		token.RefreshIn = advised
	}
	issuedType, _ := issued.Extra("issued_token_type").(string)
	return Reply{Token: token, RefreshToken: secret.New(issued.RefreshToken), IssuedTokenType: issuedType}, nil
}

// duration reads a field that the transport has made a whole number of seconds.
func duration(issued *oauth2.Token, field string) time.Duration {
	seconds, _ := issued.Extra(field).(float64)
	return time.Duration(seconds) * time.Second
}

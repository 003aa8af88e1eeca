package entra

import (
	"context"
	"net/url"
	"slices"

	"github.com/leasegate/leasegate/exchangers"
	"github.com/leasegate/leasegate/exchangers/oauth"
	"github.com/leasegate/leasegate/secret"
)

// agent is the part of one mint that the agent does, holding its first-step token.
type agent struct {
	config    *Exchanger
	req       exchangers.Request
	scopes    []string
	firstStep secret.Value

	firstStepRejected bool
}

func (a *agent) token(ctx context.Context) (exchangers.Token, error) {
	form := url.Values{"claims": {claimsRequest(a.req.Challenge, a.config.CAE)}}
	switch a.config.Flow {
	case OnBehalfOf:
		return a.onBehalfOf(ctx, form)
	case AgentUser:
		return a.asOwnUser(ctx, form)
	}
	reply, err := a.send(ctx, "agent token", oauth.Grant{Type: oauth.ClientCredentials, Scopes: a.scopes, Form: form})
	return reply.Token, err
}

// onBehalfOf prefers the refresh token, which outlasts the user's own.
func (a *agent) onBehalfOf(ctx context.Context, form url.Values) (exchangers.Token, error) {
	grant := oauth.Grant{Scopes: a.scopes, Form: form, ForUser: true}
	if !slices.Contains(grant.Scopes, "offline_access") {
		grant.Scopes = append(slices.Clip(grant.Scopes), "offline_access")
	}
	if !a.req.Renewal.IsZero() {
		grant.Type = oauth.RefreshToken
		form.Set("refresh_token", a.req.Renewal.Reveal())
		if reply, err := a.send(ctx, "refresh", grant); !isSubjectRejected(err) {
			return renewable(reply), err
		}
		form.Del("refresh_token")
	}
	grant.Type, grant.Assertion = oauth.JWTBearer, oauth.Fixed(a.req.SubjectToken)
	form.Set("requested_token_use", "on_behalf_of")
	reply, err := a.send(ctx, "on-behalf-of token", grant)
	return renewable(reply), err
}

func renewable(reply oauth.Reply) exchangers.Token {
	reply.Token.Renewal = reply.RefreshToken
	return reply.Token
}

func (a *agent) asOwnUser(ctx context.Context, form url.Values) (exchangers.Token, error) {
	proof, err := a.send(ctx, "agent exchange token", oauth.Grant{Type: oauth.ClientCredentials, Scopes: []string{a.config.exchangeScope()}})
	if err != nil {
		return exchangers.Token{}, err
	}
	form.Set("user_federated_identity_credential", proof.Token.Value.Reveal())
	form.Set("user_id", a.config.UserID)
	form.Set("username", a.config.Username)
	reply, err := a.send(ctx, "agent user token", oauth.Grant{Type: "user_fic", Scopes: a.scopes, Form: form})
	return reply.Token, err
}

func (a *agent) send(ctx context.Context, step string, grant oauth.Grant) (oauth.Reply, error) {
	grant.ClientAssertion = oauth.Fixed(a.firstStep)
	grant.Refine = func(failure *exchangers.Error, body []byte) {
		refusal := parseRefusal(body)
		refusal.refine(failure)
		if a.firstStepRejected = refusal.rejectsClient(); a.firstStepRejected && failure.Failure == exchangers.SubjectRejected {
			failure.Failure = exchangers.Permanent
		}
		if grant.ForUser {
			a.relayClaims(failure, refusal.Claims)
		}
	}
	client := oauth.Client{TokenURL: a.config.tokenURL(), ClientID: a.config.AgentID}
	reply, err := client.Send(ctx, a.req, grant)
	return reply, exchangers.InStep(step, err)
}

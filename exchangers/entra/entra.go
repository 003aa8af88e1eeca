// Package entra mints tokens for Microsoft Entra Agent ID.
//
// An agent holds no credential. Its blueprint gets a first-step token that names
// the agent, and with that the agent gets a token for an API: as itself, on behalf
// of a user, or as its own user account. A first-step token is reused across APIs
// for one agent, and never for another.
package entra

import (
	"context"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/leasegate/leasegate/exchangers"
	"github.com/leasegate/leasegate/exchangers/oauth"
	"github.com/leasegate/leasegate/secret"
)

// The flows.
const (
	// Autonomous gets a token for the agent itself.
	Autonomous = "autonomous"
	// OnBehalfOf gets one for the user whose subjectToken the lease holds.
	OnBehalfOf = "on_behalf_of"
	// AgentUser gets one for the agent's own user account.
	AgentUser = "user_fic"
)

// Exchanger is the entra_agent_id credential type.
type Exchanger struct {
	Authority exchangers.URL `yaml:"authority"`
	TenantID  string         `yaml:"tenant_id,required"`
	Blueprint `yaml:",inline"`
	AgentID   string   `yaml:"agent_id"`
	Scopes    []string `yaml:"scopes"`

	// Flow is [Autonomous], [OnBehalfOf] or [AgentUser].
	Flow string `yaml:"flow"`
	// UserID or Username names the account of the [AgentUser] flow.
	UserID   string `yaml:"user_id"`
	Username string `yaml:"username"`

	// ExchangeScope is the scope of the first step. Left out, it follows from the authority's cloud.
	ExchangeScope string `yaml:"exchange_scope"`
	// CAE opts in to continuous access evaluation, which lengthens tokens to about a day.
	CAE bool `yaml:"cae"`
}

// New returns an Exchanger with its defaults.
func New() exchangers.Exchanger {
	return &Exchanger{Authority: "https://login.microsoftonline.com", AgentID: "${identity}", Flow: Autonomous}
}

// Provider implements [exchangers.Remote].
func (e *Exchanger) Provider() exchangers.URL { return e.Authority }

// NeedsSubject implements [exchangers.Delegated].
func (e *Exchanger) NeedsSubject() bool { return e.Flow == OnBehalfOf }

// Exchange implements [exchangers.Exchanger].
func (e *Exchanger) Exchange(ctx context.Context, req exchangers.Request) (exchangers.Token, error) {
	scopes := oauth.Scopes(e.Scopes).For(req)
	if len(scopes) == 0 {
		return exchangers.Token{}, &exchangers.Error{Failure: exchangers.Permanent,
			Problem: "there is no scope to ask for", Hint: "set scopes on the credential, as in https://graph.microsoft.com/.default"}
	}
	key := e.firstStepKey()
	for mayRepeat := true; ; mayRepeat = false {
		var fresh atomic.Bool
		first, err := req.Steps.Token(ctx, key, func(ctx context.Context) (exchangers.Token, error) {
			fresh.Store(true)
			return e.firstStep(ctx, req)
		})
		if err != nil {
			return exchangers.Token{}, exchangers.InStep("blueprint token", err)
		}
		agent := agent{config: e, req: req, scopes: scopes, firstStep: first.Value}
		token, err := agent.token(ctx)
		if !agent.firstStepRejected {
			return token, err
		}
		req.Steps.Forget(ctx, key)
		if fresh.Load() || !mayRepeat {
			return token, err
		}
	}
}

func (e *Exchanger) tokenURL() exchangers.URL {
	return exchangers.URL(strings.TrimRight(string(e.Authority), "/") + "/" + url.PathEscape(e.TenantID) + "/oauth2/v2.0/token")
}

func (e *Exchanger) exchangeScope() string {
	if e.ExchangeScope != "" {
		return e.ExchangeScope
	}
	var cloud string
	if authority, err := url.Parse(string(e.Authority)); err == nil {
		cloud = clouds[strings.ToLower(authority.Hostname())]
	}
	return "api://AzureADTokenExchange" + cloud + "/.default"
}

var clouds = map[string]string{
	"login.microsoftonline.us":         "USGov",
	"login.chinacloudapi.cn":           "China",
	"login.partner.microsoftonline.cn": "China",
}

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

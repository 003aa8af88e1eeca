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
	"strings"
	"sync/atomic"

	"github.com/leasegate/leasegate/exchangers"
	"github.com/leasegate/leasegate/exchangers/oauth"
)

// Flow says whom an agent's token is for.
type Flow string

// The flows.
const (
	// Autonomous gets a token for the agent itself.
	Autonomous Flow = "autonomous"
	// OnBehalfOf gets one for the user whose subjectToken the lease holds.
	OnBehalfOf Flow = "on_behalf_of"
	// AgentUser gets one for the agent's own user account.
	AgentUser Flow = "user_fic"
)

// Exchanger is the entra_agent_id credential type.
type Exchanger struct {
	Authority exchangers.URL `yaml:"authority"`
	TenantID  string         `yaml:"tenant_id,required"`
	Blueprint `yaml:",inline"`
	AgentID   string       `yaml:"agent_id"`
	Scopes    oauth.Scopes `yaml:"scopes"`

	Flow Flow `yaml:"flow"`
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
	scopes := e.Scopes.For(req)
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

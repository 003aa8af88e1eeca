// Package tokenexchange trades a user's token for one that an agent may use on the
// user's behalf (RFC 8693).
//
// The user's token goes to the token endpoint alone, and is never read here. No
// refresh token is kept, so access ends when the provider stops taking that token.
package tokenexchange

import (
	"cmp"
	"context"
	"errors"

	"github.com/leasegate/leasegate/exchangers"
	"github.com/leasegate/leasegate/exchangers/internal/fields"
	"github.com/leasegate/leasegate/exchangers/oauth"
	"github.com/leasegate/leasegate/secret"
)

// Exchanger is the token_exchange credential type.
type Exchanger struct {
	oauth.Client `yaml:",inline"`
	oauth.Access `yaml:",inline"`

	SubjectTokenType string `yaml:"subject_token_type"`
	// RequestedTokenType is not sent when it is left out, since some providers reject it.
	RequestedTokenType string `yaml:"requested_token_type"`

	// The actor token names the agent to the provider. It is a secret, or a file
	// that the platform keeps fresh, or the client's own client_credentials token.
	ActorToken      secret.Value    `yaml:"actor_token"`
	ActorTokenFile  exchangers.Path `yaml:"actor_token_file"`
	ActorFromClient bool            `yaml:"actor_from_client"`
	// ActorTokenType, left out, is the JWT type for a file and otherwise the access-token type.
	ActorTokenType string `yaml:"actor_token_type"`
}

// New returns an Exchanger with its defaults.
func New() exchangers.Exchanger { return &Exchanger{SubjectTokenType: oauth.AccessToken} }

// NeedsSubject implements [exchangers.Delegated].
func (*Exchanger) NeedsSubject() bool { return true }

// Validate implements [exchangers.Validator].
func (e *Exchanger) Validate() error {
	faults := fields.Faults{e.ValidatePublic(), e.Check()}
	if e.SubjectTokenType == "" {
		faults.Add("subject_token_type", "cannot be empty")
	}
	switch actors := fields.Count(!e.ActorToken.IsZero(), e.ActorTokenFile != "", e.ActorFromClient); {
	case actors > 1:
		faults = append(faults, errors.New("give only one of actor_token, actor_token_file and actor_from_client"))
	case actors == 0 && e.ActorTokenType != "":
		faults.Add("actor_token_type", "needs actor_token, actor_token_file or actor_from_client")
	}
	return faults.Err()
}

// Exchange implements [exchangers.Exchanger].
func (e *Exchanger) Exchange(ctx context.Context, req exchangers.Request) (exchangers.Token, error) {
	grant := e.OnBehalf(req, e.SubjectTokenType, e.RequestedTokenType)
	actor, actorType, err := e.actor(ctx, req)
	if err != nil {
		return exchangers.Token{}, exchangers.InStep("actor token", err)
	}
	if !actor.Value.IsZero() {
		grant.Form.Set("actor_token", actor.Value.Reveal())
		grant.Form.Set("actor_token_type", cmp.Or(e.ActorTokenType, actorType))
		grant.ProofKey = actor.ProofKey
	}
	reply, err := e.Send(ctx, req, grant)
	return reply.Token, err
}

// actor never uses a cached token: the provider refuses a stale actor and a stale
// subject with one code, and the second ends the lease.
func (e *Exchanger) actor(ctx context.Context, req exchangers.Request) (token exchangers.Token, tokenType string, err error) {
	switch {
	case e.ActorFromClient:
		reply, err := e.Send(ctx, req, oauth.Grant{Type: oauth.ClientCredentials, Intermediate: true})
		return reply.Token, oauth.AccessToken, err
	case e.ActorTokenFile != "":
		token.Value, err = oauth.ReadToken(e.ActorTokenFile)
		return token, oauth.JWT, err
	}
	return exchangers.Token{Value: e.ActorToken}, oauth.AccessToken, nil
}

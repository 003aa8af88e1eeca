// Package idjag implements Cross App Access. The user's identity provider trades
// the user's ID token for an Identity Assertion JWT Authorization Grant (ID-JAG),
// and the API's own authorization server trades that for an access token.
//
// Each server sees only its own client's credentials. The user's token never
// reaches the second, and the grant never reaches the API.
package idjag

import (
	"context"

	"github.com/leasegate/leasegate/exchangers"
	"github.com/leasegate/leasegate/exchangers/internal/fields"
	"github.com/leasegate/leasegate/exchangers/oauth"
)

const tokenType = "urn:ietf:params:oauth:token-type:id-jag"

// Exchanger is the id_jag credential type.
type Exchanger struct {
	// Client is the registration at the identity provider.
	oauth.Client `yaml:",inline"`
	// Access must name the issuer of Target as its audience.
	oauth.Access     `yaml:",inline"`
	SubjectTokenType string `yaml:"subject_token_type"`
	// Target is the registration at the API's authorization server.
	Target oauth.Client `yaml:"target,required"`
}

// New returns an Exchanger with its defaults.
func New() exchangers.Exchanger { return &Exchanger{SubjectTokenType: oauth.IDToken} }

// NeedsSubject implements [exchangers.Delegated].
func (*Exchanger) NeedsSubject() bool { return true }

// Validate implements [exchangers.Validator].
func (e *Exchanger) Validate() error {
	faults := fields.Faults{e.Client.Validate(), e.Check()}
	if e.Audience == "" {
		faults.Add("audience", "is required: the issuer of the target authorization server")
	}
	if e.SubjectTokenType == "" {
		faults.Add("subject_token_type", "cannot be empty")
	}
	if e.DPoP && !e.Target.DPoP {
		faults.Add("dpop", "binds the grant to a key, so target needs dpop too")
	}
	if err := e.Target.Validate(); err != nil {
		faults.Add("target", err.Error())
	}
	return faults.Err()
}

// Exchange implements [exchangers.Exchanger].
func (e *Exchanger) Exchange(ctx context.Context, req exchangers.Request) (exchangers.Token, error) {
	ask := e.OnBehalf(req, e.SubjectTokenType, tokenType)
	ask.Intermediate = true
	grant, err := e.Send(ctx, req, ask)
	if err == nil && grant.IssuedTokenType != tokenType {
		err = &exchangers.Error{Failure: exchangers.Permanent,
			Problem: "the provider issued something other than an ID-JAG", Hint: "turn on Cross App Access for this client"}
	}
	if err != nil {
		return exchangers.Token{}, exchangers.InStep("identity assertion", err)
	}
	reply, err := e.Target.Send(ctx, req, oauth.Grant{
		Type: oauth.JWTBearer, Assertion: oauth.Fixed(grant.Token.Value), ProofKey: grant.Token.ProofKey,
	})
	return reply.Token, exchangers.InStep("target token", err)
}

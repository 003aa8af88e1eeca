// Package oauth sends grants to an OAuth 2.0 token endpoint. An exchanger embeds
// [Client] and gains every kind of client authentication, and DPoP.
//
// A grant is sent once, in the one way that is configured; only a demand for a
// DPoP nonce earns a second request. No redirect is followed. An error holds the
// HTTP status and a registered error code, and nothing else that the provider said.
package oauth

import (
	"errors"
	"slices"
	"strings"

	"github.com/leasegate/leasegate/exchangers"
	"github.com/leasegate/leasegate/exchangers/internal/fields"
	"github.com/leasegate/leasegate/exchangers/internal/signing"
	"github.com/leasegate/leasegate/secret"
)

// AuthStyle is how a client secret is sent.
type AuthStyle string

// The ways to send a client secret.
const (
	// Basic form-encodes the ID and the secret first, as RFC 6749 says. It is the default.
	Basic AuthStyle = "basic"
	// BasicRaw is for providers that do not decode them.
	BasicRaw AuthStyle = "basic_raw"
	// Body sends them as form fields.
	Body AuthStyle = "body"
)

// Client is a registration at one token endpoint. It authenticates in at most one way.
type Client struct {
	TokenURL exchangers.URL `yaml:"token_url,required"`
	ClientID string         `yaml:"client_id"`

	ClientSecret     secret.Value      `yaml:"client_secret"`
	AuthStyle        AuthStyle         `yaml:"auth_style"`
	PrivateKeyJWT    *PrivateKeyJWT    `yaml:"private_key_jwt"`
	MTLS             *MTLS             `yaml:"mtls"`
	WorkloadIdentity *WorkloadIdentity `yaml:"workload_identity"`

	// DPoP binds each token to a key of its own (RFC 9449).
	DPoP bool `yaml:"dpop"`
	// Params are further form fields for each grant.
	Params map[string]string `yaml:"params"`
}

// PrivateKeyJWT authenticates with a signed assertion (RFC 7523).
type PrivateKeyJWT struct {
	signing.Key `yaml:",inline"`
	// Audience, left out, is the token URL.
	Audience string `yaml:"audience"`
	// Typ is the typ header. Left out, it is "JWT".
	Typ string `yaml:"typ"`
}

// MTLS authenticates with a client certificate (RFC 8705).
type MTLS struct {
	// Certificate is the PEM chain, leaf first.
	Certificate secret.Value `yaml:"certificate,required"`
	// PrivateKey is left out when Certificate holds the key too.
	PrivateKey secret.Value `yaml:"private_key"`
}

// WorkloadIdentity authenticates with a JWT that the platform keeps fresh in a file.
type WorkloadIdentity struct {
	TokenFile exchangers.Path `yaml:"token_file,required"`
}

// Provider implements [exchangers.Remote].
func (c *Client) Provider() exchangers.URL { return c.TokenURL }

// ownParams are the form fields that have settings of their own.
var ownParams = []string{
	"grant_type", "scope", "assertion", "client_id", "client_secret", "client_assertion", "client_assertion_type",
	"subject_token", "subject_token_type", "actor_token", "actor_token_type", "requested_token_type",
}

// Validate checks a client that must authenticate.
func (c *Client) Validate() error {
	if c.authentications() == 0 {
		return fields.Fault("client_secret", "is required, or else one of private_key_jwt, mtls and workload_identity")
	}
	return c.ValidatePublic()
}

// ValidatePublic checks a client that need not authenticate, since its grant is proof enough.
func (c *Client) ValidatePublic() error {
	switch {
	case c.authentications() > 1:
		return errors.New("give only one of client_secret, private_key_jwt, mtls and workload_identity")
	case c.ClientID == "" && c.authentications() == 1 && c.WorkloadIdentity == nil:
		return fields.Fault("client_id", "is required")
	case !slices.Contains([]AuthStyle{"", Basic, BasicRaw, Body}, c.AuthStyle):
		return fields.Fault("auth_style", "must be basic, basic_raw or body")
	case c.AuthStyle != "" && c.ClientSecret.IsZero():
		return fields.Fault("auth_style", "applies only to a client_secret")
	case c.AuthStyle == BasicRaw && strings.Contains(c.ClientID, ":"):
		return fields.Fault("client_id", "cannot hold a colon when auth_style is basic_raw")
	}
	for _, name := range ownParams {
		if _, set := c.Params[name]; set {
			return fields.Fault("params", "cannot set "+name+", which the exchanger sets")
		}
	}
	if c.PrivateKeyJWT != nil {
		return c.PrivateKeyJWT.Check("private_key_jwt.")
	}
	return nil
}

func (c *Client) authentications() int {
	return fields.Count(!c.ClientSecret.IsZero(), c.PrivateKeyJWT != nil, c.MTLS != nil, c.WorkloadIdentity != nil)
}

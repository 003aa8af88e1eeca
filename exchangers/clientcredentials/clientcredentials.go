// Package clientcredentials mints a token for an OAuth client itself (RFC 6749,
// section 4.4). The client always authenticates, and no refresh token is kept.
package clientcredentials

import (
	"context"
	"errors"

	"github.com/leasegate/leasegate/exchangers"
	"github.com/leasegate/leasegate/exchangers/oauth"
)

// Exchanger is the client_credentials credential type.
type Exchanger struct {
	oauth.Client `yaml:",inline"`
	oauth.Access `yaml:",inline"`
}

// New returns an Exchanger with its defaults.
func New() exchangers.Exchanger { return &Exchanger{} }

// Validate implements [exchangers.Validator].
func (e *Exchanger) Validate() error { return errors.Join(e.Client.Validate(), e.Check()) }

// Exchange implements [exchangers.Exchanger].
func (e *Exchanger) Exchange(ctx context.Context, req exchangers.Request) (exchangers.Token, error) {
	reply, err := e.Send(ctx, req, e.Grant(oauth.ClientCredentials, req))
	return reply.Token, err
}

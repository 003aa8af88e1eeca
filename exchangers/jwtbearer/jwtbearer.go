// Package jwtbearer trades a JWT that it signs for a token (RFC 7523, section 2.1),
// as Google, Salesforce and Box expect.
//
// Each request carries a new assertion with a jti of its own. A key file never
// chooses where the assertion goes: only token_url does.
package jwtbearer

import (
	"cmp"
	"context"
	"encoding/json"
	"strings"
	"time"

	"github.com/leasegate/leasegate/exchangers"
	"github.com/leasegate/leasegate/exchangers/internal/fields"
	"github.com/leasegate/leasegate/exchangers/internal/signing"
	"github.com/leasegate/leasegate/exchangers/oauth"
	"github.com/leasegate/leasegate/secret"
)

// Exchanger is the jwt_bearer credential type.
type Exchanger struct {
	oauth.Client `yaml:",inline"`
	signing.Key  `yaml:",inline"`
	// ServiceAccount is Google's JSON key file. It stands for the key and the
	// issuer, and moves the scopes into the assertion.
	ServiceAccount secret.Value `yaml:"service_account"`

	Issuer string `yaml:"issuer"`
	// Subject, left out, is the issuer; for a service account, there is none.
	Subject string `yaml:"subject"`
	// Audience, left out, is the token URL.
	Audience          string            `yaml:"audience"`
	Claims            map[string]string `yaml:"claims"`
	AssertionLifetime time.Duration     `yaml:"assertion_lifetime"`
	Scopes            oauth.Scopes      `yaml:"scopes"`
}

// New returns an Exchanger with its defaults.
func New() exchangers.Exchanger { return &Exchanger{AssertionLifetime: 3 * time.Minute} }

// Validate implements [exchangers.Validator].
func (e *Exchanger) Validate() error {
	faults := fields.Faults{e.ValidatePublic(), e.Scopes.Check()}
	if e.ServiceAccount.IsZero() {
		faults = append(faults, e.Check(""))
		if e.Issuer == "" {
			faults.Add("issuer", "is required")
		}
	} else if e.Key != (signing.Key{}) || e.Issuer != "" {
		faults.Add("service_account", "holds the key and the issuer, so leave out private_key, passphrase, key_id, algorithm and issuer")
	}
	if e.AssertionLifetime < time.Second || e.AssertionLifetime > time.Hour {
		faults.Add("assertion_lifetime", "must be between 1s and 1h")
	}
	for _, name := range []string{"iss", "sub", "aud", "exp", "nbf", "iat", "jti"} {
		if _, set := e.Claims[name]; set {
			faults.Add("claims", "cannot set "+name+", which the exchanger sets")
		}
	}
	return faults.Err()
}

// Exchange implements [exchangers.Exchanger].
func (e *Exchanger) Exchange(ctx context.Context, req exchangers.Request) (exchangers.Token, error) {
	grant := oauth.Grant{Type: oauth.JWTBearer, Scopes: e.Scopes.For(req)}
	key, assertion := e.Key, signing.Assertion{
		Issuer: e.Issuer, Subject: cmp.Or(e.Subject, e.Issuer), Audience: cmp.Or(e.Audience, string(e.TokenURL)),
		Lifetime: e.AssertionLifetime, Claims: map[string]any{},
	}
	for name, value := range e.Claims {
		assertion.Claims[name] = value
	}
	if !e.ServiceAccount.IsZero() {
		var err error
		if key, assertion.Issuer, err = parseServiceAccount(e.ServiceAccount); err != nil {
			return exchangers.Token{}, err
		}
		if len(grant.Scopes) > 0 {
			assertion.Claims["scope"], grant.Scopes = strings.Join(grant.Scopes, " "), nil
		}
	}
	signer, err := key.Open()
	if err != nil {
		return exchangers.Token{}, err
	}
	grant.Assertion = func() (secret.Value, error) { return signer.Sign(assertion) }
	reply, err := e.Send(ctx, req, grant)
	return reply.Token, err
}

func parseServiceAccount(file secret.Value) (key signing.Key, email string, err error) {
	var account struct {
		Email string `json:"client_email"`
		Key   string `json:"private_key"`
		KeyID string `json:"private_key_id"`
	}
	if json.Unmarshal([]byte(file.Reveal()), &account) != nil || account.Email == "" || account.Key == "" {
		return key, "", &exchangers.Error{Failure: exchangers.Permanent,
			Problem: "service_account is not a service account's JSON key", Hint: "it needs client_email and private_key"}
	}
	return signing.Key{PrivateKey: secret.New(account.Key), KeyID: account.KeyID}, account.Email, nil
}

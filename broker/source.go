package broker

import (
	"context"
	"encoding/hex"
	"net/http"

	"github.com/leasegate/leasegate/crp"
	"github.com/leasegate/leasegate/internal/audit"
	"github.com/leasegate/leasegate/internal/config"
	"github.com/leasegate/leasegate/internal/credential"
	"github.com/leasegate/leasegate/lease"
	"github.com/leasegate/leasegate/secret"
)

// source is where one lease's credential comes from. Leases that may share a
// token have sources of the same name, and no others do.
type source struct {
	name         string
	service      *config.Service
	identity     string
	bound        *credential.Bound
	scopes       []string // what the provider is asked for
	subjectToken secret.Value
	// These say for whom a mint is audited.
	consumer, subject, self, user string
}

func (b *Broker) sourceOf(ctx context.Context, service *config.Service, l *lease.Lease, agent *registration, party *audit.Party) (*source, error) {
	var attributes map[string]string
	if agent != nil {
		attributes = agent.Attributes
	}
	bound, err := service.Credential.Bind(l.Terms.Identity, attributes)
	if err != nil {
		return nil, &Refusal{Status: http.StatusBadGateway, Code: "credential_unavailable", Detail: err.Error(), crp: crp.CredentialUnavailable}
	}
	s := &source{service: service, identity: l.Terms.Identity, bound: bound, subjectToken: l.Terms.SubjectToken.Value}
	s.consumer, s.subject, s.self, s.user = party.Consumer, party.Subject, party.Self, party.User
	switch {
	case bound.NeedsSubject && s.subjectToken.IsZero():
		return nil, crp.InvalidField("subjectToken", "is required: this service acts for a user")
	case !bound.NeedsSubject && !s.subjectToken.IsZero():
		return nil, crp.InvalidField("subjectToken", "is not used by this service, which acts for no user")
	case bound.Static != nil:
		s.name = service.Name + "\t" + s.identity
		return s, nil
	}

	s.scopes = service.ProviderScopes(l.Terms.Scopes)
	s.name, err = b.tokenName(ctx, append([]string{"token", service.Name, s.identity, string(bound.Digest[:]), s.subjectToken.Reveal()}, s.scopes...)...)
	return s, err
}

func (b *Broker) tokenName(ctx context.Context, parts ...string) (string, error) {
	digest, err := b.Digest(ctx, parts...)
	return kindToken + ":" + hex.EncodeToString(digest[:]), err
}

package broker

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/leasegate/leasegate/broker/internal/tokens"
	"github.com/leasegate/leasegate/crp"
	"github.com/leasegate/leasegate/exchangers"
	"github.com/leasegate/leasegate/internal/audit"
	"github.com/leasegate/leasegate/internal/config"
	"github.com/leasegate/leasegate/lease"
)

// sourceOf binds the service's credential to a lease.
func (b *Broker) sourceOf(ctx context.Context, service *config.Service, l *lease.Lease, agent *registration, party *audit.Party) (*tokens.Source, error) {
	var attributes map[string]string
	if agent != nil {
		attributes = agent.Attributes
	}
	bound, err := service.Credential.Bind(l.Terms.Identity, attributes)
	switch forUser := !l.Terms.SubjectToken.IsZero(); {
	case err != nil:
		return nil, &Refusal{Status: http.StatusBadGateway, Code: "credential_unavailable", Detail: err.Error(), crp: crp.CredentialUnavailable}
	case bound.NeedsSubject && !forUser:
		return nil, crp.InvalidField("subjectToken", "is required: this service acts for a user")
	case !bound.NeedsSubject && forUser:
		return nil, crp.InvalidField("subjectToken", "is not used by this service, which acts for no user")
	}
	return b.tokens.Source(ctx, service, bound, l.Terms, party)
}

// draws reports whether a lease is live, and still takes its credential from a source.
func (b *Broker) draws(ctx context.Context, key lease.Key, source *tokens.Source) (bool, error) {
	p := Pass{broker: b}
	err := p.review(ctx, key)
	if _, ended := errors.AsType[*Refusal](err); ended {
		return false, nil
	}
	return err == nil && p.access.source.Same(source), err
}

// ProviderHealth is how a service's mints have gone on this replica.
type ProviderHealth = tokens.Health

// ProviderHealth returns the health of each service that this replica has minted for.
func (b *Broker) ProviderHealth() map[string]ProviderHealth { return b.tokens.Health() }

// TryExchanger mints once, outside any cache, as a check of a credential.
func TryExchanger(ctx context.Context, exchanger exchangers.Exchanger, req exchangers.Request) (lifetime time.Duration, _ *exchangers.Error) {
	return tokens.Try(ctx, exchanger, req)
}

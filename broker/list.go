package broker

import (
	"context"
	"encoding/base64"
	"slices"
	"strings"

	"github.com/leasegate/leasegate/crp"
	"github.com/leasegate/leasegate/internal/audit"
	"github.com/leasegate/leasegate/lease"
)

const (
	defaultPage = 50
	maxPage     = 1000
)

// List returns a page of the services that the caller may use, by name.
func (b *Broker) List(ctx context.Context, p Principal, params *crp.ListParams) (*crp.ListResult, *crp.Error) {
	result, err := b.list(ctx, p, params)
	if err != nil {
		return nil, b.refuse(p.newRecord(audit.Refusal, crp.MethodList), err)
	}
	return result, nil
}

func (b *Broker) list(ctx context.Context, p Principal, params *crp.ListParams) (*crp.ListResult, error) {
	after, err := base64.RawURLEncoding.DecodeString(params.Cursor)
	limit := defaultPage
	if params.Limit != nil {
		limit = min(*params.Limit, maxPage)
	}
	switch {
	case p.IsSession():
		return nil, errSessionOnly()
	case err != nil:
		return nil, crp.InvalidField("cursor", "is not one that crp/list returned")
	case limit <= 0:
		return nil, crp.InvalidField("limit", "must be positive")
	}
	cfg, now := b.Config(), b.now()
	self, _, err := b.selfOf(ctx, cfg, p.Caller, now)
	if err != nil {
		return nil, err
	}

	result := &crp.ListResult{Services: []crp.Service{}}
	for _, service := range cfg.ServicesAfter(string(after)) {
		types := slices.Compact([]string{credentialType(service), service.Credential.Type()})
		if !strings.HasPrefix(service.Name, params.Filter.ServicePrefix) ||
			params.Filter.CredentialType != "" && !slices.Contains(types, params.Filter.CredentialType) {
			continue
		}
		q := question(service, &lease.Lease{Caller: p.Caller, Self: self, GrantedAt: now}, nil)
		scopes, visible := cfg.Policy.Visible(q)
		if !visible || checkMandate(p.Caller.Mandate, service, q.Offered) != nil {
			continue
		}
		if len(result.Services) == limit {
			result.Cursor = base64.RawURLEncoding.EncodeToString([]byte(result.Services[limit-1].Service))
			break
		}
		result.Services = append(result.Services, crp.Service{
			Service: service.Name, CredentialTypes: types, AvailableScopes: append([]string{}, scopes...),
			MaxTTL: seconds(service.MaxTTL), Description: service.Description, Classification: service.Classification,
		})
	}
	return result, nil
}

package tokens

import (
	"context"
	"encoding/hex"

	"github.com/leasegate/leasegate/internal/audit"
	"github.com/leasegate/leasegate/internal/config"
	"github.com/leasegate/leasegate/internal/credential"
	"github.com/leasegate/leasegate/lease"
	"github.com/leasegate/leasegate/secret"
)

// Source is where one lease's credential comes from. Leases that may share a
// token have sources of the same name, and no others do.
type Source struct {
	name         string
	service      *config.Service
	identity     string
	bound        *credential.Bound
	scopes       []string // what the provider is asked for
	subjectToken secret.Value
	// These say for whom a mint is audited.
	consumer, subject, self, user string
}

// Source returns the source of a lease with those terms, whose mints are audited for party.
// The credential must be the service's, bound to the lease's identity.
func (c *Cache) Source(ctx context.Context, service *config.Service, bound *credential.Bound, terms lease.Terms, party *audit.Party) (_ *Source, err error) {
	s := &Source{
		service: service, identity: terms.Identity, bound: bound, subjectToken: terms.SubjectToken.Value,
		consumer: party.Consumer, subject: party.Subject, self: party.Self, user: party.User,
	}
	if bound.Static != nil {
		s.name = service.Name + "\t" + s.identity
		return s, nil
	}
	s.scopes = service.ProviderScopes(terms.Scopes)
	s.name, err = c.nameOf(ctx, append([]string{"token", service.Name, s.identity, string(bound.Digest[:]), s.subjectToken.Reveal()}, s.scopes...)...)
	return s, err
}

// Same reports whether two sources yield one token.
func (s *Source) Same(other *Source) bool { return s.name == other.name }

// Current reports whether the secrets that the source was made with are still in force.
func (s *Source) Current() bool { return s.bound.Current() }

func (c *Cache) nameOf(ctx context.Context, parts ...string) (string, error) {
	digest, err := c.book.Digest(ctx, parts...)
	return Kind + ":" + hex.EncodeToString(digest[:]), err
}

package authn

import (
	"crypto/tls"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/leasegate/leasegate/lease"
	"github.com/leasegate/leasegate/secret"
)

// Consumers authenticates callers by token, JWT or client certificate. Where
// several consumers accept a JWT or a certificate, the first has it.
type Consumers struct {
	all, byCertificate []*Consumer
	bearers            *bearers
}

// NewConsumers takes consumers whose JWT settings are prepared. It passes over
// those with Credat, which have a login of their own.
func NewConsumers(consumers []*Consumer, secrets secret.Resolver) *Consumers {
	c := &Consumers{all: consumers, bearers: newBearers(secrets)}
	for i, consumer := range consumers {
		c.bearers.add(i, consumer.Token, consumer.JWT)
		if consumer.MTLS != nil {
			c.byCertificate = append(c.byCertificate, consumer)
		}
	}
	return c
}

// Issuers returns the issuers of all JWT consumers, sorted.
func (c *Consumers) Issuers() []string { return slices.Sorted(maps.Keys(c.bearers.jwts.issuers)) }

// Authenticate returns who sent the request. An Authorization header decides
// alone: the client certificate counts only where there is none.
func (c *Consumers) Authenticate(r *http.Request) (lease.Caller, error) {
	if len(r.Header["Authorization"]) == 0 && r.TLS != nil && len(r.TLS.VerifiedChains) > 0 {
		return c.fromCertificate(r.TLS)
	}
	position, proven, err := c.bearers.identify(r.Context(), Bearer(r))
	if err != nil {
		return lease.Caller{}, err
	}
	caller := lease.Caller{Consumer: c.all[position].Name}
	if proven != nil {
		caller.Subject, caller.Claims = proven.subject, proven.claims
	}
	return caller, nil
}

func (c *Consumers) fromCertificate(connection *tls.ConnectionState) (lease.Caller, error) {
	leaf := connection.VerifiedChains[0][0]
	if len(leaf.URIs) != 1 {
		return lease.Caller{}, fmt.Errorf("%w: the certificate has %d URIs, and needs exactly one", ErrUnauthenticated, len(leaf.URIs))
	}
	// A connection can outlive the certificate that opened it.
	if time.Now().After(leaf.NotAfter) {
		return lease.Caller{}, fmt.Errorf("%w: the certificate has expired", ErrUnauthenticated)
	}
	subject := leaf.URIs[0].String()
	if subject != "" && lease.CheckIdentity(subject) == nil {
		for _, consumer := range c.byCertificate {
			if consumer.Accepts(subject) {
				return lease.Caller{Consumer: consumer.Name, Subject: subject}, nil
			}
		}
	}
	return lease.Caller{}, fmt.Errorf("%w: the certificate's URI is not among those accepted", ErrUnauthenticated)
}

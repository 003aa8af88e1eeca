package broker

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/leasegate/leasegate/crp"
	"github.com/leasegate/leasegate/internal/audit"
	"github.com/leasegate/leasegate/lease"
)

// Revocation picks the leases that an operator ends: by exactly one of
// Fingerprint, Agent, Service, and Consumer with or without Subject.
type Revocation struct {
	Fingerprint string     `json:"fingerprint,omitempty"`
	Agent       string     `json:"identity,omitempty"`
	Consumer    string     `json:"consumer,omitempty"`
	Subject     string     `json:"subject,omitempty"`
	Service     string     `json:"service,omitempty"`
	Reason      crp.Reason `json:"reason,omitempty"`
	Detail      string     `json:"detail,omitempty"`
}

// RevokeAs ends leases and their descendants for an operator, and returns their fingerprints.
func (b *Broker) RevokeAs(ctx context.Context, operator string, r Revocation) ([]string, error) {
	picks := slices.DeleteFunc([]string{r.Fingerprint, r.Agent, r.Consumer, r.Service}, func(s string) bool { return s == "" })
	if len(picks) != 1 || r.Subject != "" && r.Consumer == "" {
		return nil, invalid("name exactly one of a fingerprint, an identity, a service, or a consumer with or without a subject")
	}
	if err := cmp.Or(lease.CheckIdentity(picks[0]), lease.CheckIdentity(r.Subject)); err != nil {
		return nil, invalid("the name %v", err)
	}
	if err := checkCause(r.Reason, r.Detail); err != nil {
		return nil, invalid("%s", asCRP(err).Message)
	}
	filter := LeaseFilter{Agent: lease.Canonical(r.Agent), Consumer: r.Consumer, Subject: r.Subject, Service: r.Service}
	record := &audit.Record{
		Event: audit.Revoke, Via: "admin", Reason: string(cmp.Or(r.Reason, crp.ManualRevocation)), Detail: r.Detail,
		Party: &audit.Party{Operator: operator, Identity: filter.Agent, Consumer: r.Consumer, Subject: r.Subject, Service: r.Service},
	}

	var party string
	switch {
	case r.Fingerprint != "":
		h, err := b.byFingerprint(ctx, r.Fingerprint)
		if err != nil {
			return nil, err
		}
		ended, err := b.revokeAndRecord(ctx, h, record)
		return fingerprints(ended), err
	case r.Agent != "":
		party = agentParty(filter.Agent)
	case r.Service != "":
		party = serviceParty(r.Service)
	case r.Subject != "":
		party = callerParty(lease.Caller{Consumer: r.Consumer, Subject: r.Subject})
	default:
		party = consumerParty(r.Consumer)
	}
	// The name is judged last, so that a lease which no roll lists has ended all the same.
	ended, err := b.cleanUp(ctx, filter, record, b.endLeasesOf(ctx, party))
	if err == nil && len(ended) == 0 {
		err = b.checkConfigured(r)
	}
	return ended, err
}

// checkConfigured keeps a mistyped name from passing for one that had no leases.
func (b *Broker) checkConfigured(r Revocation) error {
	const nowhere = "%s %q, in the configuration or on any lease"
	switch cfg := b.Config(); {
	case r.Service != "" && cfg.Service(r.Service) == nil:
		return notFound(fmt.Sprintf(nowhere, "service", r.Service))
	case r.Consumer != "" && cfg.Consumer(r.Consumer) == nil:
		return notFound(fmt.Sprintf(nowhere, "consumer", r.Consumer))
	}
	return nil
}

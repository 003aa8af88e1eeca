// Package login lets agents log in to the gateway with Credat.
//
// A login becomes a caller whose mandate is its delegation, and the broker holds every
// lease to that. Logins and used nonces live in the broker's store, so any replica
// serves any step. No login is made unless the audit log has it.
package login

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"slices"

	"github.com/leasegate/leasegate/broker"
	"github.com/leasegate/leasegate/credat"
	"github.com/leasegate/leasegate/internal/audit"
	"github.com/leasegate/leasegate/internal/config"
	"github.com/leasegate/leasegate/lease"
)

// Logins is the gateway's [credat.Auth].
type Logins struct {
	*credat.Auth
	broker *broker.Broker
	audit  *audit.Log
}

// New follows the broker's configuration as it is now.
func New(b *broker.Broker, log *audit.Log) (*Logins, error) {
	cfg := b.Config()
	public, err := url.Parse(cfg.PublicURL)
	if err != nil {
		return nil, err
	}
	auth, err := credat.New(credat.Options{
		ServerDID: "did:web:" + url.QueryEscape(public.Host),
		Owners:    ownersOf(cfg),
		Store:     store{b, log},
		Now:       b.Now,
		OnRefusal: func(_ context.Context, e *credat.Error) { log.NoteAnonymous(recordOf(audit.Login, e)) },
	})
	if err != nil {
		return nil, err
	}
	return &Logins{Auth: auth, broker: b, audit: log}, nil
}

// Configure follows a reload. It comes before the broker's own, which has every lease
// vouched for again.
func (l *Logins) Configure(cfg *config.Config) error { return l.SetOwners(ownersOf(cfg)) }

// Enabled reports whether any consumer logs in with Credat.
func (l *Logins) Enabled() bool { return len(l.broker.Config().CredatOwners) > 0 }

// SessionOf returns the session that a request names. An Authorization header decides
// alone, as it does for other consumers.
func SessionOf(r *http.Request) credat.Session {
	if bearer := r.Header["Authorization"]; bearer != nil {
		return credat.HeaderSession(http.Header{"Authorization": bearer})
	}
	return credat.HeaderSession(r.Header)
}

// Caller returns the agent that is logged in to a session.
func (l *Logins) Caller(ctx context.Context, session credat.Session) (lease.Caller, error) {
	login, err := l.Login(ctx, session)
	if err != nil {
		return lease.Caller{}, err
	}
	standing, _ := json.Marshal(login.Standing) // strings and numbers always encode
	return lease.Caller{
		Consumer: consumerOf(l.broker.Config(), login.Owner),
		Subject:  login.Agent,
		Mandate: &lease.Mandate{
			ID: login.ID, Login: string(login.Session), Scopes: login.Scopes, NotAfter: login.NotAfter, Status: standing,
			Domains:         login.Constraints.AllowedDomains,
			RequestsPerHour: login.Constraints.RateLimit,
			MaxValue:        login.Constraints.MaxTransactionValue,
		},
	}, nil
}

// Refusal returns Credat's error, if err is one, and audits it.
func (l *Logins) Refusal(err error) *credat.Error {
	e, ok := errors.AsType[*credat.Error](err)
	if ok {
		l.audit.NoteAnonymous(recordOf(audit.Refusal, e))
	}
	return e
}

func recordOf(event audit.Event, e *credat.Error) *audit.Record {
	record := &audit.Record{Event: event, Via: via, Decision: string(e.Code), Reason: e.Message}
	if e.Cause != nil {
		record.Detail = e.Cause.Error()
	}
	return record
}

// VouchFor is the broker's [broker.Options.Vouch].
func (l *Logins) VouchFor(ctx context.Context, caller lease.Caller) error {
	var standing credat.Standing
	if err := json.Unmarshal(caller.Mandate.Status, &standing); err != nil {
		return err
	}
	if consumerOf(l.broker.Config(), standing.Owner) != caller.Consumer {
		return errors.New("the delegation's owner is no longer that of its consumer")
	}
	return l.Vouch(ctx, standing)
}

func ownersOf(cfg *config.Config) (owners []credat.Owner) {
	for _, owner := range cfg.CredatOwners {
		owners = append(owners, owner.Owner)
	}
	return owners
}

// consumerOf is empty for an owner whom the configuration does not name.
func consumerOf(cfg *config.Config, owner string) string {
	at := slices.IndexFunc(cfg.CredatOwners, func(o config.CredatOwner) bool { return o.DID == owner })
	if at < 0 {
		return ""
	}
	return cfg.CredatOwners[at].Consumer
}

package broker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/leasegate/leasegate/exchangers"
	"github.com/leasegate/leasegate/internal/audit"
	"github.com/leasegate/leasegate/secret"
)

// providerPatience bounds one exchange, with all its steps.
const providerPatience = 45 * time.Second

// exchange runs the exchanger once, and audits that before anyone gets the token.
func (ts *tokens) exchange(ctx context.Context, s *source, old *tokenRecord) (exchangers.Token, error) {
	began := time.Now()
	token, failure := callExchanger(ctx, s.bound.Exchanger, exchangers.Request{
		Scopes: s.scopes, SubjectToken: s.subjectToken, Renewal: old.Renewal.Value, Challenge: old.Challenge,
		Transport: s.bound.Transport, Steps: steps{ts, s},
	})
	if ts.b.life.Err() != nil {
		return exchangers.Token{}, errStore // this replica's shutdown is no fault of the provider's
	}
	ts.health.note(s.service.Name, ts.b.now(), failure)

	party := audit.Party{Consumer: s.consumer, Subject: s.subject, Self: s.self, Identity: s.identity, User: s.user, Service: s.service.Name}
	record := &audit.Record{Event: audit.Mint, Party: &party, Decision: "minted", Scopes: s.scopes, Micros: time.Since(began).Microseconds()}
	if failure != nil {
		record.Decision, record.Reason = "failed", failure.Error()
		ts.b.record(record)
		ts.b.log.Warn("minting failed", "service", s.service.Name, "identity", s.identity, "error", failure, "hint", failure.Hint)
		return exchangers.Token{}, failure
	}
	if ts.b.audit.Write(record) != nil {
		return exchangers.Token{}, errAudit
	}
	return token, nil
}

// callExchanger keeps whatever an exchanger does wrong from spreading: it may be anybody's code.
func callExchanger(ctx context.Context, exchanger exchangers.Exchanger, req exchangers.Request) (token exchangers.Token, failure *exchangers.Error) {
	ctx, cancel := context.WithTimeout(ctx, providerPatience)
	defer cancel()
	defer func() {
		if recover() != nil {
			failure = &exchangers.Error{Problem: "the exchanger panicked"}
		}
	}()
	token, err := exchanger.Exchange(ctx, req)
	if known, ok := errors.AsType[*exchangers.Error](err); ok {
		return token, known
	}
	switch {
	case err != nil:
		return token, &exchangers.Error{Problem: fmt.Sprintf("the exchanger failed with a %T, whose text is withheld", err)}
	case token.Value.IsZero():
		return token, &exchangers.Error{Problem: "the exchanger returned no token"}
	}
	return token, nil
}

// TryExchanger mints once, outside any cache, as a check of a credential.
func TryExchanger(ctx context.Context, exchanger exchangers.Exchanger, req exchangers.Request) (lifetime time.Duration, _ *exchangers.Error) {
	req.Steps = uncachedSteps{}
	token, failure := callExchanger(ctx, exchanger, req)
	return cmp.Or(token.Lifetime, unknownLifetime), failure
}

type uncachedSteps struct{}

func (uncachedSteps) Token(ctx context.Context, _ secret.Value, mint func(context.Context) (exchangers.Token, error)) (exchangers.Token, error) {
	return mint(ctx)
}

func (uncachedSteps) Forget(context.Context, secret.Value) {}

// steps keeps one identity's intermediate tokens, as fleet-wide as final ones.
type steps struct {
	*tokens
	source *source
}

func (s steps) name(ctx context.Context, key secret.Value) (string, error) {
	return s.b.tokenName(ctx, "step", s.source.identity, key.Reveal())
}

func (s steps) Token(ctx context.Context, key secret.Value, step func(context.Context) (exchangers.Token, error)) (exchangers.Token, error) {
	name, err := s.name(ctx, key)
	if err != nil {
		return exchangers.Token{}, err
	}
	m := mint{tokens: s.tokens, name: name, source: s.source, nested: true,
		exchange: func(ctx context.Context, _ *tokenRecord) (exchangers.Token, error) { return step(ctx) }}
	record, err := m.run(ctx, true)
	if err != nil {
		// A step that is due for refresh but still valid is better than none.
		if record, _ = read[tokenRecord](ctx, s.b, name); record == nil || !record.valid(s.b.now()) {
			return exchangers.Token{}, err
		}
	}
	return record.token(), nil
}

func (s steps) Forget(ctx context.Context, key secret.Value) {
	if name, err := s.name(ctx, key); err == nil {
		_ = remove(ctx, s.b, name) // at worst it is rejected and forgotten once more
	}
}

// ProviderHealth is how a service's mints have gone on this replica.
type ProviderHealth struct {
	Mints       int64     `json:"mints"`
	Failures    int64     `json:"failures"`
	LastSuccess time.Time `json:"lastSuccess,omitzero"`
	LastFailure time.Time `json:"lastFailure,omitzero"`
	// Problem and Hint describe the last failure.
	Problem string `json:"problem,omitempty"`
	Hint    string `json:"hint,omitempty"`
}

type healthBook struct {
	mu       sync.Mutex
	services map[string]ProviderHealth
}

func (book *healthBook) note(service string, now time.Time, failure *exchangers.Error) {
	book.mu.Lock()
	defer book.mu.Unlock()
	health := book.services[service]
	if failure == nil {
		health.Mints, health.LastSuccess = health.Mints+1, now
	} else {
		health.Failures, health.LastFailure, health.Problem, health.Hint = health.Failures+1, now, failure.Error(), failure.Hint
	}
	if book.services == nil {
		book.services = map[string]ProviderHealth{}
	}
	book.services[service] = health
}

// ProviderHealth returns the health of each service that this replica has minted for.
func (b *Broker) ProviderHealth() map[string]ProviderHealth {
	book := &b.tokens.health
	book.mu.Lock()
	defer book.mu.Unlock()
	return maps.Clone(book.services)
}

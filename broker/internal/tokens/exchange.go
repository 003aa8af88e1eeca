package tokens

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/leasegate/leasegate/exchangers"
	"github.com/leasegate/leasegate/internal/audit"
)

// providerPatience bounds one exchange, with all its steps.
const providerPatience = 45 * time.Second

// exchange runs the exchanger once, and audits that before anyone gets the token.
func (c *Cache) exchange(ctx context.Context, s *Source, old *record) (exchangers.Token, error) {
	began := time.Now()
	token, failure := callExchanger(ctx, s.bound.Exchanger, exchangers.Request{
		Scopes: s.scopes, SubjectToken: s.subjectToken, Renewal: old.Renewal.Value, Challenge: old.Challenge,
		Transport: s.bound.Transport, Steps: steps{c, s},
	})
	if c.life.Err() != nil {
		return exchangers.Token{}, errClosed // this replica's shutdown is no fault of the provider's
	}
	c.health.note(s.service.Name, c.store.Now().UTC().Truncate(time.Millisecond), failure)

	party := audit.Party{Consumer: s.consumer, Subject: s.subject, Self: s.self, Identity: s.identity, User: s.user, Service: s.service.Name}
	entry := &audit.Record{Event: audit.Mint, Party: &party, Decision: "minted", Scopes: s.scopes, Micros: time.Since(began).Microseconds()}
	if failure != nil {
		entry.Decision, entry.Reason = "failed", failure.Error()
		_ = c.audit.Write(entry) // the caller is refused either way
		c.log.Warn("minting failed", "service", s.service.Name, "identity", s.identity, "error", failure, "hint", failure.Hint)
		return exchangers.Token{}, failure
	}
	if c.audit.Write(entry) != nil {
		return exchangers.Token{}, ErrUnaudited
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

// Try mints once, outside any cache, as a check of a credential.
func Try(ctx context.Context, exchanger exchangers.Exchanger, req exchangers.Request) (lifetime time.Duration, _ *exchangers.Error) {
	req.Steps = uncachedSteps{}
	token, failure := callExchanger(ctx, exchanger, req)
	return cmp.Or(token.Lifetime, unknownLifetime), failure
}

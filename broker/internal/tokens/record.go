package tokens

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/leasegate/leasegate/exchangers"
	"github.com/leasegate/leasegate/lease"
	"github.com/leasegate/leasegate/secret"
)

const (
	unknownLifetime = 5 * time.Minute
	longestLifetime = 24 * time.Hour
	longestMargin   = 30 * time.Second

	firstBackoff    = 250 * time.Millisecond
	passingBackoff  = 8 * time.Second
	lastingBackoff  = 30 * time.Second
	longestRetryAsk = time.Hour
)

// record is the fleet's one record of a token. It also holds the lock on
// minting it and the last failure, so that a single swap fences all three.
type record struct {
	Value     secret.Sealable `cbor:"1,keyasint,omitzero"`
	Renewal   secret.Sealable `cbor:"2,keyasint,omitzero"`
	ProofKey  secret.Sealable `cbor:"3,keyasint,omitzero"`
	RefreshAt time.Time       `cbor:"4,keyasint,omitzero"`
	ExpiresAt time.Time       `cbor:"5,keyasint,omitzero"`
	// Previous is the token before this one, which an upstream might still reflect.
	Previous secret.Sealable `cbor:"6,keyasint,omitzero"`

	Minter      uint64    `cbor:"7,keyasint,omitempty"`
	LockedUntil time.Time `cbor:"8,keyasint,omitzero"`

	Failure  *exchangers.Error `cbor:"9,keyasint,omitempty"`
	Failures int               `cbor:"10,keyasint,omitempty"`
	RetryAt  time.Time         `cbor:"11,keyasint,omitzero"`

	// EvictedAt is when an upstream last rejected the token, with Challenge.
	EvictedAt time.Time `cbor:"12,keyasint,omitzero"`
	Challenge string    `cbor:"13,keyasint,omitempty"`
}

func (r *record) valid(now time.Time) bool { return now.Before(r.ExpiresAt) }

func (r *record) token() exchangers.Token {
	return exchangers.Token{Value: r.Value.Value, ProofKey: r.ProofKey.Value}
}

// plan says when a token is replaced, and when it is last sent. The margin
// covers the way to the upstream, and the jitter spreads tokens minted together.
func plan(token exchangers.Token, began time.Time) (refreshAt, expiresAt time.Time) {
	lifetime := min(cmp.Or(token.Lifetime, unknownLifetime), longestLifetime)
	refreshIn := time.Duration(float64(lifetime) * (0.6 + 0.15*rand.Float64()))
	if token.RefreshIn > 0 {
		refreshIn = min(refreshIn, max(token.RefreshIn, lifetime/4))
	}
	return began.Add(refreshIn), began.Add(lifetime - min(lifetime/10, longestMargin))
}

func (r *record) replace(token exchangers.Token, began time.Time) {
	if !r.Value.Equal(token.Value) {
		r.Previous = r.Value
	}
	if !token.Renewal.IsZero() {
		r.Renewal.Value = token.Renewal
	}
	r.Value.Value, r.ProofKey.Value = token.Value, token.ProofKey
	r.RefreshAt, r.ExpiresAt = plan(token, began)
	r.Failure, r.Failures, r.RetryAt, r.Challenge = nil, 0, time.Time{}, ""
}

func (r *record) fail(failure *exchangers.Error, now time.Time) {
	first, longest := firstBackoff, passingBackoff
	if failure.Failure != exchangers.Passing {
		first, longest = 4*firstBackoff, lastingBackoff
	}
	backoff := min(first<<min(r.Failures, 8), longest)
	backoff -= rand.N(backoff / 4)
	r.Failure, r.Failures = failure, r.Failures+1
	r.RetryAt = now.Add(max(backoff, min(failure.RetryAfter, longestRetryAsk)))
}

// failure returns the last failure, with the time left until the next try.
func (r *record) failure(now time.Time) error {
	failure := *r.Failure
	failure.RetryAfter = r.RetryAt.Sub(now)
	return &failure
}

// keptUntil is when a record leaves the store, by the store's clock.
func (c *Cache) keptUntil(r *record, s *Source) time.Time {
	until := slices.MaxFunc([]time.Time{r.ExpiresAt, r.LockedUntil, r.RetryAt}, time.Time.Compare).Add(lease.Grace - c.store.Lag())
	if !r.Renewal.IsZero() {
		// It may be all that an idle lease has left to mint with.
		return until.Add(s.service.MaxLifetime)
	}
	return until
}

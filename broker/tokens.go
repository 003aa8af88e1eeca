package broker

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/leasegate/leasegate/exchangers"
	"github.com/leasegate/leasegate/internal/credential"
	"github.com/leasegate/leasegate/internal/memo"
	"github.com/leasegate/leasegate/lease"
	"github.com/leasegate/leasegate/secret"
)

const (
	tokenCacheAge = 5 * time.Minute
	// evictionInterval is how often upstream rejections may force a mint of one token.
	evictionInterval = 10 * time.Second
	maxChallengeSize = 8 << 10
	maxStaticSecrets = 10_000
)

// tokenRecord is the fleet's one record of a token. It also holds the lock on
// minting it and the last failure, so that a single swap fences all three.
type tokenRecord struct {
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

func (r *tokenRecord) valid(now time.Time) bool { return now.Before(r.ExpiresAt) }

func (r *tokenRecord) token() exchangers.Token {
	return exchangers.Token{Value: r.Value.Value, ProofKey: r.ProofKey.Value}
}

// injections is a credential and the one that it replaced, if any.
type injections struct {
	current, previous *credential.Injection
}

// token is a record in the local cache, with what was made of it.
type token struct {
	*tokenRecord
	injections atomic.Pointer[injections]
	demand     *demand
}

func newToken(r *tokenRecord) *token {
	return &token{tokenRecord: r, demand: &demand{refreshAt: r.RefreshAt, expiresAt: r.ExpiresAt}}
}

func (t *token) size() int {
	return 2*(len(t.Value.Reveal())+len(t.Previous.Reveal())) + len(t.Renewal.Reveal()) + 600
}

// tokens is the fleet's token cache, as one replica sees it.
type tokens struct {
	b       *Broker
	cache   *cache[string, token]
	statics *memo.Cache[string, *injections]
	flights singleflight.Group
	mints   sync.WaitGroup
	gates   gates
	health  healthBook

	mu        sync.Mutex
	refreshes map[string]*refresh // nil once stopped
}

func newTokens(b *Broker) *tokens {
	fetch := func(ctx context.Context, name string) (*token, error) {
		record, err := read[tokenRecord](ctx, b, name)
		if record == nil {
			return nil, err
		}
		return newToken(record), nil
	}
	return &tokens{
		b: b, refreshes: map[string]*refresh{},
		cache:   newCache(b.store, tokenCacheBytes, tokenCacheAge, fetch, (*token).size),
		statics: memo.New[string, *injections](maxStaticSecrets),
	}
}

// credential returns what goes on a request of the given lease. It reports whether
// it had to wait for a mint, during which anything may have changed.
func (ts *tokens) credential(ctx context.Context, s *source, user *lease.Key) (_ *injections, waited bool, err error) {
	if s.bound.Static != nil {
		return ts.static(s), false, nil
	}
	t, err := ts.cache.get(ctx, s.name)
	if err != nil {
		return nil, false, err
	}
	if waited = t == nil || !t.valid(ts.b.store.Now()); waited {
		if t, err = ts.await(ctx, s); err != nil {
			return nil, true, err
		}
	}
	if t.demand.user.Swap(user) == nil {
		ts.schedule(s, t.demand)
	}
	made := t.injections.Load()
	if made == nil {
		if made, err = inject(s.bound, t.tokenRecord); err != nil {
			return nil, waited, err
		}
		t.injections.Store(made)
	}
	return made, waited, nil
}

func inject(bound *credential.Bound, r *tokenRecord) (*injections, error) {
	current, err := bound.Inject(r.token())
	if err != nil {
		return nil, &exchangers.Error{Failure: exchangers.Permanent, Problem: "the provider's token cannot be put on a request"}
	}
	made := &injections{current: current}
	if !r.Previous.IsZero() {
		made.previous = &credential.Injection{Secrets: []secret.Value{r.Previous.Value}}
	}
	return made, nil
}

// static remembers a root secret's last value, so that it is scrubbed after a swap.
func (ts *tokens) static(s *source) *injections {
	known, ok := ts.statics.Get(s.name)
	if ok && known.current == s.bound.Static {
		return known
	}
	next := &injections{current: s.bound.Static}
	if ok {
		if next.previous = known.previous; !known.current.Token.Equal(next.current.Token) {
			next.previous = known.current
		}
	}
	ts.statics.Set(s.name, next)
	return next
}

// await returns a valid token, minting one if the fleet has none. A caller who
// gives up leaves the mint running for the others.
func (ts *tokens) await(ctx context.Context, s *source) (*token, error) {
	select {
	case result := <-ts.flights.DoChan(s.name, func() (any, error) { return ts.obtain(s, false) }):
		if result.Err != nil {
			return nil, result.Err
		}
		return result.Val.(*token), nil
	case <-ctx.Done():
		return nil, &exchangers.Error{Problem: "the caller stopped waiting"}
	}
}

// obtain brings the fleet's record up to date, and caches it.
func (ts *tokens) obtain(s *source, ahead bool) (*token, error) {
	if !ts.begin() {
		return nil, errStore
	}
	defer ts.mints.Done()
	ctx, cancel := context.WithTimeout(ts.b.life, mintPatience)
	defer cancel()

	mint := mint{tokens: ts, name: s.name, source: s, exchange: func(ctx context.Context, old *tokenRecord) (exchangers.Token, error) {
		return ts.exchange(ctx, s, old)
	}}
	record, err := mint.run(ctx, ahead)
	if errors.Is(err, context.DeadlineExceeded) && ctx.Err() != nil {
		err = &exchangers.Error{Problem: "the provider did not answer in time"}
	}
	if err != nil {
		return nil, err
	}
	if t, _ := ts.cache.reload(ctx, s.name); t != nil && t.valid(ts.b.store.Now()) {
		return t, nil
	}
	return newToken(record), nil
}

// reject evicts a token that an upstream refused, on every replica. It reports
// whether the fleet has moved on from that token, so that another may be had.
func (ts *tokens) reject(ctx context.Context, s *source, rejected secret.Value, challenge string) bool {
	now := ts.b.now()
	tooSoon := func(r *tokenRecord) bool { return r.valid(now) && now.Before(r.EvictedAt.Add(evictionInterval)) }
	if t, _ := ts.cache.get(ctx, s.name); t != nil && t.Value.Equal(rejected) && tooSoon(t.tokenRecord) {
		return false
	}
	ctx = context.WithoutCancel(ctx)
	evicted := false
	record, err := update(ctx, ts.b, s.name, func(r *tokenRecord) (write, error) {
		if evicted = r.Value.Equal(rejected) && r.valid(now) && !tooSoon(r); evicted {
			r.ExpiresAt, r.RefreshAt, r.EvictedAt, r.Challenge = now, now, now, challenge[:min(len(challenge), maxChallengeSize)]
		}
		return write{skip: !evicted, expiresAt: r.keptUntil(s)}, nil
	})
	ts.cache.drop(s.name)
	if evicted && err == nil {
		err = ts.b.store.Publish(ctx, s.name)
	}
	return err == nil && (!record.valid(now) || !record.Value.Equal(rejected))
}

func tokenRoll(identity string) string { return "tokens:" + identity }

// drop removes an identity's tokens from the store and from every replica.
func (ts *tokens) drop(ctx context.Context, identity string) error {
	for names, err := range ts.b.pages(ctx, tokenRoll(identity)) {
		if err != nil || len(names) == 0 {
			return err
		}
		for _, name := range names {
			err = errors.Join(err, remove(ctx, ts.b, name))
		}
		if err := errors.Join(err, ts.b.store.Publish(ctx, names...), ts.b.store.Strike(ctx, tokenRoll(identity), names...)); err != nil {
			return err
		}
	}
	return nil
}

// Package tokens gives each lease its credential, and has the fleet mint each token once.
//
// Leases share a token only if they agree in service, identity, provider scopes,
// credential configuration and subjectToken. One replica mints, under a lock that
// another can take over, and audits that before anyone gets the token. A token is
// replaced ahead of its expiry while a live lease uses it, and is never handed out
// after. A provider's failure, and its backoff, hold for the whole fleet.
package tokens

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/leasegate/leasegate/broker/internal/cache"
	"github.com/leasegate/leasegate/broker/internal/records"
	"github.com/leasegate/leasegate/exchangers"
	"github.com/leasegate/leasegate/internal/audit"
	"github.com/leasegate/leasegate/internal/credential"
	"github.com/leasegate/leasegate/internal/memo"
	"github.com/leasegate/leasegate/lease"
	"github.com/leasegate/leasegate/secret"
)

// Kind begins the name of every token, in the store and in what is published.
const Kind = "token"

const (
	maxCacheBytes    = 64 << 20
	maxCacheAge      = 5 * time.Minute
	maxStaticSecrets = 10_000
)

var (
	// ErrUnaudited withholds a token whose mint the audit log did not take.
	ErrUnaudited = errors.New("the mint could not be audited")

	errClosed = errors.New("the token cache is closed")
)

// Options holds what a [Cache] works with.
type Options struct {
	Store   lease.Store
	Records *records.Book
	Audit   *audit.Log
	Logger  *slog.Logger
	// MintsPerProvider returns how many calls the fleet may have with one provider.
	MintsPerProvider func() int
	// Draws reports whether a lease is live, and still takes its credential from a source.
	Draws func(context.Context, lease.Key, *Source) (bool, error)
}

// Injections is a credential and the one that it replaced, if any.
type Injections struct {
	Current, Previous *credential.Injection
}

// token is a record in the local cache, with what was made of it.
type token struct {
	*record
	injections atomic.Pointer[Injections]
	demand     *demand
}

func newToken(r *record) *token {
	return &token{record: r, demand: &demand{refreshAt: r.RefreshAt, expiresAt: r.ExpiresAt}}
}

func (t *token) size() int {
	return 2*(len(t.Value.Reveal())+len(t.Previous.Reveal())) + len(t.Renewal.Reveal()) + 600
}

// Cache is the fleet's token cache, as one replica sees it. It is safe for concurrent use.
type Cache struct {
	store            lease.Store
	book             *records.Book
	audit            *audit.Log
	log              *slog.Logger
	mintsPerProvider func() int
	draws            func(context.Context, lease.Key, *Source) (bool, error)

	local   *cache.Cache[string, token]
	statics *memo.Cache[string, *Injections]
	flights singleflight.Group
	gates   gates
	health  healthBook

	life  context.Context // ends at Close
	end   context.CancelFunc
	mints sync.WaitGroup

	mu        sync.Mutex
	refreshes map[string]*refresh // nil once closed
}

// New returns an empty cache. Its owner must pass on what the store publishes,
// to [Cache.Changed] and [Cache.Clear].
func New(o Options) *Cache {
	c := &Cache{
		store: o.Store, book: o.Records, audit: o.Audit, log: o.Logger, mintsPerProvider: o.MintsPerProvider, draws: o.Draws,
		statics: memo.New[string, *Injections](maxStaticSecrets), refreshes: map[string]*refresh{},
	}
	c.local = cache.New(o.Store, maxCacheBytes, maxCacheAge, c.fetch, (*token).size)
	c.life, c.end = context.WithCancel(context.Background())
	return c
}

func (c *Cache) fetch(ctx context.Context, name string) (*token, error) {
	stored, err := records.Read[record](ctx, c.book, name)
	if stored == nil {
		return nil, err
	}
	return newToken(stored), nil
}

// Changed forgets this replica's copy of a token.
func (c *Cache) Changed(name string) { c.local.Drop(name) }

// Clear forgets this replica's copies of all tokens.
func (c *Cache) Clear() { c.local.Clear() }

// Close ends the refreshes, and the mints under way, and waits for them.
func (c *Cache) Close() {
	c.end()
	c.mu.Lock()
	for _, r := range c.refreshes {
		r.timer.Stop()
	}
	c.refreshes = nil
	c.mu.Unlock()
	c.mints.Wait()
}

// now is the time in a token's record. It makes up for a clock that was set back, as the provider's was not.
func (c *Cache) now() time.Time {
	return c.store.Now().Add(c.store.Lag()).UTC().Truncate(time.Millisecond)
}

// Credential returns what goes on a request of the given lease. It reports whether
// it had to wait for a mint, during which anything may have changed.
func (c *Cache) Credential(ctx context.Context, s *Source, user *lease.Key) (_ *Injections, waited bool, err error) {
	if s.bound.Static != nil {
		return c.static(s), false, nil
	}
	t, err := c.local.Get(ctx, s.name)
	if err != nil {
		return nil, false, err
	}
	if waited = t == nil || !t.valid(c.now()); waited {
		if t, err = c.await(ctx, s); err != nil {
			return nil, true, err
		}
	}
	if t.demand.user.Swap(user) == nil {
		c.schedule(s, t.demand)
	}
	made := t.injections.Load()
	if made == nil {
		if made, err = inject(s.bound, t.record); err != nil {
			return nil, waited, err
		}
		t.injections.Store(made)
	}
	return made, waited, nil
}

func inject(bound *credential.Bound, r *record) (*Injections, error) {
	current, err := bound.Inject(r.token())
	if err != nil {
		return nil, &exchangers.Error{Failure: exchangers.Permanent, Problem: "the provider's token cannot be put on a request"}
	}
	made := &Injections{Current: current}
	if !r.Previous.IsZero() {
		made.Previous = &credential.Injection{Secrets: []secret.Value{r.Previous.Value}}
	}
	return made, nil
}

// static remembers a root secret's last value, so that it is scrubbed after a swap.
func (c *Cache) static(s *Source) *Injections {
	known, ok := c.statics.Get(s.name)
	if ok && known.Current == s.bound.Static {
		return known
	}
	next := &Injections{Current: s.bound.Static}
	if ok {
		if next.Previous = known.Previous; !known.Current.Token.Equal(next.Current.Token) {
			next.Previous = known.Current
		}
	}
	c.statics.Set(s.name, next)
	return next
}

// await returns a valid token, minting one if the fleet has none. A caller who
// gives up leaves the mint running for the others.
func (c *Cache) await(ctx context.Context, s *Source) (*token, error) {
	select {
	case result := <-c.flights.DoChan(s.name, func() (any, error) { return c.obtain(s, false) }):
		if result.Err != nil {
			return nil, result.Err
		}
		return result.Val.(*token), nil
	case <-ctx.Done():
		return nil, &exchangers.Error{Problem: "the caller stopped waiting"}
	}
}

// obtain brings the fleet's record up to date, and caches it.
func (c *Cache) obtain(s *Source, ahead bool) (*token, error) {
	if !c.begin() {
		return nil, errClosed
	}
	defer c.mints.Done()
	ctx, cancel := context.WithTimeout(c.life, mintPatience)
	defer cancel()

	mint := mint{Cache: c, name: s.name, source: s, exchange: func(ctx context.Context, old *record) (exchangers.Token, error) {
		return c.exchange(ctx, s, old)
	}}
	minted, err := mint.run(ctx, ahead)
	if errors.Is(err, context.DeadlineExceeded) && ctx.Err() != nil {
		err = &exchangers.Error{Problem: "the provider did not answer in time"}
	}
	if err != nil {
		return nil, err
	}
	if t, _ := c.local.Reload(ctx, s.name); t != nil && t.valid(c.now()) {
		return t, nil
	}
	return newToken(minted), nil
}

// begin counts a mint in, unless the cache is closing.
func (c *Cache) begin() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.refreshes != nil {
		c.mints.Add(1)
	}
	return c.refreshes != nil
}

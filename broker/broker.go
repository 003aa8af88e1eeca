// Package broker holds the use cases: grant, list, renew, release and revoke a
// lease, and admit a request on one.
//
// Every way in ends here, on one path that authorizes, audits and only then
// releases a credential. State that is missing, unreadable or from an earlier
// epoch of the store denies. What a replica caches it trusts only while the store
// says that it has heard of every change, so any replica serves any lease and a
// revocation that has returned holds on all of them.
package broker

import (
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/leasegate/leasegate/broker/internal/cache"
	"github.com/leasegate/leasegate/broker/internal/records"
	"github.com/leasegate/leasegate/broker/internal/tokens"
	"github.com/leasegate/leasegate/internal/audit"
	"github.com/leasegate/leasegate/internal/config"
	"github.com/leasegate/leasegate/internal/seal"
	"github.com/leasegate/leasegate/internal/wait"
	"github.com/leasegate/leasegate/lease"
)

// ProxyPrefix is the path under which the proxy serves leases.
const ProxyPrefix = "/api/v1/proxy/t/"

// Options holds what a [Broker] works with. It closes none of them.
type Options struct {
	Config  *config.Config
	Store   lease.Store
	Keyring *seal.Keyring
	Audit   *audit.Log
	Logger  *slog.Logger
	// Announce, if set, hears of each new approval. It must not block.
	Announce func(Approval)
	// Vouch, if set, says whether a caller's mandate still stands with its owner.
	// It is asked about twice a minute for each lease in use.
	Vouch func(context.Context, lease.Caller) error
}

// Broker is one replica's part of the gateway. It is safe for concurrent use.
type Broker struct {
	store    lease.Store
	book     *records.Book
	keyring  *seal.Keyring
	audit    *audit.Log
	log      *slog.Logger
	announce func(Approval)
	vouch    func(context.Context, lease.Caller) error
	config   atomic.Pointer[config.Config]

	leases    *cache.Cache[lease.Key, held]
	standings *cache.Cache[string, standing]
	bindings  *cache.Cache[string, binding]
	logins    *cache.Cache[string, Login]
	tokens    *tokens.Cache
	bars      barCopies
	passes    passList
	fleet     membership

	life    context.Context // ends at Close
	end     context.CancelFunc
	workers sync.WaitGroup
}

// New starts a broker. It succeeds while the store is down; [Broker.Ready] tells.
func New(o Options) *Broker {
	b := &Broker{store: o.Store, keyring: o.Keyring, audit: o.Audit, log: o.Logger, announce: o.Announce, vouch: o.Vouch}
	b.book = records.New(o.Store, o.Keyring, o.Logger)
	b.config.Store(o.Config)
	b.life, b.end = context.WithCancel(context.Background())
	b.leases = cache.New(o.Store, leaseCacheBytes, lease.Grace, b.fetchLease, (*held).size)
	b.standings = newRecordCache(b, (*standing).size)
	b.bindings = newRecordCache(b, func(l *binding) int { return len(l.Agent) })
	b.logins = newRecordCache(b, func(l *Login) int { return len(l.Data) })
	b.tokens = tokens.New(tokens.Options{
		Store: o.Store, Records: b.book, Audit: o.Audit, Logger: o.Logger, Draws: b.draws,
		MintsPerProvider: func() int { return b.Config().Caps.MintsPerProvider },
	})
	b.bars.bell = wait.NewBell()
	b.fleet.id, b.fleet.since = strings.ToLower(rand.Text()[:12]), time.Now()
	b.fleet.bell = wait.NewBell()

	o.Store.Watch(b.changed)
	b.bars.review(nil)
	b.workers.Go(b.keepMembership)
	b.workers.Go(b.keepBars)
	b.workers.Go(b.watchPasses)
	return b
}

// Config returns the configuration in force.
func (b *Broker) Config() *config.Config { return b.config.Load() }

// Configure puts another configuration in force. Leases that it does not allow
// are refused from now on, but not revoked.
func (b *Broker) Configure(cfg *config.Config) {
	b.config.Store(cfg)
	b.fleet.bell.Ring()
}

// Ready says why this replica cannot serve, or nil.
func (b *Broker) Ready(ctx context.Context) error {
	if err := b.store.Ready(); err != nil {
		return err
	}
	if err := b.book.Ready(ctx); err != nil {
		return err
	}
	if err := b.audit.Ready(); err != nil {
		return fmt.Errorf("%w: %w", errAudit, err)
	}
	return nil
}

// Close stops the broker's own work and waits for it.
func (b *Broker) Close() {
	b.end()
	b.tokens.Close()
	b.workers.Wait()
}

// now is the fleet's time, as precise as it is stored and shown.
func (b *Broker) now() time.Time { return b.store.Now().UTC().Truncate(time.Millisecond) }

func latest(first time.Time, others ...time.Time) time.Time {
	for _, t := range others {
		if t.After(first) {
			first = t
		}
	}
	return first
}

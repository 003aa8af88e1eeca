package redisstore

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/leasegate/leasegate/internal/wait"
)

const (
	// window is how long a replica stays fresh after it begins a read of the stream.
	window = time.Second
	// listenFor is how long a replica waits for notices before it renews its freshness.
	listenFor = 300 * time.Millisecond
	// reconnectEvery spaces the attempts to reach a Redis that is down.
	reconnectEvery = 50 * time.Millisecond
)

var (
	syncScript  = newScript(always, "time", "fleet", "sync")
	leaveScript = newScript(always, "leave")
)

// fleetStep runs a script that begins with lua/fleet.lua.
func fleetStep(script *script, epoch int64, args ...any) *step {
	return script.step([]string{fleetKey, streamKey}, append([]any{epoch, window.Milliseconds()}, args...)...)
}

// fleet is this replica's place among the others.
type fleet struct {
	id      string
	log     *slog.Logger
	started time.Time
	// freshUntil counts from started, on the monotonic clock.
	freshUntil atomic.Int64
	failure    atomic.Pointer[error]

	telling sync.Mutex
	watcher func([]string)

	// syncing is held through each sync, so that none follows leave.
	syncing sync.Mutex
	left    bool

	// Only the goroutine that follows the stream touches these.
	era          *era
	heard, since int64
}

func newFleet(log *slog.Logger) *fleet {
	return &fleet{id: "replica:" + rand.Text(), log: log, started: time.Now()}
}

func (f *fleet) tell(names []string) {
	f.telling.Lock()
	defer f.telling.Unlock()
	if f.watcher != nil {
		f.watcher(names)
	}
}

// report records how the last sync went, and logs only changes.
func (f *fleet) report(err error) {
	if err == nil {
		if f.failure.Swap(nil) != nil {
			f.log.Info("Redis is available again")
		}
	} else if f.failure.Swap(&err) == nil {
		f.log.Warn("Redis is unavailable", "error", err)
	}
}

// Watch implements [lease.Fleet]. Calls to changed never overlap.
func (s *Store) Watch(changed func(names []string)) {
	s.fleet.telling.Lock()
	defer s.fleet.telling.Unlock()
	s.fleet.watcher = changed
}

// Fresh implements [lease.Fleet].
func (s *Store) Fresh() bool {
	return time.Since(s.fleet.started) < time.Duration(s.fleet.freshUntil.Load())
}

// Ready implements [lease.Fleet].
func (s *Store) Ready() error {
	if err := s.fleet.failure.Load(); err != nil {
		return *err
	}
	return nil
}

// follow tails the stream until ctx ends. Each sync acknowledges what came before it.
func (s *Store) follow(ctx context.Context) {
	for owing := false; ctx.Err() == nil; owing = s.sync(ctx) {
		if s.Ready() != nil || !owing && s.listen(ctx) != nil {
			wait.For(ctx, reconnectEvery)
		}
	}
}

// sync renews this replica's registration and freshness. It reports whether it heard
// notices, which it then has yet to acknowledge.
func (s *Store) sync(ctx context.Context) (owing bool) {
	f := s.fleet
	f.syncing.Lock()
	defer f.syncing.Unlock()
	if f.left {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for {
		current := s.history.era.Load()
		owing, err := s.syncIn(ctx, current)
		if errors.Is(err, errBackwards) {
			current.doubt(errBackwards.Error())
		} else if !errors.Is(err, errStale) {
			f.report(err)
			return owing
		}
		if err := s.history.succeed(ctx, current); err != nil {
			f.report(err)
			return false
		}
	}
}

func (s *Store) syncIn(ctx context.Context, e *era) (owing bool, err error) {
	if e.epoch == 0 || e.doubted.Load() != nil {
		return false, errStale
	}
	f, began := s.fleet, time.Since(s.fleet.started)
	joining, heard := f.era != e, f.heard
	if joining {
		// Joining acknowledges notices unheard, so the cache must not be in use.
		f.freshUntil.Store(0)
		heard = -1
	}
	st := fleetStep(syncScript, e.epoch, f.id, heard, s.clock.steady().UnixMilli())
	if err := s.servers.run(ctx, st); err != nil {
		return false, err
	}
	notices, head, since := st.reply.list(1), st.reply.number(2), st.reply.number(3)
	s.clock.set(time.UnixMicro(st.reply.number(4)), time.Duration(st.reply.number(5))*time.Millisecond)

	for i := range notices {
		f.hear(e, notices.text(i))
	}
	if gap := heard+int64(len(notices)) != head; joining || gap || since != f.since {
		f.tell(nil)
	}
	f.era, f.heard, f.since = e, head, since
	raise(&e.head, head)
	f.freshUntil.Store(int64(began + window))
	return !joining && head > heard, nil
}

// listen waits a while for notices. Those after a gap are left to the next sync.
func (s *Store) listen(ctx context.Context) error {
	f := s.fleet
	ctx, cancel := context.WithTimeout(ctx, 2*listenFor)
	defer cancel()
	primary, err := s.servers.primary(ctx, streamKey)
	if err != nil {
		return err
	}
	streams, err := primary.XRead(ctx, &redis.XReadArgs{Streams: []string{streamKey, entryID(f.heard)}, Block: listenFor}).Result()
	if errors.Is(err, redis.Nil) {
		return nil
	}
	for _, stream := range streams {
		for _, entry := range stream.Messages {
			if entry.ID == entryID(f.heard+1) {
				encoded, _ := entry.Values["notice"].(string)
				f.hear(f.era, encoded)
				f.heard++
			}
		}
	}
	return err
}

func entryID(n int64) string { return fmt.Sprint("0-", n) }

// leave ends this replica's freshness, and only then its registration.
func (s *Store) leave() {
	f := s.fleet
	reachable := s.Ready() == nil
	f.syncing.Lock()
	defer f.syncing.Unlock()
	f.left = true
	f.freshUntil.Store(0)
	f.failure.Store(&errClosed)
	if reachable {
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		defer cancel()
		_ = s.servers.run(ctx, leaveScript.step([]string{fleetKey}, f.id)) // or else it lapses
	}
}

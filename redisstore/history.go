package redisstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/semaphore"
)

const (
	patrolEvery = time.Second
	// witnessPatience is how long a new replica leaves a restart or a failover for
	// the others to judge, before it ends the epoch for want of a witness.
	witnessPatience = 3 * time.Second
)

var (
	epochScript = newScript(always, "time", "fleet", "epoch")
	stampScript = newScript(always, "stamp")
	beatScript  = newScript(always, "beat")

	errUnverified = errors.New("the server's data has not been verified")
)

// history keeps the epoch. It has connections of its own, because all others wait
// for its verdict.
type history struct {
	servers servers
	log     *slog.Logger
	// renewed is called when a new epoch is adopted.
	renewed func()

	era     atomic.Pointer[era]
	trusted atomic.Pointer[[]origin]

	reviewing        *semaphore.Weighted
	unwitnessedSince time.Time
}

func newHistory(inspector servers, log *slog.Logger, renewed func()) *history {
	h := &history{servers: inspector, log: log, renewed: renewed, reviewing: semaphore.NewWeighted(1)}
	h.era.Store(newEra(0))
	h.trusted.Store(new([]origin))
	return h
}

func (h *history) trusts(server info) bool {
	return slices.Contains(*h.trusted.Load(), server.origin())
}

// verify lets a new connection be used only if the epoch accounts for its server.
func (h *history) verify(ctx context.Context, conn *redis.Conn) error {
	text, err := conn.Info(ctx).Result()
	server := parseInfo(text)
	switch {
	case err != nil || server.isSentinel():
		return err
	case server.isReplica():
		return fmt.Errorf("%w: %w", errUnverified, errNotPrimary)
	}
	if err := h.review(ctx, func() bool { return !h.trusts(server) }); err != nil {
		return err
	}
	if !h.trusts(server) {
		return errUnverified
	}
	return nil
}

// succeed reviews an era that a step found reason to question, unless it is over.
func (h *history) succeed(ctx context.Context, e *era) error {
	if err := h.review(ctx, func() bool { return h.era.Load() == e }); err != nil {
		return fmt.Errorf("redis: %w", err)
	}
	return nil
}

// check looks at one mark on each primary, and reviews them all if one is amiss.
// That finds what no new connection announces, such as FLUSHALL on a quiet node.
func (h *history) check(ctx context.Context) error {
	_, err := h.sample(ctx)
	return err
}

// sample is check, and returns the marks if they were in order.
func (h *history) sample(ctx context.Context) (marks []mark, err error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	e := h.era.Load()
	holders, err := h.servers.survey(ctx, 1)
	if err != nil && !errors.Is(err, errNotPrimary) {
		return nil, err
	}
	for _, held := range holders {
		if m := held.marks[0]; m.epoch == e.epoch && m.origin == held.info.origin() && h.trusts(held.info) {
			marks = append(marks, m)
		}
	}
	if err != nil || len(marks) < len(holders) {
		return nil, h.review(ctx, func() bool { return true })
	}
	return marks, nil
}

// patrol checks, and leaves a beat on each primary by which to date its log. Spends are
// not counted as writes, so only the beats show an old log that would refill a budget.
func (h *history) patrol(ctx context.Context) {
	e := h.era.Load()
	marks, _ := h.sample(ctx) // an outage is for sync to report
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for _, m := range marks {
		if beat := beatScript.step([]string{m.shard.markKey()}); h.servers.run(ctx, beat) == nil {
			e.beats[m.shard].Store(beat.reply.number(1))
		}
	}
}

// review judges every primary, ends the epoch if any may have lost writes, and
// adopts the one that holds. An epoch is adopted only once every mark bears it, so
// replicas that review at once agree on one.
func (h *history) review(ctx context.Context, needed func() bool) error {
	if !needed() {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if err := h.reviewing.Acquire(ctx, 1); err != nil {
		return err
	}
	defer h.reviewing.Release(1)
	for done := !needed(); !done; {
		var err error
		if done, err = h.advance(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (h *history) advance(ctx context.Context) (done bool, err error) {
	seen := h.era.Load().testify()
	state, err := h.act(ctx, "read", 0, 0)
	if err != nil {
		return false, err
	}
	holders, err := h.servers.survey(ctx, int(shardCount))
	if err != nil {
		return false, err
	}
	if state.epoch != 0 && !state.settled {
		return false, h.settle(ctx, state.epoch, holders)
	}

	loss := judge(state, holders, seen)
	switch {
	case state.epoch == 0:
		loss = lostKeys
	case loss == "":
		return true, h.adopt(ctx, state.epoch, holders)
	case loss == unwitnessed:
		if h.unwitnessedSince.IsZero() {
			h.unwitnessedSince = time.Now()
		}
		if time.Since(h.unwitnessedSince) < witnessPatience {
			return false, errors.New("it restarted or failed over; waiting for a running replica to confirm that nothing was lost")
		}
	}
	return false, h.end(ctx, state.epoch, seen, holders, loss)
}

// act runs lua/epoch.lua, and returns the state that it found.
func (h *history) act(ctx context.Context, action string, epoch, floor int64) (fleetState, error) {
	st := fleetStep(epochScript, epoch, action, floor)
	if h.servers.run(ctx, st) != nil {
		return fleetState{}, cmp.Or(st.err, errNoAnswer)
	}
	r := st.reply
	return fleetState{epoch: r.number(1), settled: r.number(2) == 1, head: r.number(3), attended: r.number(4) == 1}, nil
}

func (h *history) end(ctx context.Context, epoch int64, seen *testimony, holders []holder, loss string) error {
	latest := max(epoch, seen.epoch)
	for _, held := range holders {
		for _, m := range held.marks {
			latest = max(latest, m.epoch)
		}
	}
	found, err := h.act(ctx, "end", epoch, latest)
	if err == nil && found.epoch == epoch && latest != 0 {
		h.log.Warn("Redis may have lost writes, so every earlier lease is void", "reason", loss)
	}
	return err
}

func (h *history) settle(ctx context.Context, epoch int64, holders []holder) error {
	if err := h.servers.run(ctx, stamps(epoch, true, holders)...); err != nil {
		return err
	}
	_, err := h.act(ctx, "settle", epoch, 0)
	return err
}

// adopt vouches for the servers, for this replica and for any that starts later.
func (h *history) adopt(ctx context.Context, epoch int64, holders []holder) error {
	if changed := stamps(epoch, false, holders); len(changed) > 0 {
		// A new primary may lack the latest registrations and notices.
		if _, err := h.act(ctx, "recount", epoch, 0); err != nil {
			return err
		}
		if err := h.servers.run(ctx, changed...); err != nil {
			return err
		}
	}
	e := h.era.Load()
	if e.epoch != epoch {
		e = newEra(epoch)
		h.era.Store(e)
		h.renewed()
	}
	var trusted []origin
	for _, held := range holders {
		trusted = append(trusted, held.info.origin())
		for _, m := range held.marks {
			e.witness(m.shard, m.writes)
			e.beats[m.shard].Store(m.beats)
		}
	}
	h.trusted.Store(&trusted)
	h.unwitnessedSince = time.Time{}
	return nil
}

// stamps returns steps for the marks that do not yet bear the epoch and their server.
func stamps(epoch int64, beginning bool, holders []holder) (steps []*step) {
	for _, held := range holders {
		now := held.info.origin()
		for _, m := range held.marks {
			if m.epoch != epoch || m.origin != now {
				steps = append(steps, stampScript.step([]string{m.shard.markKey()}, epoch, beginning, now.run, now.replID, now.logged))
			}
		}
	}
	return steps
}

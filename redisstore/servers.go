package redisstore

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/leasegate/leasegate/internal/wait"
)

const (
	// patience is how long any call waits for Redis.
	patience = time.Second
	// retryPause spaces the attempts at a step that Redis turned away.
	retryPause = 10 * time.Millisecond
)

// servers sends steps to primaries. It goes to a cluster's nodes directly, because
// the cluster client repeats commands after a network error.
type servers struct{ client redis.UniversalClient }

func (s servers) primary(ctx context.Context, key string) (*redis.Client, error) {
	if cluster, ok := s.client.(*redis.ClusterClient); ok {
		return cluster.MasterForKey(ctx, key)
	}
	return s.client.(*redis.Client), nil
}

// shards returns the shards that each primary holds, in order.
func (s servers) shards(ctx context.Context) (map[*redis.Client][]shard, error) {
	held := map[*redis.Client][]shard{}
	for sh := range shardCount {
		primary, err := s.primary(ctx, prefixes[sh])
		if err != nil {
			return nil, err
		}
		held[primary] = append(held[primary], sh)
	}
	return held, nil
}

// relocate has a cluster's map read again, since any failure may mean that it changed.
func (s servers) relocate(ctx context.Context) {
	if cluster, ok := s.client.(*redis.ClusterClient); ok {
		cluster.ReloadState(ctx)
	}
}

// run takes steps without waiting to share a pipeline.
func (s servers) run(ctx context.Context, steps ...*step) error {
	s.deliver(ctx, steps, func(byPrimary map[*redis.Client][]*step) {
		for primary, steps := range byPrimary {
			send(ctx, primary.Pipeline(), steps)
		}
	})
	return firstFailure(steps)
}

// deliver hands steps to carry until each has run, failed or run out of time. It
// repeats a step only when Redis has said that it did not run it.
func (s servers) deliver(ctx context.Context, steps []*step, carry func(map[*redis.Client][]*step)) {
	for len(steps) > 0 {
		byPrimary := map[*redis.Client][]*step{}
		for _, st := range steps {
			var primary *redis.Client
			if primary, st.err = s.primary(ctx, st.keys[0]); st.err == nil {
				byPrimary[primary] = append(byPrimary[primary], st)
			}
		}
		carry(byPrimary)

		var again []*step
		var displaced bool
		for _, st := range steps {
			if _, moving := redis.IsAskError(st.err); moving && !st.durable {
				s.chase(ctx, st)
			}
			if st.reply != nil {
				continue
			}
			if redis.HasErrorPrefix(st.err, "NOSCRIPT") && !st.spelled {
				st.spelled = true
				again = append(again, st)
				continue
			}
			if turnedAway(st.err) {
				again, displaced = append(again, st), true
			}
			s.relocate(ctx)
		}
		if displaced && !wait.For(ctx, retryPause) {
			return
		}
		steps = again
	}
}

// chase lets the cluster client follow a step's keys to the node that is importing them.
func (s servers) chase(ctx context.Context, st *step) {
	st.spelled = true
	command := redis.NewCmd(ctx, st.command()...)
	st.err = s.client.Process(ctx, once{command})
	st.reply, _ = command.Val().([]any)
}

// once is a command that go-redis may redirect, but not repeat.
type once struct{ *redis.Cmd }

func (once) NoRetry() bool { return true }

// turnedAway reports whether a command did not run, but may soon: here once its
// slot has moved, or on another connection. After READONLY go-redis redials.
func turnedAway(err error) bool {
	_, moved := redis.IsMovedError(err)
	_, moving := redis.IsAskError(err)
	return moved || moving || redis.IsTryAgainError(err) || redis.IsReadOnlyError(err) || errors.Is(err, errUnverified)
}

// send runs steps at the end of a pipeline, once.
func send(ctx context.Context, pipe redis.Pipeliner, steps []*step) {
	commands := make([]*redis.Cmd, len(steps))
	for i, st := range steps {
		commands[i] = pipe.Do(ctx, st.command()...)
	}
	_, _ = pipe.Exec(ctx) // a failure is copied onto every command, even those that were answered
	for i, st := range steps {
		st.err = nil
		if st.reply, _ = commands[i].Val().([]any); st.reply == nil {
			st.err = cmp.Or(commands[i].Err(), errNoAnswer)
		}
	}
}

var errNoAnswer = errors.New("no answer")

package redisstore

import (
	"cmp"
	"context"
	"errors"
	"strconv"

	"github.com/redis/go-redis/v9"

	"github.com/leasegate/leasegate/internal/wait"
)

// origin identifies a server process and the history that it is writing.
type origin struct {
	run, replID string
	logged      bool
}

// mark is a small hash in each shard. It travels with the shard's data through
// snapshots, replication and resharding, and so tells where that data has been.
type mark struct {
	shard shard
	epoch int64
	// origin is the last server that a replica vouched for as its holder.
	origin        origin
	writes, beats int64
}

var markFields = []string{"epoch", "writes", "beats", "run", "replid", "logged"}

func parseMark(sh shard, fields reply) mark {
	number := func(i int) int64 {
		n, _ := strconv.ParseInt(fields.text(i), 10, 64)
		return n
	}
	return mark{
		shard: sh, epoch: number(0), writes: number(1), beats: number(2),
		origin: origin{fields.text(3), fields.text(4), fields.text(5) == "1"},
	}
}

// holder is a primary and its marks, read on one connection.
type holder struct {
	info  info
	marks []mark
}

var errNotPrimary = errors.New("the server is a replica, not a primary")

// survey reads up to limit marks from each primary.
func (s servers) survey(ctx context.Context, limit int) ([]holder, error) {
	for {
		holders, err := s.surveyOnce(ctx, limit)
		if err == nil {
			return holders, nil
		}
		s.relocate(ctx)
		if !turnedAway(err) || !wait.For(ctx, retryPause) {
			return nil, err
		}
	}
}

func (s servers) surveyOnce(ctx context.Context, limit int) (holders []holder, err error) {
	primaries, err := s.shards(ctx)
	if err != nil {
		return nil, err
	}
	for primary, shards := range primaries {
		h, err := s.inspect(ctx, primary, shards[:min(limit, len(shards))])
		if err != nil {
			return nil, err
		}
		holders = append(holders, h)
	}
	return holders, nil
}

func (s servers) inspect(ctx context.Context, primary *redis.Client, shards []shard) (holder, error) {
	pipe := primary.Pipeline()
	described := pipe.Info(ctx)
	reads := make([]*redis.SliceCmd, len(shards))
	for i, sh := range shards {
		reads[i] = pipe.HMGet(ctx, sh.markKey(), markFields...)
	}
	if _, err := pipe.Exec(ctx); described.Val() == "" {
		return holder{}, cmp.Or(err, errNoAnswer)
	}
	h := holder{info: parseInfo(described.Val())}
	for i, read := range reads {
		if _, moving := redis.IsAskError(read.Err()); moving {
			read = s.client.HMGet(ctx, shards[i].markKey(), markFields...) // follows it
		}
		if err := read.Err(); err != nil {
			return holder{}, err
		}
		h.marks = append(h.marks, parseMark(shards[i], read.Val()))
	}
	if h.info.isReplica() {
		return holder{}, errNotPrimary
	}
	return h, nil
}

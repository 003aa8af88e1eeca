package redisstore

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/leasegate/leasegate/internal/cursor"
	"github.com/leasegate/leasegate/lease"
)

const (
	// never is the expiry of a member that has none, as in lua/roll.lua.
	never int64 = 9e15
	// chunkSize bounds the work that one caller puts in front of the others.
	chunkSize = 1000
)

var (
	enrollScript       = newScript(ifRoom, "roll", "enroll")
	urgentEnrollScript = newScript(always, "roll", "enroll")
	moveScript         = newScript(always, "roll", "move")
	strikeScript       = newScript(always, "roll", "strike")
	membersScript      = newScript(always, "roll", "members")
	countScript        = newScript(always, "count")
)

func enrollment(script *script, roll lease.Roll, member string, now, expiresAt time.Time) *step {
	expires := never
	if !expiresAt.IsZero() {
		expires = expiresAt.UnixMilli()
	}
	return script.step([]string{rollKey(roll.Name)}, now.UnixMilli(), member, expires, roll.Cap)
}

// Enroll implements [lease.Rolls]. A roll without a cap only lists what was written
// elsewhere, such as a quarantine, so it takes members even when Redis is out of memory.
func (s *Store) Enroll(ctx context.Context, roll lease.Roll, member string, expiresAt time.Time) error {
	script := enrollScript
	if roll.Cap == 0 {
		script = urgentEnrollScript
	}
	return s.run(ctx, enrollment(script, roll, member, s.Now(), expiresAt))
}

// Strike implements [lease.Rolls].
func (s *Store) Strike(ctx context.Context, roll string, members ...string) error {
	for members := range slices.Chunk(members, chunkSize) {
		args := []any{s.Now().UnixMilli()}
		for _, member := range members {
			args = append(args, member)
		}
		if err := s.run(ctx, strikeScript.step([]string{rollKey(roll)}, args...)); err != nil {
			return err
		}
	}
	return nil
}

// Members implements [lease.Rolls].
func (s *Store) Members(ctx context.Context, roll, after string, limit int) (members []string, next string, err error) {
	last, err := cursor.Decode(after)
	if err != nil {
		return nil, "", err
	}
	if limit <= 0 {
		return nil, "", nil
	}
	read := membersScript.step([]string{rollKey(roll)}, s.Now().UnixMilli(), min(limit, math.MaxInt32), last.Expires, last.Member)
	if err := s.run(ctx, read); err != nil {
		return nil, "", err
	}
	// The script returns one member more than the limit, if there is one.
	for page := read.reply.list(1); len(page) >= 2; page = page[2:] {
		if len(members) == limit {
			return members, last.Encode(), nil
		}
		last = cursor.Position{Member: page.text(0), Expires: page.number(1)}
		members = append(members, last.Member)
	}
	return members, "", nil
}

// Count implements [lease.Rolls].
func (s *Store) Count(ctx context.Context, rolls ...string) (total int, err error) {
	counts, now := make([]*step, len(rolls)), s.Now().UnixMilli()
	for i, roll := range rolls {
		counts[i] = countScript.step([]string{rollKey(roll)}, now)
	}
	if err := s.run(ctx, counts...); err != nil {
		return 0, err
	}
	for _, count := range counts {
		total += int(count.reply.number(1))
	}
	return total, nil
}

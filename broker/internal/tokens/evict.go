package tokens

import (
	"context"
	"errors"
	"time"

	"github.com/leasegate/leasegate/broker/internal/records"
	"github.com/leasegate/leasegate/secret"
)

const (
	// evictionInterval is how often upstream rejections may force a mint of one token.
	evictionInterval = 10 * time.Second
	maxChallengeSize = 8 << 10
)

// Reject evicts a token that an upstream refused, on every replica. It reports
// whether the fleet has moved on from that token, so that another may be had.
func (c *Cache) Reject(ctx context.Context, s *Source, rejected secret.Value, challenge string) bool {
	if s.bound.Static != nil {
		return false
	}
	now := c.now()
	tooSoon := func(r *record) bool { return r.valid(now) && now.Before(r.EvictedAt.Add(evictionInterval)) }
	if t, _ := c.local.Get(ctx, s.name); t != nil && t.Value.Equal(rejected) && tooSoon(t.record) {
		return false
	}
	ctx = context.WithoutCancel(ctx)
	evicted := false
	stored, err := records.Update(ctx, c.book, s.name, func(r *record) (records.Write, error) {
		if evicted = r.Value.Equal(rejected) && r.valid(now) && !tooSoon(r); evicted {
			r.ExpiresAt, r.RefreshAt, r.EvictedAt, r.Challenge = now, now, now, challenge[:min(len(challenge), maxChallengeSize)]
		}
		return records.Write{Skip: !evicted, ExpiresAt: c.keptUntil(r, s)}, nil
	})
	c.local.Drop(s.name)
	if evicted && err == nil {
		err = c.store.Publish(ctx, s.name)
	}
	return err == nil && (!stored.valid(now) || !stored.Value.Equal(rejected))
}

func tokenRoll(identity string) string { return "tokens:" + identity }

// Drop removes an identity's tokens from the store and from every replica.
func (c *Cache) Drop(ctx context.Context, identity string) error {
	for names, err := range c.book.Pages(ctx, tokenRoll(identity)) {
		if err != nil || len(names) == 0 {
			return err
		}
		for _, name := range names {
			err = errors.Join(err, c.book.Remove(ctx, name))
		}
		if err := errors.Join(err, c.store.Publish(ctx, names...), c.store.Strike(ctx, tokenRoll(identity), names...)); err != nil {
			return err
		}
	}
	return nil
}

package redisstore

import (
	"context"
	"crypto/rand"

	"github.com/leasegate/leasegate/lease"
)

// emptyMeter is two zeros, in the form that lua/meter.lua describes.
var emptyMeter = string(make([]byte, 16))

var (
	spendScript   = newScript(always, "time", "meter", "slot", "spend")
	renewScript   = newScript(always, "time", "slot", "renew")
	releaseScript = newScript(always, "release")
	refundScript  = newScript(always, "meter", "refund")
	usedScript    = newScript(always, "mark", "meter", "used")
)

// Spend implements [lease.Leases].
func (s *Store) Spend(ctx context.Context, meters []lease.Meter) (lease.Receipt, error) {
	r := &receipt{store: s, keys: make([]string, 0, 2*len(meters))}
	if len(meters) == 0 {
		return r, nil
	}
	args := append(make([]any, 0, 2+3*len(meters)), "", slotLifetime.Milliseconds())
	for _, m := range meters {
		k := keysOf(m.Key)
		r.keys = append(r.keys, k.meter(), k.slots())
		args = append(args, m.Limits.Uses, m.Limits.RatePerMinute, m.Limits.Concurrency)
		if m.Limits.Concurrency > 0 {
			r.slots = append(r.slots, r.keys[len(r.keys)-1])
		}
	}
	if r.slots != nil {
		r.id = rand.Text()
		args[0] = r.id
	}
	spend := spendScript.step(r.keys, args...)
	if err := s.run(ctx, spend); err != nil {
		return nil, err
	}
	r.spentAt = spend.reply.number(1)
	if r.slots != nil {
		s.slots.add(r)
	}
	return r, nil
}

// Used implements [lease.Leases].
func (s *Store) Used(ctx context.Context, key lease.Key) (int64, error) {
	k := keysOf(key)
	used := usedScript.marked(k.shard, []string{k.meter()})
	if err := s.runMarked(ctx, used); err != nil {
		return 0, err
	}
	return used.reply.number(1), nil
}

// receipt ignores failures: a slot that is no longer renewed lapses, and a lost
// refund errs on the safe side.
type receipt struct {
	store       *Store
	id          string
	keys, slots []string
	spentAt     int64
}

func (r *receipt) Release(ctx context.Context) {
	if r.slots != nil {
		r.store.slots.remove(r)
		_ = r.store.run(context.WithoutCancel(ctx), r.release())
	}
}

func (r *receipt) release() *step { return releaseScript.step(r.slots, r.id) }

func (r *receipt) Refund(ctx context.Context) {
	if len(r.keys) > 0 {
		r.store.slots.remove(r)
		_ = r.store.run(context.WithoutCancel(ctx), refundScript.step(r.keys, r.id, r.spentAt))
	}
}

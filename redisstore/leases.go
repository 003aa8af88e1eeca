package redisstore

import (
	"context"
	"encoding/hex"
	"errors"
	"slices"
	"strings"

	"github.com/leasegate/leasegate/lease"
)

var (
	readScript     = newScript(always, "mark", "read")
	createScript   = newScript(ifRoom, "roll", "lease", "create")
	uncreateScript = newScript(always, "uncreate")
	replaceScript  = newScript(always, "mark", "roll", "lease", "replace")
	treeScript     = newScript(always, "mark", "lease", "tree")
	revokeScript   = newScript(always, "mark", "roll", "lease", "revoke")
)

// CreateLease implements [lease.Leases]. Rolls lie in other slots, so it sends them
// beside the lease, and takes everything back if any part fails.
func (s *Store) CreateLease(ctx context.Context, e lease.Entry) error {
	k, now := keysOf(e.Key), s.Now()
	keys, header, meter := []string{k.lease(), k.meter()}, "L:", ""
	if !e.Parent.IsZero() {
		if e.Parent.Shard() != e.Key.Shard() {
			return errors.New("a child must be in its parent's shard")
		}
		parent := keysOf(e.Parent)
		keys, header = append(keys, parent.lease(), parent.children()), "L"+parent.hex+":"
	}
	if e.Metered {
		meter = emptyMeter
	}
	member := string(e.Key[:])
	steps := append(make([]*step, 0, 1+len(e.Rolls)),
		createScript.step(keys, k.hex, header+string(e.Sealed), now.UnixMilli(), lifetime(now, e.ExpiresAt.Add(lease.Grace)), meter))
	for _, roll := range e.Rolls {
		steps = append(steps, enrollment(enrollScript, roll, member, now, e.ExpiresAt))
	}
	err := s.run(ctx, steps...)
	if err == nil || errors.Is(err, lease.ErrConflict) {
		return err
	}

	undo := []*step{uncreateScript.step(keys, k.hex)}
	for _, roll := range e.Rolls {
		undo = append(undo, strikeScript.step([]string{rollKey(roll.Name)}, now.UnixMilli(), member))
	}
	// Whatever cannot be taken back expires. Where Redis gave no answer at all, the
	// caller does not wait for it a second time.
	if slices.ContainsFunc(steps, func(st *step) bool { return st.reply != nil }) {
		_ = s.run(context.WithoutCancel(ctx), undo...)
	} else if s.Ready() == nil {
		go func() { _ = s.run(context.WithoutCancel(ctx), undo...) }()
	}
	return err
}

// Leases implements [lease.Leases]. Neighbours of one shard, as a roll lists them, share a step.
func (s *Store) Leases(ctx context.Context, keys []lease.Key) (found []lease.Stored, err error) {
	for keys := range slices.Chunk(keys, chunkSize) {
		var reads []markedStep
		var names []string
		for i, key := range keys {
			k := keysOf(key)
			if names = append(names, k.lease()); i+1 == len(keys) || keys[i+1].Shard() != key.Shard() {
				reads, names = append(reads, readScript.marked(k.shard, names)), nil
			}
		}
		if err := s.read(ctx, reads...); err != nil {
			return nil, err
		}
		var values reply
		for _, read := range reads {
			values = append(values, read.reply.list(1)...)
		}
		for i, key := range keys {
			if value, ok := at[string](values, i); ok {
				found = append(found, parseLease(key, value))
			}
		}
	}
	return found, nil
}

// parseLease reads the form that lua/lease.lua describes.
func parseLease(key lease.Key, value string) lease.Stored {
	header, sealed, _ := strings.Cut(value, ":")
	return lease.Stored{Key: key, Sealed: []byte(sealed), Revoked: !strings.HasPrefix(header, "L")}
}

// ReplaceLease implements [lease.Leases].
func (s *Store) ReplaceLease(ctx context.Context, old []byte, e lease.Entry) error {
	k, now := keysOf(e.Key), s.Now()
	keys := []string{k.lease(), k.meter()}
	if !e.Parent.IsZero() {
		keys = append(keys, keysOf(e.Parent).children())
	}
	replace := replaceScript.marked(k.shard, keys, k.hex, old, e.Sealed, now.UnixMilli(), lifetime(now, e.ExpiresAt.Add(lease.Grace)))
	if err := s.runMarked(ctx, replace); err != nil {
		return err
	}
	moves := make([]*step, len(e.Rolls))
	for i, roll := range e.Rolls {
		moves[i] = enrollment(moveScript, roll, string(e.Key[:]), now, e.ExpiresAt)
	}
	return s.run(context.WithoutCancel(ctx), moves...)
}

// Tree implements [lease.Leases].
func (s *Store) Tree(ctx context.Context, key lease.Key) ([]lease.Stored, error) {
	tree, err := s.walk(ctx, treeStep(treeScript, key))
	return slices.DeleteFunc(tree, func(l lease.Stored) bool { return l.Revoked }), err
}

// RevokeTree implements [lease.Leases].
func (s *Store) RevokeTree(ctx context.Context, key lease.Key) ([]lease.Stored, error) {
	revoke := treeStep(revokeScript, key, s.Now().UnixMilli(), lease.Grace.Milliseconds())
	revoke.durable = true
	return s.walk(ctx, revoke)
}

func treeStep(script *script, root lease.Key, args ...any) markedStep {
	k := keysOf(root)
	return script.marked(k.shard, []string{k.lease(), k.shard.key("absent")}, append([]any{prefixes[k.shard], k.hex}, args...)...)
}

func (s *Store) walk(ctx context.Context, st markedStep) ([]lease.Stored, error) {
	err := s.runMarked(ctx, st)
	if err != nil && !errors.Is(err, lease.ErrUnconfirmed) {
		return nil, err
	}
	listing := st.reply.list(1)
	tree := make([]lease.Stored, 0, len(listing)/2)
	for i := 0; i < len(listing); i += 2 {
		if key, _ := hex.DecodeString(listing.text(i)); len(key) == len(lease.Key{}) {
			tree = append(tree, parseLease(lease.Key(key), listing.text(i+1)))
		}
	}
	return tree, err
}

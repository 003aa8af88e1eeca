package storetest

import (
	"bytes"
	"errors"
	"time"

	"github.com/leasegate/leasegate/internal/testenv"
	"github.com/leasegate/leasegate/lease"
)

var root lease.Key

// isTree fails unless tree holds exactly these leases, the first of them first.
func (s subject) isTree(tree []lease.Stored, revoked bool, want ...lease.Entry) {
	s.t.Helper()
	equal(s, "size of the tree", len(tree), len(want))
	equal(s, "first of the tree", tree[0].Key, want[0].Key)
	found := map[lease.Key]lease.Stored{}
	for _, stored := range tree {
		found[stored.Key] = stored
	}
	for _, e := range want {
		if got := found[e.Key]; !bytes.Equal(got.Sealed, e.Sealed) || got.Revoked != revoked {
			s.t.Fatalf("the tree has %q, revoked %v; want %q, revoked %v", got.Sealed, got.Revoked, e.Sealed, revoked)
		}
	}
}

func (s subject) revoke(key lease.Key) []lease.Stored {
	s.t.Helper()
	tree, err := s.RevokeTree(s.t.Context(), key)
	s.is(err, nil)
	return tree
}

var leaseCases = map[string]func(subject){
	"leases are read in the order asked": func(s subject) {
		a, b, missing := s.create(root), s.create(root), s.entry(root)
		s.holds(a, false)
		s.lacks(missing.Key)
		found, err := s.Leases(s.t.Context(), []lease.Key{b.Key, missing.Key, a.Key})
		s.is(err, nil)
		s.isTree(found, false, b, a)
	},

	"a missing lease is gone to every step": func(s subject) {
		ctx, missing := s.t.Context(), s.entry(root)
		_, err := s.Tree(ctx, missing.Key)
		s.is(err, lease.ErrGone)
		_, err = s.RevokeTree(ctx, missing.Key)
		s.is(err, lease.ErrGone)
		_, err = s.Used(ctx, missing.Key)
		s.is(err, lease.ErrGone)
		s.is(s.ReplaceLease(ctx, missing.Sealed, missing), lease.ErrGone)
		s.lacks(missing.Key)
	},

	"a child of a missing or revoked parent leaves nothing behind": func(s subject) {
		revoked, roll := s.create(root), lease.Roll{Name: unique("roll:"), Cap: 1}
		s.revoke(revoked.Key)
		for _, parent := range []lease.Key{s.entry(root).Key, revoked.Key} {
			child := s.entry(parent, roll)
			s.is(s.CreateLease(s.t.Context(), child), lease.ErrGone)
			s.lacks(child.Key)
			s.lists(roll.Name)
		}
	},

	"a lease past a cap leaves nothing behind": func(s subject) {
		open, capped := lease.Roll{Name: unique("roll:")}, lease.Roll{Name: unique("roll:"), Cap: 1}
		parent := s.create(root, capped)
		child := s.entry(parent.Key, open, capped)
		if wait := s.full(s.CreateLease(s.t.Context(), child), lease.RollCap); wait < 50*time.Minute || wait > time.Hour+time.Second {
			s.t.Errorf("told to wait %v for a lease that lasts an hour", wait)
		}
		s.lacks(child.Key)
		s.is(s.spend(meter(child, lease.Limits{Uses: 1})), lease.ErrGone)
		s.lists(open.Name)
		s.lists(capped.Name, string(parent.Key[:]))
		s.isTree(s.revoke(parent.Key), true, parent)
	},

	"racing leases fill a cap exactly": func(s subject) {
		capped := lease.Roll{Name: unique("roll:"), Cap: 10}
		equal(s, "leases created", s.race(50, byCap, func(int) error { return s.CreateLease(s.t.Context(), s.entry(root, capped)) }), 10)
		equal(s, "leases listed", s.count(capped.Name), 10)
	},

	"revocation takes a subtree, and can be repeated": func(s subject) {
		top := s.create(root)
		middle, sibling := s.create(top.Key), s.create(top.Key)
		leaf := s.create(middle.Key)
		tree, err := s.Tree(s.t.Context(), top.Key)
		s.is(err, nil)
		s.isTree(tree, false, top, middle, sibling, leaf)

		s.isTree(s.revoke(middle.Key), true, middle, leaf)
		s.isTree(s.revoke(middle.Key), true, middle, leaf)
		s.holds(leaf, true)
		s.holds(sibling, false)
		tree, err = s.Tree(s.t.Context(), top.Key)
		s.is(err, nil)
		s.isTree(tree, false, top, sibling)
		s.isTree(s.revoke(top.Key), true, top, sibling)
	},

	"nothing brings a revoked lease back": func(s subject) {
		e := s.create(root)
		s.revoke(e.Key)
		s.is(s.ReplaceLease(s.t.Context(), e.Sealed, e), lease.ErrGone)
		s.is(s.CreateLease(s.t.Context(), e), lease.ErrConflict)
		s.holds(e, true)
	},

	"no child escapes a revocation that it races with": func(s subject) {
		top := s.create(root)
		parent := s.create(top.Key)
		children := make([]lease.Entry, 60)
		var revoked []lease.Stored
		succeeded := s.race(len(children), by(lease.ErrGone), func(i int) (err error) {
			if children[i] = s.entry(parent.Key); i == len(children)/2 {
				revoked, err = s.RevokeTree(s.t.Context(), top.Key)
				return err
			}
			return s.CreateLease(s.t.Context(), children[i])
		})
		equal(s, "children revoked", len(revoked)-2, succeeded-1)
		for _, child := range children {
			if stored := s.find(child.Key); stored != nil && !stored.Revoked {
				s.t.Error("a child outlived its parent")
			}
		}
	},

	"the second of two replacements conflicts": func(s subject) {
		e := s.create(root)
		first, second := e, e
		first.Sealed, second.Sealed = []byte("first"), []byte("second")
		s.is(s.ReplaceLease(s.t.Context(), e.Sealed, first), nil)
		s.is(s.ReplaceLease(s.t.Context(), e.Sealed, second), lease.ErrConflict)
		s.holds(first, false)
	},

	"a replacement keeps its counts and moves in its rolls": func(s subject) {
		kept, struck := lease.Roll{Name: unique("roll:"), Cap: 2}, lease.Roll{Name: unique("roll:")}
		e := s.create(root, kept, struck)
		s.is(s.Enroll(s.t.Context(), kept, "other", e.ExpiresAt.Add(time.Minute)), nil)
		s.is(s.Strike(s.t.Context(), struck.Name, string(e.Key[:])), nil)
		s.is(s.spend(meter(e, lease.Limits{Uses: 1})), nil)

		e.ExpiresAt = e.ExpiresAt.Add(time.Hour)
		s.is(s.ReplaceLease(s.t.Context(), e.Sealed, e), nil)
		s.is(s.spend(meter(e, lease.Limits{Uses: 1})), lease.ErrUsedUp)
		s.lists(kept.Name, "other", string(e.Key[:]))
		s.lists(struck.Name)
	},

	"an expired lease leaves its rolls at once, and the store after the grace": func(s subject) {
		roll := lease.Roll{Name: unique("roll:")}
		recent, old := s.entry(root, roll), s.entry(root)
		recent.ExpiresAt, old.ExpiresAt = s.Now(), s.Now().Add(50*time.Millisecond-lease.Grace)
		s.is(s.CreateLease(s.t.Context(), recent), nil)
		s.is(s.CreateLease(s.t.Context(), old), nil)
		s.awaitGone(old.Key)
		s.holds(recent, false)
		s.lists(roll.Name)
	},

	"a renewed child stays in its tree past its first expiry": func(s subject) {
		parent := s.create(root)
		for {
			child := s.entry(parent.Key)
			renewed, leaves := child, s.Now().Add(300*time.Millisecond)
			child.ExpiresAt = leaves.Add(-lease.Grace)
			s.is(s.CreateLease(s.t.Context(), child), nil)
			err := s.ReplaceLease(s.t.Context(), child.Sealed, renewed)
			if errors.Is(err, lease.ErrGone) {
				continue // a slow machine let it go first
			}
			s.is(err, nil)
			s.awaitPast(leaves.Add(100 * time.Millisecond))
			sibling := s.create(parent.Key)
			s.is(s.spend(meter(child, lease.Limits{Uses: 1})), nil)
			s.isTree(s.revoke(parent.Key), true, parent, child, sibling)
			return
		}
	},
}

func (s subject) awaitGone(key lease.Key) {
	s.t.Helper()
	testenv.Eventually(s.t, "the lease leaves", func() bool { return s.find(key) == nil })
}

package boltstore

import (
	"bytes"
	"context"
	"errors"
	"slices"

	"github.com/leasegate/leasegate/lease"
)

type leaseRow struct {
	Key    lease.Key `cbor:"1,keyasint"`
	Parent lease.Key `cbor:"2,keyasint,omitzero"`
	Sealed []byte    `cbor:"3,keyasint"`
	// Expires is when the lease leaves its rolls, and Leaves when it leaves the store.
	Expires instant  `cbor:"4,keyasint"`
	Leaves  instant  `cbor:"5,keyasint"`
	Revoked bool     `cbor:"6,keyasint,omitempty"`
	Rolls   []string `cbor:"7,keyasint,omitempty"`
}

func (r *leaseRow) stored() lease.Stored {
	return lease.Stored{Key: r.Key, Sealed: r.Sealed, Revoked: r.Revoked}
}

// node is what memory holds of a lease.
type node struct {
	place
	key      lease.Key
	revoked  bool
	parent   *node
	children map[*node]struct{}
	meter    *meter
}

func (s *Store) indexLease(id rowID, r *leaseRow) {
	n := &node{place: place{id, r.Leaves}, key: r.Key, revoked: r.Revoked, parent: s.leases[r.Parent]}
	s.leases[n.key] = n
	s.expiries.Set(expiry{place: n.place, lease: n})
	if n.parent != nil {
		if n.parent.children == nil {
			n.parent.children = map[*node]struct{}{}
		}
		n.parent.children[n] = struct{}{}
	}
	listed := member{name: string(r.Key[:]), expires: r.Expires}
	for _, name := range r.Rolls {
		s.list(name, listed)
	}
}

func (s *Store) dropLease(n *node) {
	delete(s.leases, n.key)
	s.expiries.Delete(expiry{place: n.place})
	s.file.delete(n.id)
	s.dropMeter(n)
	if n.parent != nil {
		delete(n.parent.children, n)
	}
}

// find returns a lease, revoked or not, or nil.
func (s *Store) find(key lease.Key, now instant) *node {
	if n := s.leases[key]; n != nil && n.leaves > now {
		return n
	}
	return nil
}

// findLive returns a lease that is not revoked, or nil.
func (s *Store) findLive(key lease.Key, now instant) *node {
	if n := s.find(key, now); n != nil && !n.revoked {
		return n
	}
	return nil
}

func (s *Store) leaseRow(n *node) (*leaseRow, error) {
	r, err := s.file.get(n.id)
	if err != nil {
		return nil, err
	}
	return r.Lease, nil
}

func (s *Store) rewriteLease(n *node, r *leaseRow) {
	s.expiries.Delete(expiry{place: n.place})
	n.leaves, n.revoked = r.Leaves, r.Revoked
	s.expiries.Set(expiry{place: n.place, lease: n})
	s.file.put(n.id, row{Lease: r})
}

// CreateLease implements [lease.Leases].
func (s *Store) CreateLease(ctx context.Context, e lease.Entry) error {
	expires := instantOf(e.ExpiresAt)
	r := &leaseRow{Key: e.Key, Parent: e.Parent, Sealed: e.Sealed, Expires: expires, Leaves: expires + grace}
	return s.write(ctx, func(now instant) error {
		if s.leases[e.Key] != nil {
			return lease.ErrConflict
		}
		if !e.Parent.IsZero() && s.findLive(e.Parent, now) == nil {
			return lease.ErrGone
		}
		for _, roll := range e.Rolls {
			if err := s.checkRoom(roll, string(e.Key[:]), now); err != nil {
				return err
			}
			r.Rolls = append(r.Rolls, roll.Name)
		}
		s.indexLease(s.file.add(row{Lease: r}), r)
		if e.Metered {
			m := &meter{meterRow: meterRow{Key: e.Key}}
			m.id = s.file.add(row{Meter: &m.meterRow})
			s.leases[e.Key].meter = m
		}
		return nil
	})
}

// Leases implements [lease.Leases].
func (s *Store) Leases(ctx context.Context, keys []lease.Key) (found []lease.Stored, err error) {
	err = s.read(ctx, func(now instant) error {
		for _, key := range keys {
			if n := s.find(key, now); n != nil {
				r, err := s.leaseRow(n)
				if err != nil {
					return err
				}
				found = append(found, r.stored())
			}
		}
		return nil
	})
	return found, err
}

// ReplaceLease implements [lease.Leases].
func (s *Store) ReplaceLease(ctx context.Context, old []byte, e lease.Entry) error {
	return s.write(ctx, func(now instant) error {
		n := s.findLive(e.Key, now)
		if n == nil {
			return lease.ErrGone
		}
		r, err := s.leaseRow(n)
		if err != nil {
			return err
		}
		if !bytes.Equal(r.Sealed, old) {
			return lease.ErrConflict
		}
		r.Sealed, r.Expires = e.Sealed, instantOf(e.ExpiresAt)
		r.Leaves = r.Expires + grace
		s.rewriteLease(n, r)
		for _, name := range r.Rolls {
			s.list(name, member{name: string(e.Key[:]), expires: r.Expires})
		}
		return nil
	})
}

// Tree implements [lease.Leases].
func (s *Store) Tree(ctx context.Context, key lease.Key) (tree []lease.Stored, err error) {
	err = s.read(ctx, func(now instant) error {
		return s.walk(s.findLive(key, now), now, func(_ *node, r *leaseRow) {
			if !r.Revoked {
				tree = append(tree, r.stored())
			}
		})
	})
	return tree, err
}

// RevokeTree implements [lease.Leases]. It takes effect even while the disk is failing.
func (s *Store) RevokeTree(ctx context.Context, key lease.Key) (tree []lease.Stored, err error) {
	err = s.writeRegardless(ctx, func(now instant) error {
		repeated := s.findLive(key, now) == nil
		return s.walk(s.find(key, now), now, func(n *node, r *leaseRow) {
			if !r.Revoked {
				r.Revoked, r.Leaves = true, now+grace
				s.dropMeter(n)
			} else if !repeated {
				return
			}
			s.rewriteLease(n, r) // on a repeat too, which must wait for the disk as well
			tree = append(tree, r.stored())
		})
	})
	if err != nil && !errors.Is(err, lease.ErrUnconfirmed) {
		return nil, err
	}
	return tree, err
}

// walk visits root and then its descendants.
func (s *Store) walk(root *node, now instant, visit func(*node, *leaseRow)) error {
	if root == nil {
		return lease.ErrGone
	}
	for queue := []*node{root}; len(queue) > 0; queue = queue[1:] {
		n := queue[0]
		r, err := s.leaseRow(n)
		if err != nil {
			return err
		}
		visit(n, r)
		for child := range n.children {
			if child.leaves > now {
				queue = append(queue, child)
			}
		}
	}
	return nil
}

// disown takes a roll out of the row of the lease that a member names.
func (s *Store) disown(roll, name string) error {
	n := s.leases[lease.Key([]byte(name))]
	if n == nil {
		return nil
	}
	r, err := s.leaseRow(n)
	if err != nil {
		return err
	}
	r.Rolls = slices.DeleteFunc(r.Rolls, func(other string) bool { return other == roll })
	s.rewriteLease(n, r)
	return nil
}

package boltstore

import (
	"cmp"
	"context"
	"time"

	"github.com/tidwall/btree"

	"github.com/leasegate/leasegate/internal/cursor"
	"github.com/leasegate/leasegate/lease"
)

type memberRow struct {
	Roll    string  `cbor:"1,keyasint"`
	Name    string  `cbor:"2,keyasint"`
	Expires instant `cbor:"3,keyasint"`
}

type member struct {
	name    string
	expires instant
	// id is zero for a lease, whose own row names its rolls.
	id rowID
}

func (m member) before(other member) bool {
	if m.expires != other.expires {
		return m.expires < other.expires
	}
	return cmp.Less(m.name, other.name)
}

// roll is never empty.
type roll struct {
	expires map[string]instant
	order   *btree.BTreeG[member]
}

func (r *roll) find(name string) (member, bool) {
	if r == nil {
		return member{}, false
	}
	return r.order.Get(member{name: name, expires: r.expires[name]})
}

// list enters a member in memory, in place of any of the same name.
func (s *Store) list(name string, m member) {
	r := s.rolls[name]
	if r == nil {
		r = &roll{map[string]instant{}, btree.NewBTreeGOptions(member.before, btree.Options{NoLocks: true})}
		s.rolls[name] = r
	}
	if expires, ok := r.expires[m.name]; ok {
		r.order.Delete(member{name: m.name, expires: expires})
	}
	r.expires[m.name] = m.expires
	r.order.Set(m)
}

func (s *Store) unlist(name string, m member) {
	r := s.rolls[name]
	r.order.Delete(m)
	delete(r.expires, m.name)
	if len(r.expires) == 0 {
		delete(s.rolls, name)
	}
	if m.id != 0 {
		s.file.delete(m.id)
	}
}

// prune drops a roll's expired members, and returns it, or nil if none is left.
func (s *Store) prune(name string, now instant) *roll {
	for r := s.rolls[name]; r != nil; r = s.rolls[name] {
		first, _ := r.order.Min()
		if first.expires > now {
			return r
		}
		s.unlist(name, first)
	}
	return nil
}

func (s *Store) checkRoom(in lease.Roll, name string, now instant) error {
	if in.Cap == 0 {
		return nil
	}
	r := s.prune(in.Name, now)
	if _, listed := r.find(name); r == nil || listed || r.order.Len() < in.Cap {
		return nil
	}
	var wait time.Duration
	if first, _ := r.order.Min(); first.expires != never {
		wait = first.expires.since(now)
	}
	return &lease.FullError{Cap: lease.RollCap, RetryAfter: wait}
}

func (s *Store) strike(roll, name string) error {
	m, ok := s.rolls[roll].find(name)
	if !ok {
		return nil
	}
	s.unlist(roll, m)
	if m.id == 0 {
		return s.disown(roll, name)
	}
	return nil
}

// Enroll implements [lease.Rolls].
func (s *Store) Enroll(ctx context.Context, roll lease.Roll, name string, expiresAt time.Time) error {
	return s.write(ctx, func(now instant) error {
		if err := s.checkRoom(roll, name, now); err != nil {
			return err
		}
		if err := s.strike(roll.Name, name); err != nil {
			return err
		}
		m := member{name: name, expires: instantOf(expiresAt)}
		m.id = s.file.add(row{Member: &memberRow{Roll: roll.Name, Name: name, Expires: m.expires}})
		s.list(roll.Name, m)
		return nil
	})
}

// Strike implements [lease.Rolls].
func (s *Store) Strike(ctx context.Context, roll string, members ...string) error {
	return s.write(ctx, func(instant) error {
		for _, name := range members {
			if err := s.strike(roll, name); err != nil {
				return err
			}
		}
		return nil
	})
}

// Members implements [lease.Rolls].
func (s *Store) Members(ctx context.Context, roll, after string, limit int) (members []string, next string, err error) {
	last, err := cursor.Decode(after)
	if err != nil {
		return nil, "", err
	}
	err = s.read(ctx, func(now instant) error {
		r := s.prune(roll, now)
		if r == nil || limit <= 0 {
			return nil
		}
		start := member{name: last.Member, expires: instant(last.Expires)}
		r.order.Ascend(start, func(m member) bool {
			if len(members) == limit {
				next = last.Encode()
				return false
			}
			if start.before(m) {
				members = append(members, m.name)
				last = cursor.Position{Expires: int64(m.expires), Member: m.name}
			}
			return true
		})
		return nil
	})
	return members, next, err
}

// Count implements [lease.Rolls].
func (s *Store) Count(ctx context.Context, rolls ...string) (count int, err error) {
	err = s.read(ctx, func(now instant) error {
		for _, name := range rolls {
			if r := s.prune(name, now); r != nil {
				count += r.order.Len()
			}
		}
		return nil
	})
	return count, err
}

package storetest

import (
	"bytes"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/leasegate/leasegate/internal/testenv"
	"github.com/leasegate/leasegate/lease"
)

func (s subject) swap(name string, old, next []byte) error {
	return s.Swap(s.t.Context(), lease.Write{Name: name, Old: old, New: next})
}

func (s subject) record(name string) []byte {
	s.t.Helper()
	value, err := s.Record(s.t.Context(), name)
	s.is(err, nil)
	return value
}

func (s subject) has(name string, want []byte) {
	s.t.Helper()
	if got := s.record(name); !bytes.Equal(got, want) || (got == nil) != (want == nil) {
		s.t.Fatalf("the record is %#v, want %#v", got, want)
	}
}

func (s subject) names(kind string) []string {
	s.t.Helper()
	names, err := s.RecordNames(s.t.Context(), kind)
	s.is(err, nil)
	slices.Sort(names)
	return names
}

var recordCases = map[string]func(subject){
	"a swap needs what was last read": func(s subject) {
		name, one, two := unique("kind:"), []byte("\x00one"), []byte("\xfftwo")
		s.has(name, nil)
		s.is(s.swap(name, one, two), lease.ErrConflict)
		s.is(s.swap(name, nil, one), nil)
		s.is(s.swap(name, nil, two), lease.ErrConflict)
		s.is(s.Swap(s.t.Context(), lease.Write{Name: name, Old: one, New: two, Durable: true}), nil)
		s.is(s.Swap(s.t.Context(), lease.Write{Name: name, Old: one, Durable: true}), lease.ErrConflict)
		s.has(name, two)
		s.is(s.swap(name, two, nil), nil)
		s.has(name, nil)
	},

	"an empty record is not a missing one": func(s subject) {
		name := unique("kind:")
		s.is(s.swap(name, []byte{}, nil), lease.ErrConflict)
		s.is(s.swap(name, nil, []byte{}), nil)
		s.has(name, []byte{})
		s.is(s.swap(name, nil, nil), lease.ErrConflict)
	},

	"one of many racing swaps wins": func(s subject) {
		name := unique("lock:")
		equal(s, "winners", s.race(50, by(lease.ErrConflict), func(i int) error { return s.swap(name, nil, []byte(strconv.Itoa(i))) }), 1)
	},

	"a record expires, unless it is rewritten not to": func(s subject) {
		ctx, kind, value := s.t.Context(), unique("kind"), []byte("value")
		brief, kept := kind+":brief", kind+":kept"
		s.is(s.Swap(ctx, lease.Write{Name: kept, New: value, ExpiresAt: s.Now().Add(time.Hour)}), nil)
		s.is(s.swap(kept, value, value), nil)
		s.is(s.swap(brief, nil, value), nil)
		s.is(s.Swap(ctx, lease.Write{Name: brief, Old: value, New: value, ExpiresAt: s.Now().Add(50 * time.Millisecond)}), nil)
		testenv.Eventually(s.t, "the record expires", func() bool { return s.record(brief) == nil })
		same(s, "names", s.names(kind), kept)
		s.is(s.swap(brief, nil, value), nil)
	},

	"a name is only text": func(s subject) {
		kind := unique("k[a]*")
		var names []string
		for _, rest := range []string{"", "\x00\xff", "*", "a:record:b", strings.Repeat("long", 10000), "{tag}", "}{"} {
			names = append(names, kind+":"+rest)
			s.is(s.swap(kind+":"+rest, nil, []byte(rest)), nil)
			s.has(kind+":"+rest, []byte(rest))
		}
		s.is(s.swap(kind+"s:other", nil, []byte("x")), nil)
		same(s, "names", s.names(kind), names...)
		same(s, "names of the kind *", s.names("*"))
	},
}

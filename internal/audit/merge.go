package audit

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"math"
	"os"
	"slices"
	"time"
)

// reading is one pass over sections, in one direction.
type reading struct {
	filter   *Filter
	backward bool
}

func (r reading) compare(a, b time.Time) int {
	if r.backward {
		return b.Compare(a)
	}
	return a.Compare(b)
}

// cursor is a chain that is being read, or whose turn has not come.
type cursor struct {
	sections []section
	head     Record // at first, only the Time at which the chain begins
	next     func() (Record, error, bool)
	stop     func()
}

// merge opens a chain only when its time comes, so that a thousand runs need no more files than overlap.
func (r reading) merge(chains [][]section) iter.Seq2[Record, error] {
	return func(yield func(Record, error) bool) {
		byTime := func(a, b *cursor) int { return r.compare(a.head.Time, b.head.Time) }
		cursors := make([]*cursor, len(chains))
		for i, sections := range chains {
			begins := sections[0].first.time
			if r.backward {
				slices.SortFunc(sections, func(a, b section) int { return cmp.Compare(b.last.seq, a.last.seq) })
				begins = sections[0].last.time
			}
			cursors[i] = &cursor{sections: sections, head: Record{Time: begins}, stop: func() {}}
		}
		slices.SortFunc(cursors, byTime)
		defer func() {
			for _, c := range cursors {
				c.stop()
			}
		}()
		for len(cursors) > 0 {
			c := cursors[0]
			if c.next == nil {
				c.next, c.stop = iter.Pull2(r.chain(c.sections))
			} else if !yield(c.head, nil) {
				return
			}
			head, err, more := c.next()
			if err != nil {
				yield(Record{}, err)
				return
			}
			if c.head = head; !more {
				cursors = cursors[1:]
				continue
			}
			for i := 0; i+1 < len(cursors) && byTime(cursors[i], cursors[i+1]) > 0; i++ {
				cursors[i], cursors[i+1] = cursors[i+1], cursors[i]
			}
		}
	}
}

// chain yields the records of one chain's sections, leaving out where a section repeats those before it.
func (r reading) chain(sections []section) iter.Seq2[Record, error] {
	return func(yield func(Record, error) bool) {
		low, high := uint64(0), uint64(math.MaxUint64) // what is yet to come lies between them
		for _, s := range sections {
			if !s.last.time.Before(r.filter.Since) && !r.section(s, low, high, yield) {
				return
			}
			if r.backward {
				high = min(high, s.first.seq)
			} else {
				low = max(low, s.last.seq)
			}
		}
	}
}

func (r reading) section(s section, low, high uint64, yield func(Record, error) bool) bool {
	fail := func(err error) bool {
		yield(Record{}, fmt.Errorf("%s: %w", s.path, err))
		return false
	}
	file, err := os.Open(s.path)
	if err != nil {
		return errors.Is(err, fs.ErrNotExist) || fail(err) // retention may have come first
	}
	defer file.Close()
	lines := forwards(io.NewSectionReader(file, s.start, s.end-s.start), s.start)
	if r.backward {
		lines = backwards(file, s.start, s.end)
	}
	mayMatch := r.filter.sieve()
	for l, err := range lines {
		if err != nil {
			return fail(err)
		}
		f, ok := parseFrame(l.text)
		if !ok || !hasTrailer(l.text) || string(f.chain) != s.chain || f.seq <= low || f.seq >= high {
			continue
		}
		if !mayMatch(f.body) || f.place().time.Before(r.filter.Since) {
			continue
		}
		record := Record{Party: &Party{}}
		if json.Unmarshal(l.text, &record) != nil {
			if bytes.Contains(l.text, []byte(captureMember)) {
				continue // a killed run's torn line, with the next run's beginning after it
			}
			return fail(fmt.Errorf("record %d is damaged", f.seq))
		}
		if r.filter.matches(&record) && !yield(record, nil) {
			return false
		}
	}
	return true
}

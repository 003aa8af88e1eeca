package audit

import (
	"bytes"
	"cmp"
	"context"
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

	"github.com/leasegate/leasegate/internal/wait"
)

const followInterval = 200 * time.Millisecond

// Read yields the records in folders, exports and captures, merged by time, and
// each once however many of the paths hold it. Every record has a Party, if only
// an empty one. An error ends the sequence. Read authenticates nothing: see [Verify].
func Read(paths []string, filter Filter) iter.Seq2[Record, error] {
	return Tail(paths, filter, All)
}

// All asks [Tail] and [Follow] for every record.
const All = -1

// Tail is [Read] for the last n records. It reads from the end.
func Tail(paths []string, filter Filter, n int) iter.Seq2[Record, error] {
	return func(yield func(Record, error) bool) { tail(&index{paths: paths}, &filter, n, yield) }
}

// Follow is [Tail], and then yields records as they are written, across new files
// and restarts, until ctx ends.
func Follow(ctx context.Context, paths []string, filter Filter, n int) iter.Seq2[Record, error] {
	return func(yield func(Record, error) bool) {
		for x := (&index{paths: paths}); tail(x, &filter, n, yield); n = All {
			if !wait.For(ctx, followInterval) {
				return
			}
		}
	}
}

// tail yields the last n of the records that are new to x, and reports whether more are wanted.
func tail(x *index, filter *Filter, n int, yield func(Record, error) bool) bool {
	chains, err := x.advance()
	if err != nil {
		yield(Record{}, err)
		return false
	}
	if n == 0 {
		return true
	}
	var latest []Record
	for record, err := range (reading{filter, n != All}).merge(chains) {
		if err != nil {
			yield(Record{}, err)
			return false
		}
		if n == All {
			if !yield(record, nil) {
				return false
			}
		} else if latest = append(latest, record); len(latest) == n {
			break
		}
	}
	for _, record := range slices.Backward(latest) {
		if !yield(record, nil) {
			return false
		}
	}
	return true
}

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

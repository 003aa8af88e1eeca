package audit

import (
	"context"
	"iter"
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

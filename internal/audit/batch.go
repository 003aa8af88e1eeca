package audit

import (
	"iter"
	"time"
)

// batch is encoded records that will share one write. They get their place in the
// chain only then, so that a batch that fails leaves no gap.
type batch struct {
	bodies  []byte
	entries []entry
	// receipt is nil while nobody waits.
	receipt *receipt
}

type entry struct {
	end     int // of its body
	time    time.Time
	awaited bool
}

// receipt tells those who wait for a batch how it went.
type receipt struct {
	done  chan struct{}
	first uint64
	err   error
}

func (b *batch) add(at time.Time, body []byte, awaited bool) {
	b.bodies = append(b.bodies, body...)
	b.entries = append(b.entries, entry{len(b.bodies), at, awaited})
}

func (b *batch) all() iter.Seq2[entry, []byte] {
	return func(yield func(entry, []byte) bool) {
		start := 0
		for _, entry := range b.entries {
			if !yield(entry, b.bodies[start:entry.end]) {
				return
			}
			start = entry.end
		}
	}
}

// settle answers whoever still waits.
func (b *batch) settle(first uint64, err error) {
	if b.receipt != nil {
		b.receipt.first, b.receipt.err = first, err
		close(b.receipt.done)
		b.receipt = nil
	}
}

// notesOf gathers the records that nobody waited for. The others were refused,
// so what they announce did not happen.
func notesOf(batches ...*batch) *batch {
	var notes batch
	for _, b := range batches {
		for entry, body := range b.all() {
			if !entry.awaited {
				notes.add(entry.time, body, false)
			}
		}
	}
	return &notes
}

func (b *batch) reset() { b.bodies, b.entries = b.bodies[:0], b.entries[:0] }

// time is when the batch began.
func (b *batch) time() time.Time {
	if len(b.entries) == 0 {
		return now()
	}
	return b.entries[0].time
}

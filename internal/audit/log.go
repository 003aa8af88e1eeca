package audit

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/leasegate/leasegate/internal/seal"
	"github.com/leasegate/leasegate/internal/wait"
)

const (
	defaultRotateBytes = 100 << 20
	// maxFileAge lets retention reach the records of a quiet gateway too.
	maxFileAge = 24 * time.Hour

	maxQueueBytes = 8 << 20
	// promptBytes of notes are written without waiting for company.
	promptBytes = 64 << 10

	noteDelay     = 2 * time.Millisecond
	retryDelay    = 100 * time.Millisecond
	writePatience = 3 * time.Second
	closePatience = 10 * time.Second
)

var (
	errClosed  = errors.New("the audit log is closed")
	errStalled = fmt.Errorf("the audit log has not completed a write in %v", writePatience)
	errBehind  = errors.New("the audit log cannot keep up")
)

// Options says where and how a log is kept.
type Options struct {
	Dir     string
	Keyring *seal.Keyring
	// RotateBytes is the size at which a new file begins. Zero means 100 MiB.
	RotateBytes int64
	// Retention is the age at which a file is removed. Zero keeps them all.
	Retention time.Duration
	// Mirror gets a copy that verifies by itself. A record is not written until it has it.
	Mirror io.Writer
	// Anchor gets the chain's authenticated tip, to keep elsewhere: about once a second
	// while it moves, and at Close. It may block without holding up the log.
	Anchor func(chain string, anchor []byte)
	// Observe sees each record that the log accepts, and each event that it
	// only counts, but not their sum again. It must not retain the record.
	Observe func(*Record)
}

// Log is one run's chain. Its methods are safe for concurrent use, and none retains a record.
type Log struct {
	chain   *chain
	keeper  *keeper
	flood   *flood
	observe func(*Record)

	bell  wait.Bell   // wakes the writer
	delay *time.Timer // rings it for notes and retries
	// delaying spares a running delay from being reset, after which the runtime would
	// go through all its timers, one for each token.
	delaying atomic.Bool
	watchdog *time.Timer
	close    func() error

	mu      sync.Mutex
	pending *batch
	writing *batch // nil between writes
	began   time.Time
	err     error // why the last write failed
	missed  int   // records turned away since the last write
	closed  bool
}

// Open begins a new run in the folder, which other processes may be using too.
func Open(options Options) (*Log, error) {
	l, err := open(options)
	if err != nil {
		return nil, fmt.Errorf("cannot open the audit log: %w", err)
	}
	return l, nil
}

func open(options Options) (*Log, error) {
	folder, err := openFolder(options.Dir, options.Keyring)
	if err != nil {
		return nil, err
	}
	c := &chain{
		dir: options.Dir, id: randomID(), keyID: folder.key.ID, started: now(), mirror: options.Mirror,
		signer:      newSigner(folder.keys.byID[folder.key.ID]),
		rotateBytes: cmp.Or(options.RotateBytes, defaultRotateBytes),
		rotateAge:   min(maxFileAge, cmp.Or(options.Retention, maxFileAge)),
		last:        position{mac: chainOrigin},
		piled:       wait.NewBell(),
	}
	// The tip lists a run before it has a file, so a file of an unlisted run is never innocent.
	start := run{Chain: c.id, MAC: chainOrigin.String(), Time: c.started}
	if err := folder.record(start); err != nil {
		return nil, err
	}
	c.unmirrored = folder.statement(kindCapture, start)
	if _, err := c.append(&batch{}); err != nil {
		if c.file != nil {
			_ = c.file.Close()
		}
		return nil, err
	}

	l := &Log{chain: c, observe: options.Observe, bell: wait.NewBell(), pending: &batch{}}
	if l.observe == nil {
		l.observe = func(*Record) {}
	}
	l.flood = newFlood(l.enqueueNote)
	l.keeper = startKeeper(c, folder, options)
	l.delay = time.AfterFunc(noteDelay, func() {
		l.delaying.Store(false)
		l.bell.Ring()
	})
	l.watchdog = time.AfterFunc(writePatience, l.checkStall)
	finished := make(chan error, 1)
	l.close = sync.OnceValue(func() error { return l.stop(finished) })
	go func() { finished <- l.keeper.stop(l.writeUntilClosed()) }()
	return l, nil
}

func now() time.Time {
	t := time.Now()
	return time.Unix(t.Unix(), int64(t.Nanosecond()/1000*1000)).UTC()
}

// Chain identifies this run.
func (l *Log) Chain() string { return l.chain.id }

// Write returns once the record would survive kill -9, and sets its Chain, Seq and
// Time. After an error, what the record announces must not be done.
func (l *Log) Write(r *Record) error {
	var scratch [768]byte
	body := appendBody(scratch[:0], r)

	l.mu.Lock()
	if err := cmp.Or(l.err, l.room()); err != nil {
		l.missed++
		l.mu.Unlock()
		return err
	}
	b := l.pending
	if b.receipt == nil {
		b.receipt = &receipt{done: make(chan struct{})}
		l.bell.Ring()
	}
	receipt, index := b.receipt, len(b.entries)
	r.Chain, r.Time = l.chain.id, now()
	b.add(r.Time, body, true)
	l.mu.Unlock()

	if <-receipt.done; receipt.err != nil {
		return receipt.err
	}
	r.Seq = receipt.first + uint64(index)
	l.observe(r)
	return nil
}

// Note is Write without the wait, and so without the Seq. The record goes with the
// next batch, or within milliseconds. While the disk fails, notes queue up to a
// limit; those beyond it are counted in a later record.
func (l *Log) Note(r *Record) {
	l.enqueueNote(r)
	l.observe(r)
}

// NoteAnonymous is Note for what anyone can cause. Past a small allowance, events
// are only counted, and summed up once a minute.
func (l *Log) NoteAnonymous(r *Record) {
	l.flood.note(r)
	l.observe(r)
}

func (l *Log) enqueueNote(r *Record) {
	var scratch [768]byte
	body := appendBody(scratch[:0], r)

	l.mu.Lock()
	defer l.mu.Unlock()
	if l.room() != nil {
		l.missed++
		return
	}
	r.Chain, r.Time = l.chain.id, now()
	l.pending.add(r.Time, body, false)
	switch {
	case l.err != nil: // a retry is on its way
	case len(l.pending.entries) == 1 && !l.delaying.Swap(true):
		l.delay.Reset(noteDelay)
	case len(l.pending.bodies) >= promptBytes:
		l.bell.Ring()
	}
}

func (l *Log) room() error {
	queued := len(l.pending.bodies)
	if l.writing != nil {
		queued += len(l.writing.bodies) // if it fails, it joins the queue again
	}
	switch {
	case l.closed:
		return errClosed
	case queued >= maxQueueBytes:
		return errBehind
	}
	return nil
}

// Ready says why records cannot be written or anchored, or returns nil. The log retries by itself.
func (l *Log) Ready() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return cmp.Or(l.err, l.room(), l.keeper.trouble())
}

// Close writes what is queued and closes the chain. It gives up on a disk that hangs.
func (l *Log) Close() error { return l.close() }

func (l *Log) stop(finished <-chan error) error {
	l.flood.sumUp()
	l.mu.Lock()
	l.closed = true
	l.mu.Unlock()
	l.bell.Ring()
	select {
	case err := <-finished:
		return err
	case <-time.After(closePatience):
		return fmt.Errorf("the audit log did not close in %v", closePatience)
	}
}

// writeUntilClosed has a goroutine of its own, so that a write that hangs holds no caller.
func (l *Log) writeUntilClosed() error {
	defer l.delay.Stop()
	defer l.watchdog.Stop()
	for spare := new(batch); ; spare.reset() {
		<-l.bell
		runtime.Gosched() // every request that can run joins this batch, even on one core
		b, missed, last := l.take(spare)
		if b == nil {
			continue
		}
		first, err := l.chain.append(b)
		if err = l.finish(missed, first, err); last {
			return err
		}
		spare = b
	}
}

// take swaps the pending batch, if there is anything to write, and adds the log's own records.
func (l *Log) take(spare *batch) (b *batch, missed int, last bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	b = l.pending
	// The log's own records count as awaited: if they fail, they are made afresh.
	if l.err != nil || l.missed > 0 {
		recovered := Record{Event: Upkeep, Decision: "recovered", Detail: cmp.Or(l.err, errBehind).Error(), Count: l.missed}
		b.add(now(), appendBody(nil, &recovered), true)
	}
	if l.closed {
		b.add(now(), stoppedBody, true)
	}
	if len(b.entries) == 0 {
		return nil, 0, false
	}
	l.pending, l.writing, l.began = spare, b, time.Now()
	l.watchdog.Reset(writePatience)
	return b, l.missed, l.closed
}

func (l *Log) finish(missed int, first uint64, err error) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	b := l.writing
	l.writing = nil
	if first != 0 {
		l.missed -= missed
	}
	if err == nil {
		b.settle(first, nil)
		if l.err != nil {
			l.bell.Ring() // notes that came meanwhile set no timer
		}
		l.err = nil
		return nil
	}
	l.fail(b, fmt.Errorf("cannot write the audit log: %w", err))
	if first == 0 {
		l.pending = notesOf(b, l.pending)
	}
	l.delay.Reset(retryDelay)
	return l.err
}

func (l *Log) checkStall() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.writing != nil && time.Since(l.began) >= writePatience {
		l.fail(l.writing, errStalled)
	}
}

// fail refuses everyone who waits, for the batch being written or for the next.
func (l *Log) fail(writing *batch, err error) {
	l.err = err
	writing.settle(0, err)
	if l.pending.receipt != nil {
		l.pending.settle(0, err)
		l.pending = notesOf(l.pending)
	}
}

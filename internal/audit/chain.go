package audit

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/leasegate/leasegate/internal/atomicfile"
	"github.com/leasegate/leasegate/internal/wait"
)

// writebackBytes is how much goes to the disk at a time. A busy second's worth at
// once would take the processor from every request in flight.
const writebackBytes = 1 << 20

// position is the last record of a chain.
type position struct {
	seq uint64
	mac mac
}

// chain appends batches to the files of one run. One goroutine calls append, and one calls sync.
type chain struct {
	dir, id, keyID string
	started        time.Time
	signer         *signer
	rotateBytes    int64
	rotateAge      time.Duration
	mirror         io.Writer

	lines      []byte
	unmirrored []byte
	size       int64 // of the whole records in file
	opened     time.Time
	torn       bool // file holds more than size bytes

	// abandon asks for a new file, because this one has been removed or has failed.
	abandon atomic.Bool
	// piled rings when another writebackBytes have been written.
	piled wait.Bell

	mu      sync.Mutex // guards changes to the rest, and sync's reading of it
	last    position
	file    *os.File
	retired []*os.File
}

// append writes a whole batch with one call, or none of it, and returns the Seq of its first
// record. With both a Seq and an error, the file has the batch and the mirror is yet to take it.
func (c *chain) append(b *batch) (first uint64, err error) {
	if err := c.prepare(); err != nil {
		return 0, err
	}
	at := c.last
	c.lines = c.lines[:0]
	if c.size == 0 {
		at = c.link(at, b.time(), c.header())
	}
	first = at.seq + 1
	for entry, body := range b.all() {
		at = c.link(at, entry.time, body)
	}
	if _, err := c.file.WriteAt(c.lines, c.size); err != nil {
		c.torn = c.file.Truncate(c.size) != nil
		return 0, err
	}
	before := c.size
	if c.size += int64(len(c.lines)); c.size/writebackBytes > before/writebackBytes {
		c.piled.Ring()
	}
	c.mu.Lock()
	c.last = at
	c.mu.Unlock()
	return first, c.reflect(c.lines)
}

func (c *chain) link(previous position, at time.Time, body []byte) position {
	start, next := len(c.lines), position{seq: previous.seq + 1}
	c.lines = append(appendFrame(c.lines, c.id, next.seq, at), body...)
	c.lines, next.mac = c.signer.finish(c.lines, start, previous.mac)
	return next
}

func (c *chain) header() []byte {
	decision := "continued"
	if c.last.seq == 0 {
		decision = "started"
	}
	return fmt.Appendf(nil, `%s%d,"key":%q,"previous":%q,"decision":%q`, headerBody, formatVersion, c.keyID, c.last.mac, decision)
}

// prepare makes good what an earlier failure left, and begins a new file when one is due.
func (c *chain) prepare() error {
	if c.torn {
		if err := c.file.Truncate(c.size); err != nil {
			return err
		}
		c.torn = false
	}
	if err := c.reflect(c.unmirrored); err != nil {
		return err
	}
	due := c.size >= c.rotateBytes || c.size > 0 && time.Since(c.opened) >= c.rotateAge
	if c.file != nil && !due && !c.abandon.Load() {
		return nil
	}
	if err := os.MkdirAll(c.dir, 0o700); err != nil {
		return err
	}
	file, err := os.OpenFile(filepath.Join(c.dir, nameLogFile(c.started, c.id, c.last.seq+1)), os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.file != nil {
		c.retired = append(c.retired, c.file)
	}
	c.file, c.size, c.opened = file, 0, time.Now()
	c.abandon.Store(false)
	return nil
}

// reflect copies lines to the mirror, and keeps what it does not take, so that the copy has no gap.
func (c *chain) reflect(lines []byte) error {
	if c.mirror == nil || len(lines) == 0 {
		return nil
	}
	n, err := c.mirror.Write(lines)
	c.unmirrored = append(c.unmirrored[:0], lines[n:]...)
	if err != nil {
		return fmt.Errorf("cannot copy it to standard output: %w", err)
	}
	return nil
}

// writeBack leaves less for the next sync to do. The same goroutine calls both.
func (c *chain) writeBack() {
	c.mu.Lock()
	file := c.file
	c.mu.Unlock()
	startWriteback(file)
}

// sync returns the last record, once it would survive a loss of power.
func (c *chain) sync(synced position) (position, error) {
	c.mu.Lock()
	last, file, retired := c.last, c.file, c.retired
	c.retired = nil
	c.mu.Unlock()

	if _, err := os.Stat(file.Name()); errors.Is(err, fs.ErrNotExist) {
		c.abandon.Store(true)
	}
	var err error
	for _, old := range retired {
		err = errors.Join(err, old.Sync(), old.Close())
	}
	if last != synced {
		err = errors.Join(err, file.Sync())
	}
	if len(retired) > 0 || synced.seq == 0 {
		err = errors.Join(err, atomicfile.SyncFolder(c.dir))
	}
	return last, err
}

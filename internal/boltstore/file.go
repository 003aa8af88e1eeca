package boltstore

import (
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fxamacker/cbor/v2"
	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/leasegate/leasegate/internal/wait"
)

const (
	formatVersion = 1
	// lockPatience lets a predecessor that was just stopped finish exiting.
	lockPatience = 500 * time.Millisecond
)

var (
	metaBucket = []byte("meta")
	rowsBucket = []byte("rows")
	formatKey  = []byte("format")
	epochKey   = []byte("epoch")

	// Names may be any bytes, which CBOR's text strings may not.
	encoding, _ = cbor.EncOptions{String: cbor.StringToByteString}.EncMode()
	decoding, _ = cbor.DecOptions{ByteStringToString: cbor.ByteStringToStringAllowed}.DecMode()
)

// rowID numbers rows from one, in order of creation.
type rowID uint64

func (id rowID) key() []byte { return binary.BigEndian.AppendUint64(nil, uint64(id)) }

// row has exactly one field set. Its field numbers are a stored format.
type row struct {
	Lease  *leaseRow  `cbor:"1,keyasint,omitempty"`
	Meter  *meterRow  `cbor:"2,keyasint,omitempty"`
	Record *recordRow `cbor:"3,keyasint,omitempty"`
	Member *memberRow `cbor:"4,keyasint,omitempty"`
}

// batch is the rows of one commit. A nil row is a deletion.
type batch struct {
	rows map[rowID][]byte
	done chan struct{}
	err  error
}

func newBatch() *batch { return &batch{rows: map[rowID][]byte{}, done: make(chan struct{})} }

// file is a table of rows that are readable at once and committed in batches.
type file struct {
	db     *bbolt.DB
	epoch  uint64
	bell   wait.Bell
	failed atomic.Pointer[error]

	mu         *sync.Mutex // the store's, which guards what follows
	last       rowID
	next       *batch
	committing *batch
	closed     bool
}

func openFile(path string, mu *sync.Mutex, found func(rowID, *row)) (*file, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	db, err := bbolt.Open(path, 0o600, &bbolt.Options{
		Timeout: lockPatience, NoFreelistSync: true, FreelistType: bbolt.FreelistMapType,
	})
	if errors.Is(err, bolterrors.ErrTimeout) {
		return nil, errors.New("another process holds it; replicas need Redis to share state")
	} else if err != nil {
		return nil, err
	}
	f := &file{db: db, mu: mu, bell: wait.NewBell(), next: newBatch(), committing: newBatch()}
	if err := errors.Join(os.Chmod(path, 0o600), f.load(found)); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return f, nil
}

func (f *file) load(found func(rowID, *row)) error {
	var blank bool
	err := f.db.View(func(tx *bbolt.Tx) error {
		if name, _ := tx.Cursor().First(); name == nil {
			blank = true
			return nil
		}
		if err := f.readMeta(tx); err != nil {
			return err
		}
		return tx.Bucket(rowsBucket).ForEach(func(key, value []byte) error {
			f.last = rowID(binary.BigEndian.Uint64(key))
			r, err := decode(f.last, value)
			if err == nil {
				found(f.last, r)
			}
			return err
		})
	})
	if blank {
		return f.db.Update(f.format)
	}
	return err
}

func (f *file) readMeta(tx *bbolt.Tx) error {
	errForeign := errors.New("it is not a Leasegate store")
	meta := tx.Bucket(metaBucket)
	if meta == nil || len(meta.Get(formatKey)) != 8 {
		return errForeign
	}
	if version := binary.BigEndian.Uint64(meta.Get(formatKey)); version > formatVersion {
		return fmt.Errorf("a newer Leasegate wrote it: its format is %d, and this one reads up to %d", version, formatVersion)
	}
	if len(meta.Get(epochKey)) != 8 || tx.Bucket(rowsBucket) == nil {
		return errForeign
	}
	f.epoch = binary.BigEndian.Uint64(meta.Get(epochKey))
	return nil
}

func (f *file) format(tx *bbolt.Tx) error {
	meta, err := tx.CreateBucket(metaBucket)
	if err != nil {
		return err
	}
	f.epoch = 1 + rand.Uint64N(1<<52)
	_, err = tx.CreateBucket(rowsBucket)
	return errors.Join(err,
		meta.Put(formatKey, binary.BigEndian.AppendUint64(nil, formatVersion)),
		meta.Put(epochKey, binary.BigEndian.AppendUint64(nil, f.epoch)))
}

func decode(id rowID, value []byte) (*row, error) {
	r := new(row)
	if err := decoding.Unmarshal(value, r); err != nil {
		return nil, fmt.Errorf("row %d is damaged: %w", id, err)
	}
	return r, nil
}

func (f *file) get(id rowID) (r *row, err error) {
	for _, b := range []*batch{f.next, f.committing} {
		if value, ok := b.rows[id]; ok {
			return decode(id, value)
		}
	}
	err = f.db.View(func(tx *bbolt.Tx) error {
		r, err = decode(id, tx.Bucket(rowsBucket).Get(id.key()))
		return err
	})
	return r, err
}

func (f *file) add(r row) rowID {
	f.last++
	f.put(f.last, r)
	return f.last
}

func (f *file) put(id rowID, r row) {
	f.next.rows[id], _ = encoding.Marshal(r) // bytes and integers always encode
}

func (f *file) delete(id rowID) { f.next.rows[id] = nil }

// flush returns a batch that is done once every row so far is on disk.
func (f *file) flush() *batch {
	f.bell.Ring()
	return f.next
}

func (f *file) failure() error {
	if err := f.failed.Load(); err != nil {
		return *err
	}
	return nil
}

func (f *file) commitUntil(stop <-chan struct{}) {
	for {
		select {
		case <-f.bell:
			runtime.Gosched() // steps that are ready to run join this commit
			f.commit()
		case <-stop:
			f.commit()
			f.failed.Store(&errClosed)
			return
		}
	}
}

// commit writes the next batch. If that fails its rows join the one after, so
// that the file catches up with memory as soon as the disk allows.
func (f *file) commit() {
	f.mu.Lock()
	b := f.next
	f.committing, f.next = b, newBatch()
	f.mu.Unlock()
	defer close(b.done)
	if len(b.rows) == 0 {
		return
	}
	err := f.db.Update(b.apply)
	if err == nil {
		f.failed.Store(nil)
		return
	}
	b.err = fmt.Errorf("writing the store: %w", err)
	f.failed.Store(&b.err)
	f.mu.Lock()
	defer f.mu.Unlock()
	maps.Copy(b.rows, f.next.rows)
	f.next.rows = b.rows
}

func (b *batch) apply(tx *bbolt.Tx) (err error) {
	rows := tx.Bucket(rowsBucket)
	rows.FillPercent = 0.9 // new rows go at the end
	for _, id := range slices.Sorted(maps.Keys(b.rows)) {
		if value := b.rows[id]; value == nil {
			err = rows.Delete(id.key())
		} else {
			err = rows.Put(id.key(), value)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

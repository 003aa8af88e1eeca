package audit

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"

	"github.com/leasegate/leasegate/internal/atomicfile"
	"github.com/leasegate/leasegate/internal/seal"
)

// folder is one process's hold on the tip and the keys, which it may share with others.
type folder struct {
	dir    string
	keys   *keySet
	key    sealedKey
	signer *signer
	// tip is the last authentic one seen. It takes the place of one that is removed or damaged meanwhile.
	tip *tip
}

func openFolder(dir string, ring *seal.Keyring) (*folder, error) {
	keys, id := newKeySet(ring), ring.KeyID()
	f := &folder{
		dir: dir, keys: keys, key: sealKey(ring, id, keys.byID[id]), signer: newSigner(keys.byID[id]),
		// A new tip lists no earlier run, so restarting does not hide that the old one was removed.
		tip: &tip{Folder: randomID()},
	}
	return f, Rewrap(dir, ring)
}

// update changes the tip under the folder's lock.
func (f *folder) update(change func(*tip)) error {
	if err := os.MkdirAll(f.dir, 0o700); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), closePatience)
	defer cancel()
	lock := flock.New(filepath.Join(f.dir, lockName))
	if _, err := lock.TryLockContext(ctx, 2*time.Millisecond); err != nil {
		return fmt.Errorf("cannot lock %s: %w", lock.Path(), err)
	}
	defer lock.Close()

	// Another process may have brought a key since.
	if err := errors.Join(f.keepKey(), f.keys.addFolder(f.dir), f.loadTip()); err != nil {
		return err
	}
	change(f.tip)
	f.tip.envelope, f.tip.Key = envelope{kindTip, formatVersion}, f.key
	return atomicfile.Replace(filepath.Join(f.dir, tipName), f.tip.line(f.signer))
}

func (f *folder) keepKey() error {
	path := filepath.Join(f.dir, f.key.ID+keySuffix)
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return atomicfile.Replace(path, f.key.line())
}

func (f *folder) loadTip() error {
	path := filepath.Join(f.dir, tipName)
	line, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	switch found, err := f.keys.openTip(line); {
	case errors.Is(err, errUnknownKey) && len(f.tip.Runs) == 0:
		// It may well be authentic, so it is kept for whoever still has that key.
		f.tip.Earlier = digestTip(line)
		return atomicfile.Replace(path+"."+f.tip.Earlier, line)
	case errors.Is(err, errUnknownKey), errors.Is(err, errNewerFormat):
		return fmt.Errorf("%s: %w", path, err)
	case err == nil && found.Kind == kindTip:
		f.tip = found
	}
	return nil
}

// record notes in the tip how far a run has got.
func (f *folder) record(state run) error {
	return f.update(func(t *tip) {
		if listed := t.find(state.Chain); listed != nil {
			state.Expired = listed.Expired
			*listed = state
		} else {
			t.Runs = append(t.Runs, state)
		}
	})
}

// statement is a tip of one run.
func (f *folder) statement(k kind, state run) []byte {
	return (&tip{envelope: envelope{k, formatVersion}, Key: f.key, Folder: f.tip.Folder, Runs: []run{state}}).line(f.signer)
}

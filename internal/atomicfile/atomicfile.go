// Package atomicfile changes a private file so that readers, other writers and
// a crash each see all of a change or none of it.
package atomicfile

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"

	"github.com/gofrs/flock"
)

// Update replaces a file with what change makes of it, which is given nil for a
// file that does not exist. Writers take turns, by a lock that dies with its
// process. The file has mode 0600, and a folder made for it 0700.
func Update(path string, change func(old []byte) ([]byte, error)) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	lock := flock.New(path + ".lock")
	if err := lock.Lock(); err != nil {
		return fmt.Errorf("locking %s: %w", path, err)
	}
	defer lock.Close()

	old, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	data, err := change(old)
	if err != nil {
		return err
	}
	// One name will do under the lock, so a crash leaves at most one stray file.
	_ = os.Remove(path + ".new")
	draft, err := os.OpenFile(path+".new", os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	return commit(draft, path, data)
}

// Replace gives a file new content, and mode 0600. It takes no lock: of two writers, the later wins.
func Replace(path string, data []byte) error {
	draft, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+"-*")
	if err != nil {
		return err
	}
	return commit(draft, path, data)
}

// commit fills a draft and moves it to path, or else removes it.
func commit(draft *os.File, path string, data []byte) error {
	_, err := draft.Write(data)
	if err = errors.Join(err, draft.Sync(), draft.Close()); err == nil {
		err = os.Rename(draft.Name(), path)
	}
	if err != nil {
		_ = os.Remove(draft.Name())
		return err
	}
	return SyncFolder(filepath.Dir(path))
}

// SyncFolder makes the names in a folder survive a loss of power.
func SyncFolder(path string) error {
	if runtime.GOOS == "windows" {
		return nil // it cannot open a folder for writing
	}
	folder, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close())
}

// Package vault keeps root secrets in one encrypted file, and the master key of
// a gateway that was given none.
//
// Names and values are sealed together, so the file shows neither. Each write
// replaces it whole: a reader needs no lock, and a crash loses nothing.
package vault

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"regexp"
	"slices"
	"sync"
	"time"

	"github.com/fxamacker/cbor/v2"

	"github.com/leasegate/leasegate/internal/atomicfile"
	"github.com/leasegate/leasegate/internal/seal"
	"github.com/leasegate/leasegate/secret"
)

const (
	// header begins the file, and ends in the version of its format.
	header = "leasegate vault 1\n"
	// maxEntries is as many as the decoder accepts.
	maxEntries = 1 << 17
)

var errNotFound = errors.New("the vault has no such secret")

var validName = regexp.MustCompile(`^[^\s\pC=]+$`)

// Vault is the file at one path. It is safe for concurrent use.
type Vault struct {
	path    string
	keyring func() (*seal.Keyring, error)

	mu sync.Mutex
	// opened is what the file held when it began with openedPrefix.
	opened       entries
	openedPrefix []byte
}

type entries map[string]entry

type entry struct {
	Value   secret.Sealable `cbor:"1,keyasint"`
	Updated int64           `cbor:"2,keyasint"`
}

// Listing describes a secret without its value.
type Listing struct {
	Name      string    `json:"name"`
	UpdatedAt time.Time `json:"updatedAt"`
}

// At returns the vault at path, which need not exist yet. It asks for the keyring
// whenever the file has changed, and so follows a rotation.
func At(path string, keyring func() (*seal.Keyring, error)) *Vault {
	return &Vault{path: path, keyring: keyring}
}

// Get returns a secret as the file has it now.
func (v *Vault) Get(name string) (secret.Value, error) {
	all, err := v.read()
	if err != nil {
		return secret.Value{}, err
	}
	found, ok := all[name]
	if !ok {
		return secret.Value{}, errNotFound
	}
	return found.Value.Value, nil
}

// List describes the secrets, in the order of their names.
func (v *Vault) List() ([]Listing, error) {
	all, err := v.read()
	listings := []Listing{}
	for _, name := range slices.Sorted(maps.Keys(all)) {
		listings = append(listings, Listing{name, time.Unix(all[name].Updated, 0).UTC()})
	}
	return listings, err
}

// CheckName refuses text that cannot name a secret, without quoting it.
func CheckName(name string) error {
	if len(name) > 1000 || !validName.MatchString(name) {
		return errors.New("a secret's name is 1 to 1000 characters, with no space, = or control character")
	}
	return nil
}

// Set adds a secret or replaces it.
func (v *Vault) Set(name string, value secret.Value) error {
	if err := CheckName(name); err != nil {
		return err
	}
	if value.IsZero() {
		return errors.New("the secret is empty")
	}
	return v.update(func(all entries) error {
		if all[name] = (entry{secret.Sealable{Value: value}, time.Now().Unix()}); len(all) > maxEntries {
			return fmt.Errorf("the vault is full: it holds %d secrets", maxEntries)
		}
		return nil
	})
}

// Remove deletes a secret.
func (v *Vault) Remove(name string) error {
	return v.update(func(all entries) error {
		if _, ok := all[name]; !ok {
			return errNotFound
		}
		delete(all, name)
		return nil
	})
}

// Reseal seals the vault with the current master key, and returns how many secrets it holds.
func (v *Vault) Reseal() (count int, err error) {
	if _, err := os.Stat(v.path); errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	}
	err = v.update(func(all entries) error {
		count = len(all)
		return nil
	})
	return count, err
}

func (v *Vault) update(change func(entries) error) error {
	return atomicfile.Update(v.path, func(old []byte) ([]byte, error) {
		// Under the lock, or a rotation could finish in between and be undone.
		keyring, err := v.keyring()
		if err != nil {
			return nil, err
		}
		all := entries{}
		if old != nil {
			if all, err = open(old, keyring); err != nil {
				return nil, err
			}
		}
		if err := change(all); err != nil {
			return nil, err
		}
		plain, err := cbor.Marshal(all)
		return append([]byte(header), keyring.Seal(header, plain)...), err
	})
}

// read returns the entries, which the caller must not change. The random salt at
// the start of each sealing tells whether they need opening again.
func (v *Vault) read() (entries, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	file, err := os.Open(v.path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer file.Close()

	const prefixBytes = 64
	var data bytes.Buffer
	if _, err := data.ReadFrom(io.LimitReader(file, prefixBytes)); err != nil {
		return nil, err
	}
	prefix := bytes.Clone(data.Bytes())
	if v.opened != nil && bytes.Equal(prefix, v.openedPrefix) {
		return v.opened, nil
	}
	if _, err := data.ReadFrom(file); err != nil {
		return nil, err
	}
	keyring, err := v.keyring()
	if err != nil {
		return nil, err
	}
	v.opened, err = open(data.Bytes(), keyring)
	v.openedPrefix = prefix
	return v.opened, err
}

func open(file []byte, keyring *seal.Keyring) (entries, error) {
	sealed, ok := bytes.CutPrefix(file, []byte(header))
	plain, err := keyring.Open(header, sealed)
	if !ok {
		err = seal.ErrFormat
	}
	all := entries{}
	if err == nil && cbor.Unmarshal(plain, &all) != nil {
		err = seal.ErrFormat
	}
	if err != nil {
		return nil, fmt.Errorf("the vault does not open: %w", err)
	}
	return all, nil
}

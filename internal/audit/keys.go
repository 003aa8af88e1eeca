package audit

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/leasegate/leasegate/internal/atomicfile"
	"github.com/leasegate/leasegate/internal/seal"
)

const keySuffix = ".key"

// sealedKey is an audit key under a master key. Each master key gives rise to one
// audit key, which takes its ID and outlives it by being sealed under its successors.
// So any replica's folder holds the key to the exports of the whole fleet.
type sealedKey struct {
	ID     string `json:"id"`
	Sealed []byte `json:"sealed"`
}

// keyLine is a key file, and a line of an export.
type keyLine struct {
	envelope
	Key sealedKey `json:"key"`
}

func sealKey(ring *seal.Keyring, id string, key []byte) sealedKey {
	return sealedKey{ID: id, Sealed: ring.Seal("audit key "+id, key)}
}

func (k sealedKey) open(ring *seal.Keyring) ([]byte, error) {
	return ring.Open("audit key "+k.ID, k.Sealed)
}

func (k sealedKey) line() []byte {
	line, _ := json.Marshal(keyLine{envelope{kindKey, formatVersion}, k}) // plain data
	return append(line, '\n')
}

// keySet holds the audit keys that have been opened so far.
type keySet struct {
	ring *seal.Keyring
	byID map[string][]byte
}

// newKeySet starts with the key that belongs to the current master key.
func newKeySet(ring *seal.Keyring) *keySet {
	key := ring.Digest("audit key", nil)
	return &keySet{ring, map[string][]byte{ring.KeyID(): key[:]}}
}

// add takes in a key if it opens. One that does not is missed only if something needs it.
func (s *keySet) add(sealed sealedKey) {
	if key, err := sealed.open(s.ring); err == nil {
		s.byID[sealed.ID] = key
	}
}

func (s *keySet) addFolder(dir string) error {
	files, err := readKeyFiles(dir)
	for _, file := range files {
		s.add(file.sealedKey)
	}
	return err
}

var errUnknownKey = errors.New("it was written under a master key that the configuration does not have")

func (s *keySet) signer(id string) (*signer, error) {
	key, ok := s.byID[id]
	if !ok {
		return nil, fmt.Errorf("%w (key ID %.8q)", errUnknownKey, id)
	}
	return newSigner(key), nil
}

type keyFile struct {
	path string
	sealedKey
}

func readKeyFiles(dir string) ([]keyFile, error) {
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var files []keyFile
	for _, entry := range entries {
		if id, ok := strings.CutSuffix(entry.Name(), keySuffix); ok {
			path := filepath.Join(dir, entry.Name())
			content, err := os.ReadFile(path)
			if err != nil {
				return nil, err
			}
			var line keyLine
			if json.Unmarshal(content, &line) == nil && line.Kind == kindKey && line.Key.ID == id {
				files = append(files, keyFile{path, line.Key})
			}
		}
	}
	return files, nil
}

// Rewrap seals the audit keys in dir under the keyring's current master key, after
// which the log verifies without the earlier ones. It leaves alone the keys that
// it cannot open, and is safe while a gateway runs.
func Rewrap(dir string, ring *seal.Keyring) error {
	files, err := readKeyFiles(dir)
	for _, file := range files {
		if key, openErr := file.open(ring); openErr == nil && !ring.Current(file.Sealed) {
			err = errors.Join(err, atomicfile.Replace(file.path, sealKey(ring, file.ID, key).line()))
		}
	}
	return err
}

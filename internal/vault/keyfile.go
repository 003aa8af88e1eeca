package vault

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/leasegate/leasegate/internal/atomicfile"
	"github.com/leasegate/leasegate/internal/seal"
	"github.com/leasegate/leasegate/secret"
)

// KeyFile is the path of a file of generated master keys, one to a line. The
// first seals. The others came before it, and open what they sealed.
type KeyFile string

// Keys returns the keys, the first of which it makes if there is no file.
func (f KeyFile) Keys() ([]secret.Value, error) {
	data, err := os.ReadFile(string(f))
	if errors.Is(err, fs.ErrNotExist) {
		err = atomicfile.Update(string(f), func(old []byte) ([]byte, error) {
			if data = old; old == nil {
				data = newKeyLine()
			}
			return data, nil
		})
	}
	if err != nil {
		return nil, err
	}
	return f.parse(data)
}

// Rotate puts a new key first.
func (f KeyFile) Rotate() error {
	return atomicfile.Update(string(f), func(old []byte) ([]byte, error) {
		data := append(newKeyLine(), old...)
		_, err := f.parse(data)
		return data, err
	})
}

func newKeyLine() []byte { return []byte(seal.GenerateKey().Reveal() + "\n") }

func (f KeyFile) parse(data []byte) ([]secret.Value, error) {
	keys, err := ParseKeys(secret.New(string(data)))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", f, err)
	}
	return keys, nil
}

// ParseKeys reads one or more master keys, one to a line.
func ParseKeys(lines secret.Value) (keys []secret.Value, err error) {
	for line := range strings.FieldsSeq(lines.Reveal()) {
		keys = append(keys, secret.New(line))
	}
	if len(keys) == 0 {
		return nil, errors.New("it holds no key; restore it from a backup")
	}
	_, err = seal.NewKeyring(keys[0], keys[1:]...)
	return keys, err
}

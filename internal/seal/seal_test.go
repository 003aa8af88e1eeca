package seal_test

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/leasegate/leasegate/internal/seal"
	"github.com/leasegate/leasegate/secret"
)

func keyring(t *testing.T, master secret.Value, others ...secret.Value) *seal.Keyring {
	ring, err := seal.NewKeyring(master, others...)
	if err != nil {
		t.Fatal(err)
	}
	return ring
}

func TestOnlyTheUnchangedRecordOpensUnderItsName(t *testing.T) {
	ring, plain := keyring(t, seal.GenerateKey()), []byte("a minted token")
	sealed := ring.Seal("here", plain)
	if opened, err := ring.Open("here", sealed); err != nil || !bytes.Equal(opened, plain) || bytes.Contains(sealed, plain) {
		t.Fatalf("%q, %v", opened, err)
	}
	if bytes.Equal(sealed[len(sealed)-30:], ring.Seal("here", plain)[len(sealed)-30:]) {
		t.Error("two records share a key and a nonce")
	}
	if _, err := ring.Open("there", sealed); !errors.Is(err, seal.ErrForged) {
		t.Errorf("moved: %v", err)
	}
	for i := range sealed {
		changed := slices.Clone(sealed)
		changed[i] ^= 1
		_, flipped := ring.Open("here", changed)
		if _, cut := ring.Open("here", sealed[:i]); !errors.Is(flipped, seal.ErrForged) || !errors.Is(cut, seal.ErrForged) {
			t.Errorf("changed at byte %d: %v; cut there: %v", i, flipped, cut)
		}
	}
	sealed[0]++
	if _, err := ring.Open("here", sealed); !errors.Is(err, seal.ErrFormat) {
		t.Errorf("a later format: %v", err)
	}
}

func TestOtherKeysOpenButDoNotSeal(t *testing.T) {
	oldKey, newKey := seal.GenerateKey(), seal.GenerateKey()
	old, both := keyring(t, oldKey), keyring(t, newKey, oldKey)
	before := old.Seal("n", nil)
	if _, err := both.Open("n", before); err != nil || both.Current(before) {
		t.Errorf("an old record: %v, current: %v", err, both.Current(before))
	}
	if _, err := old.Open("n", both.Seal("n", nil)); !errors.Is(err, seal.ErrUnknownKey) {
		t.Errorf("a new record under the old key: %v", err)
	}
}

func TestABadKeyIsNotEchoed(t *testing.T) {
	if _, err := seal.NewKeyring(secret.New("hunter22")); err == nil || strings.Contains(err.Error(), "hunter22") {
		t.Errorf("got %v", err)
	}
}

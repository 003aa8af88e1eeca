package vault_test

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/leasegate/leasegate/internal/seal"
	"github.com/leasegate/leasegate/internal/testenv"
	"github.com/leasegate/leasegate/internal/vault"
	"github.com/leasegate/leasegate/secret"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// openIn opens a folder's vault as one more process would.
func openIn(dir string) (*vault.Vault, vault.KeyFile) {
	keyFile := vault.KeyFile(filepath.Join(dir, "master.key"))
	return vault.At(filepath.Join(dir, "vault"), func() (*seal.Keyring, error) {
		keys, err := keyFile.Keys()
		if err != nil {
			return nil, err
		}
		return seal.NewKeyring(keys[0], keys[1:]...)
	}), keyFile
}

func TestTheFilesArePrivateAndShowNothing(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "data")
	v, keyFile := openIn(dir)
	must(t, v.Set("canary-name", secret.New("canary-value")))
	if data, _ := os.ReadFile(dir + "/vault"); bytes.Contains(data, []byte("canary")) {
		t.Error("the file shows a name or a value")
	}
	for _, path := range []string{dir, dir + "/vault", string(keyFile)} {
		if info, err := os.Stat(path); err != nil || info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s is not private: %v", path, err)
		}
	}
	other, _ := openIn(dir)
	if got, err := other.Get("canary-name"); err != nil || got.Reveal() != "canary-value" {
		t.Errorf("got %q, %v", got.Reveal(), err)
	}
}

func TestAVaultThatDoesNotOpenIsNeverOverwritten(t *testing.T) {
	for want, damage := range map[error]func(dir string, data []byte) []byte{
		seal.ErrForged: func(_ string, data []byte) []byte { return data[:len(data)-1] },
		seal.ErrFormat: func(_ string, data []byte) []byte { return bytes.Replace(data, []byte("1\n"), []byte("2\n"), 1) },
		seal.ErrUnknownKey: func(dir string, data []byte) []byte {
			must(t, os.Remove(dir+"/master.key"))
			return data
		},
	} {
		dir := t.TempDir()
		v, _ := openIn(dir)
		must(t, v.Set("a", secret.New("1")))
		data, err := os.ReadFile(dir + "/vault")
		must(t, err)
		data = damage(dir, data)
		must(t, os.WriteFile(dir+"/vault", data, 0o600))

		_, getErr := v.Get("a")
		setErr := v.Set("b", secret.New("2"))
		if after, _ := os.ReadFile(dir + "/vault"); !errors.Is(getErr, want) || !errors.Is(setErr, want) || !bytes.Equal(after, data) {
			t.Errorf("got %v and %v, want %v and the file left alone", getErr, setErr, want)
		}
	}
}

func TestWritersAndRotationsAtOnceLoseNothing(t *testing.T) {
	const writers, each = 4, 5
	dir := t.TempDir()
	var all sync.WaitGroup
	for w := range writers {
		all.Go(func() {
			v, keyFile := openIn(dir)
			for i := range each {
				name := fmt.Sprint(w, "-", i)
				setErr, rotateErr := v.Set(name, secret.New(name)), keyFile.Rotate()
				_, resealErr := v.Reseal()
				got, getErr := v.Get(name)
				if err := errors.Join(setErr, rotateErr, resealErr, getErr); err != nil || got.Reveal() != name {
					t.Errorf("%s: %v", name, err)
				}
			}
		})
	}
	all.Wait()
	v, _ := openIn(dir)
	if listings, err := v.List(); err != nil || len(listings) != writers*each {
		t.Errorf("got %d secrets, %v", len(listings), err)
	}
}

func TestAWriterThatIsKilledLeavesAWholeVault(t *testing.T) {
	const dirVariable = "LEASEGATE_TEST_VAULT_DIR"
	padding := strings.Repeat("x", 50_000)
	if dir := os.Getenv(dirVariable); dir != "" {
		v, keyFile := openIn(dir)
		for i := range 10_000 {
			must(t, v.Set("counter", secret.New(padding+strconv.Itoa(i))))
			must(t, keyFile.Rotate())
		}
	}
	dir := t.TempDir()
	v, _ := openIn(dir)
	for range 3 {
		must(t, v.Set("counter", secret.New("not begun")))
		writer := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
		writer.Env = append(os.Environ(), dirVariable+"="+dir)
		must(t, writer.Start())
		t.Cleanup(func() { _ = writer.Process.Kill() })
		testenv.Eventually(t, "the writer is under way", func() bool {
			got, err := v.Get("counter")
			must(t, err)
			return strings.HasPrefix(got.Reveal(), padding)
		})
		must(t, writer.Process.Kill())
		_ = writer.Wait()
		fresh, _ := openIn(dir)
		if got, err := fresh.Get("counter"); err != nil || !strings.HasPrefix(got.Reveal(), padding) {
			t.Fatalf("after a kill: %v", err)
		}
	}
}

func TestADamagedKeyFileIsNotReplaced(t *testing.T) {
	for _, content := range []string{"", "not a key\n"} {
		_, keyFile := openIn(t.TempDir())
		must(t, os.WriteFile(string(keyFile), []byte(content), 0o600))
		if _, err := keyFile.Keys(); err == nil || !strings.Contains(err.Error(), "master.key") {
			t.Errorf("%q: got %v", content, err)
		}
	}
}

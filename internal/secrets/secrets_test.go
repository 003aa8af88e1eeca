package secrets_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/leasegate/leasegate/internal/seal"
	"github.com/leasegate/leasegate/internal/secrets"
	"github.com/leasegate/leasegate/internal/vault"
	"github.com/leasegate/leasegate/secret"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newResolver(t *testing.T) (*secrets.Resolver, *vault.Vault) {
	keyring, err := seal.NewKeyring(seal.GenerateKey())
	must(t, err)
	path, keys := filepath.Join(t.TempDir(), "vault"), func() (*seal.Keyring, error) { return keyring, nil }
	return secrets.NewResolver(vault.At(path, keys)), vault.At(path, keys)
}

func file(t *testing.T, path, content string) secret.Ref {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(path), 0o700))
	must(t, os.WriteFile(path, []byte(content), 0o600))
	return secret.Ref{Scheme: secret.File, Name: path}
}

func expect(t *testing.T, r *secrets.Resolver, ref secret.Ref, want string) {
	t.Helper()
	if got, err := r.Resolve(ref); err != nil || got.Reveal() != want {
		t.Errorf("got %q, %v; want %q", got.Reveal(), err, want)
	}
}

func TestWhatEditorsAddIsNotPartOfTheSecret(t *testing.T) {
	r, _ := newResolver(t)
	for content, want := range map[string]string{
		"a+b/c=": "a+b/c=", "s\n": "s", "s\r\n": "s", "\ufeffs\r\n\r\n": "s", "\xff\xfes\x00\r\x00\n\x00": "s",
		"line\nline\n": "line\nline", " s ": " s ", "\x80\x81": "\x80\x81",
	} {
		expect(t, r, file(t, filepath.Join(t.TempDir(), "s"), content), want)
	}
}

func TestAFailureNamesItsCause(t *testing.T) {
	r, _ := newResolver(t)
	dir := t.TempDir()
	t.Setenv("LEASEGATE_TEST_EMPTY", "")
	for ref, cause := range map[secret.Ref]string{
		{Scheme: secret.Env, Name: "LEASEGATE_TEST_UNSET"}:                "is not set",
		{Scheme: secret.Env, Name: "LEASEGATE_TEST_EMPTY"}:                "is empty",
		{Scheme: secret.Vault, Name: "none"}:                              "no such secret",
		{Scheme: secret.File, Name: dir + "/none"}:                        "does not exist",
		{Scheme: secret.File, Name: dir + "/" + strings.Repeat("n", 300)}: "cannot be read",
		{Scheme: secret.File, Name: dir}:                                  "not a regular file",
		file(t, dir+"/blank", " \n"):                                      "is empty",
		file(t, dir+"/large", strings.Repeat("x", 64<<10+1)):              "larger than 64 KiB",
	} {
		_, err := r.Resolve(ref)
		failure, ok := errors.AsType[*secrets.Error](err)
		if !ok || !strings.Contains(failure.Cause, cause) || strings.Contains(failure.Cause, dir) || !strings.HasPrefix(err.Error(), ref.String()) {
			t.Errorf("%s: got %v, want %q", ref, err, cause)
		}
	}
	expect(t, r, file(t, dir+"/none", "here now"), "here now")
}

func TestAChangeIsInUseWithinMaxAge(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, writer := newResolver(t)
		dir := t.TempDir()
		// A Kubernetes volume: secret -> ..data/secret, and ..data -> a folder that is swapped.
		mounted := secret.Ref{Scheme: secret.File, Name: dir + "/secret"}
		must(t, os.Symlink("..data/secret", mounted.Name))
		inVault := secret.Ref{Scheme: secret.Vault, Name: "crm"}
		for _, value := range []string{"one", "two"} {
			file(t, dir+"/.."+value+"/secret", value)
			must(t, os.Symlink(".."+value, dir+"/..next"))
			must(t, os.Rename(dir+"/..next", dir+"/..data"))
			must(t, writer.Set("crm", secret.New(value)))
			inPlace := file(t, dir+"/plain", value)
			time.Sleep(secrets.MaxAge)
			for _, ref := range []secret.Ref{mounted, inVault, inPlace} {
				expect(t, r, ref, value)
			}
		}
		must(t, writer.Remove("crm"))
		time.Sleep(secrets.MaxAge)
		if _, err := r.Resolve(inVault); err == nil {
			t.Error("a removed secret still resolves")
		}
		expect(t, r, mounted, "two")
	})
}

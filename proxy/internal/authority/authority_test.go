package authority

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"testing"
	"time"

	"github.com/leasegate/leasegate/internal/testenv"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func fixed(ca *tls.Certificate) Source { return func() (*tls.Certificate, error) { return ca, nil } }

func newCA(lifetime time.Duration) *tls.Certificate {
	return must(issue(&x509.Certificate{IsCA: true, KeyUsage: x509.KeyUsageCertSign}, lifetime, nil))
}

func TestAFolderKeepsItsCA(t *testing.T) {
	dir := t.TempDir()
	roots := x509.NewCertPool()
	must(InFolder(dir))
	public := must(os.ReadFile(filepath.Join(dir, "ca.crt")))
	roots.AppendCertsFromPEM(public)

	again := must(InFolder(dir))
	for _, host := range []string{"api.example.test", "127.0.0.1", "::1"} {
		leaf := must(again.For(host)).Leaf
		if _, err := leaf.Verify(x509.VerifyOptions{Roots: roots, DNSName: host}); err != nil || leaf.IsCA || time.Until(leaf.NotAfter) > time.Hour {
			t.Errorf("%s: %v, until %v", host, err, leaf.NotAfter)
		}
	}
	if _, err := tls.X509KeyPair(public, public); err == nil {
		t.Error("ca.crt holds the key")
	}
	if mode := must(os.Stat(filepath.Join(dir, "ca.key"))).Mode(); mode != 0o600 && runtime.GOOS != "windows" {
		t.Errorf("the key has mode %v", mode)
	}
}

func TestLeavesAreKeptWhileFreshAndWithinABound(t *testing.T) {
	ca := newCA(time.Hour)
	a := must(New(func() (*tls.Certificate, error) { return ca, nil }))
	first := must(a.For("host"))
	if must(a.For("host")) != first {
		t.Error("a fresh certificate was not kept")
	}
	first.Leaf.NotAfter = time.Now().Add(leafLifetime / 3)
	if must(a.For("host")) == first {
		t.Error("an ageing certificate was kept")
	}
	ca = newCA(time.Hour)
	if err := must(a.For("host")).Leaf.CheckSignatureFrom(ca.Leaf); err != nil {
		t.Errorf("after a change of CA: %v", err)
	}
	for i := range maxLeaves + 50 {
		must(a.For(fmt.Sprint("host", i)))
	}
	testenv.Eventually(t, "the surplus is dropped", func() bool {
		kept := 0
		for i := range maxLeaves + 50 {
			if _, ok := a.leaves.Get(leafName{fmt.Sprint("host", i), string(ca.Leaf.Signature)}); ok {
				kept++
			}
		}
		return kept <= maxLeaves
	})
}

func TestOnlyALiveCAWillDo(t *testing.T) {
	for name, ca := range map[string]*tls.Certificate{"expired": newCA(-time.Minute), "a leaf": must(issue(&x509.Certificate{}, time.Hour, nil))} {
		if _, err := New(fixed(ca)); err == nil {
			t.Errorf("%s was accepted", name)
		}
	}
}

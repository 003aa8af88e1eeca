package redistest

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/leasegate/leasegate/internal/testenv"
)

// TLSServer also listens for TLS, with a certificate that is its own authority.
type TLSServer struct {
	*Server
	TLSAddr string
	// CAFile holds the certificate, and Config trusts it.
	CAFile string
	Config *tls.Config
}

// StartTLS is [Start] with a second port, for TLS.
func StartTLS(t testing.TB, extraArgs ...string) *TLSServer {
	t.Helper()
	public, private, _ := ed25519.GenerateKey(nil) // never fails
	template := &x509.Certificate{
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, NotAfter: time.Now().Add(24 * time.Hour),
		IsCA: true, BasicConstraintsValid: true, DNSNames: []string{"localhost"},
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	if err != nil {
		t.Fatal(err)
	}
	key, err := x509.MarshalPKCS8PrivateKey(private)
	if err != nil {
		t.Fatal(err)
	}
	s := &TLSServer{TLSAddr: testenv.FreeAddr(t), Config: &tls.Config{RootCAs: x509.NewCertPool()}}
	var text []byte
	s.CAFile, text = writePEM(t, "CERTIFICATE", certificate)
	s.Config.RootCAs.AppendCertsFromPEM(text)
	keyFile, _ := writePEM(t, "PRIVATE KEY", key)

	_, port, _ := net.SplitHostPort(s.TLSAddr)
	s.Server = Start(t, append([]string{
		"--tls-port", port, "--tls-cert-file", s.CAFile, "--tls-key-file", keyFile, "--tls-auth-clients", "no",
	}, extraArgs...)...)
	return s
}

func writePEM(t testing.TB, kind string, der []byte) (path string, text []byte) {
	t.Helper()
	path, text = filepath.Join(t.TempDir(), "file.pem"), pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})
	if err := os.WriteFile(path, text, 0o600); err != nil {
		t.Fatal(err)
	}
	return path, text
}

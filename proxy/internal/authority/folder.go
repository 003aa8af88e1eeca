package authority

import (
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/leasegate/leasegate/internal/atomicfile"
)

const caLifetime = 10 * 365 * 24 * time.Hour

// InFolder returns the CA that is kept in a folder, and makes it the first time.
// The private ca.key holds all of it, so that no crash can part the key from its
// certificate. ca.crt is a copy of the certificate for clients.
func InFolder(dir string) (*Authority, error) {
	var ca tls.Certificate
	path := filepath.Join(dir, "ca.key")
	err := atomicfile.Update(path, func(kept []byte) (_ []byte, err error) {
		if kept == nil {
			if kept, err = generate(); err != nil {
				return nil, err
			}
		}
		ca, err = tls.X509KeyPair(kept, kept)
		return kept, err
	})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	if err := os.WriteFile(filepath.Join(dir, "ca.crt"), encodeChain(&ca), 0o644); err != nil {
		return nil, err
	}
	return New(func() (*tls.Certificate, error) { return &ca, nil })
}

// generate returns a new CA's certificate and key in PEM.
func generate() ([]byte, error) {
	ca, err := issue(&x509.Certificate{
		// Some clients look an issuer up by name alone, so two gateways must not share one.
		Subject: pkix.Name{CommonName: "Leasegate forward proxy " + rand.Text()[:8]},
		IsCA:    true, MaxPathLenZero: true, KeyUsage: x509.KeyUsageCertSign,
	}, caLifetime, nil)
	if err != nil {
		return nil, err
	}
	key, err := x509.MarshalPKCS8PrivateKey(ca.PrivateKey)
	return append(encodeChain(ca), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...), err
}

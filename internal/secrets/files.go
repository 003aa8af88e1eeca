package secrets

import (
	"crypto/x509"
	"errors"
	"os"
	"path/filepath"
)

// Abs returns path as it reads from the folder dir. An empty path stays empty.
func Abs(dir, path string) string {
	if path == "" {
		return ""
	}
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(dir, path)
}

// ReadCertPool reads a file of CA certificates. For an empty path it returns nil,
// which stands for the system's. Its errors do not name the file.
func ReadCertPool(path string) (*x509.CertPool, error) {
	if path == "" {
		return nil, nil
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, errors.New(withoutPath(err))
	}
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM(data) {
		return nil, errors.New("the file holds no PEM certificate")
	}
	return pool, nil
}

package config

import (
	"crypto/tls"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/leasegate/leasegate/internal/secrets"
	"github.com/leasegate/leasegate/secret"
)

// Server returns the settings of a listener, which follow a renewed certificate.
// With a client CA it verifies the certificate of a client that shows one, and
// still admits the clients that have other ways to authenticate.
func (t *TLS) Server(resolver secret.Resolver) (*tls.Config, error) {
	current := t.follow(resolver)
	if _, err := current(); err != nil {
		return nil, err
	}
	settings := &tls.Config{
		MinVersion:     tls.VersionTLS12,
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return current() },
	}
	if t.clientCAs != nil {
		settings.ClientAuth, settings.ClientCAs = tls.VerifyClientCertIfGiven, t.clientCAs
	}
	return settings, nil
}

// Client returns a [tls.Config.GetClientCertificate] that follows a renewed certificate.
func (t *TLS) Client(resolver secret.Resolver) func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
	current := t.follow(resolver)
	return func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return current() }
}

// follow returns a function that gives the latest pair that matched. A certificate
// and its key are not replaced in the same instant, so the old pair serves in between.
func (t *TLS) follow(resolver secret.Resolver) func() (*tls.Certificate, error) {
	var (
		mu     sync.Mutex
		latest *tls.Certificate
		readAt time.Time
	)
	return func() (*tls.Certificate, error) {
		mu.Lock()
		defer mu.Unlock()
		if latest != nil && time.Since(readAt) < secrets.MaxAge {
			return latest, nil
		}
		pair, err := t.read(resolver)
		if readAt = time.Now(); err == nil {
			latest = &pair
		} else if latest == nil {
			return nil, err
		}
		return latest, nil
	}
}

func (t *TLS) read(resolver secret.Resolver) (tls.Certificate, error) {
	chain, err := os.ReadFile(t.CertFile)
	if err != nil {
		return tls.Certificate{}, fmt.Errorf("cert_file: %w", err)
	}
	key, err := resolver.Resolve(t.Key)
	if err != nil {
		return tls.Certificate{}, err
	}
	return tls.X509KeyPair(chain, []byte(key.Reveal()))
}

// Package authority issues the certificates with which the forward proxy ends TLS.
//
// Each names one host, lasts an hour, and has a key that never leaves memory.
package authority

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"time"

	"github.com/leasegate/leasegate/internal/memo"
)

const (
	leafLifetime = time.Hour
	// clockSkew is how far behind a client's clock may be.
	clockSkew = time.Hour
	maxLeaves = 1024
)

// Source returns the CA as it is now, with its Leaf parsed.
type Source func() (*tls.Certificate, error)

// Authority is safe for concurrent use.
type Authority struct {
	source Source
	leaves *memo.Cache[leafName, *tls.Certificate]
}

// leafName tells apart the certificates for one host from before and after a change of CA.
type leafName struct{ host, issuerSignature string }

// New fails unless the source's certificate can sign others now.
func New(source Source) (*Authority, error) {
	ca, err := source()
	switch now := time.Now(); {
	case err != nil:
		return nil, err
	case !ca.Leaf.IsCA || ca.Leaf.KeyUsage != 0 && ca.Leaf.KeyUsage&x509.KeyUsageCertSign == 0:
		return nil, errors.New("the certificate is not that of a CA")
	case now.Before(ca.Leaf.NotBefore) || now.After(ca.Leaf.NotAfter):
		return nil, errors.New("the certificate has expired, or is not valid yet")
	}
	return &Authority{source, memo.New[leafName, *tls.Certificate](maxLeaves)}, nil
}

// PEM returns the certificates that clients must trust.
func (a *Authority) PEM() ([]byte, error) {
	ca, err := a.source()
	if err != nil {
		return nil, err
	}
	return encodeChain(ca), nil
}

// For returns a certificate for a host name or an IP address, with at least half its life left.
func (a *Authority) For(host string) (*tls.Certificate, error) {
	ca, err := a.source()
	if err != nil {
		return nil, err
	}
	name := leafName{host, string(ca.Leaf.Signature)}
	if leaf, known := a.leaves.Get(name); known && time.Until(leaf.Leaf.NotAfter) > leafLifetime/2 {
		return leaf, nil
	}
	template := &x509.Certificate{
		Subject:  pkix.Name{Organization: []string{"Leasegate"}},
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	if ip := net.ParseIP(host); ip != nil {
		template.IPAddresses = []net.IP{ip}
	} else {
		template.DNSNames = []string{host}
	}
	leaf, err := issue(template, leafLifetime, ca)
	if err == nil {
		a.leaves.Set(name, leaf)
	}
	return leaf, err
}

// issue makes a key and its certificate. Without an issuer, the key signs that itself.
func issue(template *x509.Certificate, lifetime time.Duration, issuer *tls.Certificate) (*tls.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	if issuer == nil {
		issuer = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	now := time.Now()
	template.NotBefore, template.NotAfter, template.BasicConstraintsValid = now.Add(-clockSkew), now.Add(lifetime), true
	der, err := x509.CreateCertificate(rand.Reader, template, issuer.Leaf, key.Public(), issuer.PrivateKey)
	if err != nil {
		return nil, err
	}
	parsed, err := x509.ParseCertificate(der)
	return &tls.Certificate{Certificate: append([][]byte{der}, issuer.Certificate...), PrivateKey: key, Leaf: parsed}, err
}

func encodeChain(pair *tls.Certificate) (text []byte) {
	for _, der := range pair.Certificate {
		text = append(text, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})...)
	}
	return text
}

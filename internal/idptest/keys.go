package idptest

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"sync"
	"time"

	"github.com/leasegate/leasegate/secret"
)

// RSAKey and OtherRSAKey are made once for each process, since that is slow.
var RSAKey, OtherRSAKey = sync.OnceValue(newRSAKey), sync.OnceValue(newRSAKey)

func newRSAKey() *rsa.PrivateKey { return must(rsa.GenerateKey(rand.Reader, 2048)) }

// ECKey returns a new P-256 key.
func ECKey() *ecdsa.PrivateKey { return must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)) }

// PEM writes a key as PKCS #8.
func PEM(key crypto.Signer) secret.Value {
	return secret.New(string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(key))})))
}

// SelfSigned returns a certificate, and the PEM of it and its key together.
func SelfSigned(name string, key crypto.Signer) (*x509.Certificate, secret.Value) {
	template := &x509.Certificate{Subject: pkix.Name{CommonName: name}, NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour)}
	der := must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))
	return must(x509.ParseCertificate(der)), secret.New(string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})) + PEM(key).Reveal())
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

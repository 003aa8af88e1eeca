package authntest

import (
	"crypto/ecdsa"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"net/http"
	"net/url"
	"testing"
	"time"
)

// CA issues certificates that are good for a day.
type CA struct {
	// File holds the CA's certificate in PEM, and Pool trusts it alone.
	File string
	Pool *x509.CertPool

	t    testing.TB
	cert *x509.Certificate
	key  *ecdsa.PrivateKey
}

// Certificate is a certificate with its key, in memory and in PEM files.
type Certificate struct {
	TLS               tls.Certificate
	CertFile, KeyFile string
}

// NewCA makes an authority whose files last as long as the test.
func NewCA(t testing.TB) *CA {
	t.Helper()
	ca := &CA{Pool: x509.NewCertPool(), t: t}
	root := ca.issue(&x509.Certificate{
		Subject: pkix.Name{CommonName: "test authority"},
		IsCA:    true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	})
	ca.File, ca.cert, ca.key = root.CertFile, root.TLS.Leaf, root.TLS.PrivateKey.(*ecdsa.PrivateKey)
	ca.Pool.AddCert(ca.cert)
	return ca
}

// Server issues a server certificate for loopback and for any further host names.
func (ca *CA) Server(hosts ...string) Certificate {
	ca.t.Helper()
	return ca.issue(&x509.Certificate{
		DNSNames:    append([]string{"localhost"}, hosts...),
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1), net.IPv6loopback},
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	})
}

// Client issues a client certificate with the given URIs, such as a SPIFFE ID.
func (ca *CA) Client(uris ...string) Certificate {
	ca.t.Helper()
	template := &x509.Certificate{Subject: pkix.Name{CommonName: "test client"}, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}}
	for _, text := range uris {
		uri, err := url.Parse(text)
		check(ca.t, err)
		template.URIs = append(template.URIs, uri)
	}
	return ca.issue(template)
}

// HTTPClient trusts this authority alone, and offers the given certificates.
func (ca *CA) HTTPClient(offered ...Certificate) *http.Client {
	config := &tls.Config{RootCAs: ca.Pool}
	for _, certificate := range offered {
		config.Certificates = append(config.Certificates, certificate.TLS)
	}
	transport := &http.Transport{TLSClientConfig: config, ForceAttemptHTTP2: true}
	ca.t.Cleanup(transport.CloseIdleConnections)
	return &http.Client{Transport: transport}
}

// issue signs template with the authority's key or, while there is none, with its own.
func (ca *CA) issue(template *x509.Certificate) Certificate {
	t := ca.t
	t.Helper()
	key := newKey(t)
	parent, signer := ca.cert, ca.key
	if parent == nil {
		parent, signer = template, key
	}
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(24*time.Hour)
	certDER, err := x509.CreateCertificate(rand.Reader, template, parent, key.Public(), signer)
	check(t, err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	check(t, err)
	certPEM := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER})
	keyPEM := pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER})
	pair, err := tls.X509KeyPair(certPEM, keyPEM)
	check(t, err)
	return Certificate{pair, writeFile(t, "tls.crt", certPEM), writeFile(t, "tls.key", keyPEM)}
}

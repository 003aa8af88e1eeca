package oauth

import (
	"cmp"
	"crypto/tls"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/go-jose/go-jose/v4"

	"github.com/leasegate/leasegate/exchangers"
	"github.com/leasegate/leasegate/exchangers/internal/signing"
	"github.com/leasegate/leasegate/secret"
)

const clientAssertionType = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer"

// clientAssertion returns a new assertion, or none for a client that uses none.
func (c *Client) clientAssertion(g Grant) (secret.Value, error) {
	switch {
	case g.ClientAssertion != nil:
		return g.ClientAssertion()
	case c.WorkloadIdentity != nil:
		return ReadToken(c.WorkloadIdentity.TokenFile)
	case c.PrivateKeyJWT != nil:
		signer, err := c.PrivateKeyJWT.Open()
		if err != nil {
			return secret.Value{}, err
		}
		return signer.Sign(signing.Assertion{
			Issuer: c.ClientID, Subject: c.ClientID, Lifetime: 2 * time.Minute,
			Audience: cmp.Or(c.PrivateKeyJWT.Audience, string(c.TokenURL)),
			Header:   map[jose.HeaderKey]any{jose.HeaderType: cmp.Or(c.PrivateKeyJWT.Typ, "JWT")},
		})
	}
	return secret.Value{}, nil
}

// ReadToken reads a token file. Such files rotate, so it is called for each mint,
// and a missing or empty one is a passing failure.
func ReadToken(path exchangers.Path) (secret.Value, error) {
	unusable := func(problem string) (secret.Value, error) {
		return secret.Value{}, &exchangers.Error{Problem: "the token file " + problem, Hint: "check its path, and that the platform mounts it"}
	}
	file, err := os.Open(string(path))
	if errors.Is(err, fs.ErrNotExist) {
		return unusable("does not exist")
	} else if err != nil {
		return unusable("cannot be opened")
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, exchangers.MaxToken+1))
	token := strings.TrimSpace(string(content))
	switch {
	case err != nil:
		return unusable("cannot be read")
	case len(content) > exchangers.MaxToken:
		return unusable("is longer than 64 KiB")
	case token == "":
		return unusable("is empty")
	}
	return secret.New(token), nil
}

// transport returns a copy of base that presents the certificate. It shares no
// connection or TLS session with base, since either would carry this client's
// identity over to another's request.
func (m *MTLS) transport(base *http.Transport) (*http.Transport, error) {
	pair, err := tls.X509KeyPair([]byte(m.Certificate.Reveal()), []byte(cmp.Or(m.PrivateKey, m.Certificate).Reveal()))
	if err != nil {
		return nil, &exchangers.Error{Failure: exchangers.Permanent,
			Problem: "mtls does not hold a certificate and its private key", Hint: "both are PEM, and the key is not encrypted"}
	}
	own := cmp.Or(base, new(http.Transport)).Clone()
	own.DisableKeepAlives = true
	own.TLSClientConfig = cmp.Or(own.TLSClientConfig, new(tls.Config))
	own.TLSClientConfig.ClientSessionCache = nil
	own.TLSClientConfig.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &pair, nil }
	return own, nil
}

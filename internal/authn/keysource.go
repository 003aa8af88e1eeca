package authn

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"time"

	"github.com/leasegate/leasegate/internal/secrets"
	"github.com/leasegate/leasegate/internal/weburl"
)

const (
	fetchTimeout     = 5 * time.Second
	maxDocumentBytes = 1 << 20
	urlKeysFreshFor  = time.Minute
	fileKeysFreshFor = time.Second
)

// keySource is where keys come from: a file, a URL, or else the issuer's discovery document.
type keySource struct {
	issuer, url, file, caFile string
	allowPlaintext            bool
}

func (s keySource) open() (*keySet, error) {
	if s.file != "" {
		if err := s.checkFile(); err != nil {
			return nil, fmt.Errorf("jwks_file: %w", err)
		}
		return newKeySet(func(context.Context) ([]byte, error) { return os.ReadFile(s.file) }, fileKeysFreshFor), nil
	}
	field, address := "jwks_url", s.url
	if address == "" {
		field, address = "issuer", s.issuer
	}
	if _, err := weburl.ParseHTTP(address, s.allowPlaintext); err != nil {
		return nil, fmt.Errorf("%s: %w", field, err)
	}
	client, err := s.client()
	if err != nil {
		return nil, fmt.Errorf("ca_file: %w", err)
	}
	return newKeySet(func(ctx context.Context) ([]byte, error) { return s.download(ctx, client) }, urlKeysFreshFor), nil
}

func (s keySource) checkFile() error {
	document, err := os.ReadFile(s.file)
	if err != nil {
		return err
	}
	keys, err := parseKeys(document)
	if err == nil && len(keys) == 0 {
		return errors.New("holds no public signing key")
	}
	return err
}

func (s keySource) client() (*http.Client, error) {
	roots, err := secrets.ReadCertPool(s.caFile)
	if err != nil {
		return nil, err
	}
	return &http.Client{
		// Fetches are rare, and a reload must leave no connection behind.
		Transport:     &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: &tls.Config{RootCAs: roots}, DisableKeepAlives: true},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}, nil
}

func (s keySource) download(ctx context.Context, client *http.Client) ([]byte, error) {
	if s.url != "" {
		return get(ctx, client, s.url)
	}
	metadata, err := s.discover(ctx, client)
	if err != nil {
		return nil, err
	}
	if _, err := weburl.ParseHTTP(metadata.JWKSURI, s.allowPlaintext); err != nil {
		return nil, fmt.Errorf("the jwks_uri of %s: %w", s.issuer, err)
	}
	return get(ctx, client, metadata.JWKSURI)
}

func get(ctx context.Context, client *http.Client, address string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, err
	}
	response, err := client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s answered with status %d", address, response.StatusCode)
	}
	document, err := io.ReadAll(io.LimitReader(response.Body, maxDocumentBytes+1))
	if len(document) > maxDocumentBytes {
		return nil, fmt.Errorf("%s answered with more than %d bytes", address, maxDocumentBytes)
	}
	return document, err
}

// Package authntest gives tests an OpenID issuer on loopback and a small
// certificate authority.
package authntest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/json"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
)

// Audience is the aud claim of tokens that are given no other.
const Audience = "leasegate"

// Claims adds to or replaces a token's claims. A nil value removes one.
type Claims map[string]any

// Issuer signs JWTs, and publishes its keys by discovery and at URL + "/keys".
type Issuer struct {
	// URL is also the iss claim.
	URL string

	t       testing.TB
	mu      sync.Mutex
	keys    []jose.JSONWebKey
	fetches int
}

// NewIssuer starts an issuer that lasts as long as the test.
func NewIssuer(t testing.TB) *Issuer {
	t.Helper()
	issuer := NewOfflineIssuer(t, "")
	server := httptest.NewUnstartedServer(issuer)
	issuer.URL = "http://" + server.Listener.Addr().String()
	server.Start()
	t.Cleanup(server.Close)
	return issuer
}

// NewOfflineIssuer returns an issuer that listens nowhere. See [Issuer.JWKSFile].
func NewOfflineIssuer(t testing.TB, url string) *Issuer {
	t.Helper()
	issuer := &Issuer{URL: url, t: t}
	issuer.Rotate()
	return issuer
}

// Token returns a JWT for subject and [Audience] that is good for an hour.
func (i *Issuer) Token(subject string, changes ...Claims) string {
	i.t.Helper()
	now := time.Now()
	claims := map[string]any{"iss": i.URL, "aud": Audience, "sub": subject, "iat": now.Unix(), "exp": now.Add(time.Hour).Unix()}
	for _, change := range changes {
		maps.Copy(claims, change)
	}
	maps.DeleteFunc(claims, func(_ string, value any) bool { return value == nil })

	i.mu.Lock()
	key := i.keys[len(i.keys)-1]
	i.mu.Unlock()
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.ES256, Key: key}, (&jose.SignerOptions{}).WithType("JWT"))
	check(i.t, err)
	token, err := jwt.Signed(signer).Claims(claims).Serialize()
	check(i.t, err)
	return token
}

// Rotate signs with a new key from now on. The old ones stay published.
func (i *Issuer) Rotate() {
	i.t.Helper()
	key := jose.JSONWebKey{Key: newKey(i.t), KeyID: rand.Text(), Algorithm: string(jose.ES256), Use: "sig"}
	i.mu.Lock()
	defer i.mu.Unlock()
	i.keys = append(i.keys, key)
}

// WithdrawOldKeys stops publishing all keys but the newest.
func (i *Issuer) WithdrawOldKeys() {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.keys = i.keys[len(i.keys)-1:]
}

// JWKS returns the published keys as a JWK Set.
func (i *Issuer) JWKS() []byte {
	i.mu.Lock()
	defer i.mu.Unlock()
	var set jose.JSONWebKeySet
	for _, key := range i.keys {
		set.Keys = append(set.Keys, key.Public())
	}
	document, err := json.Marshal(set)
	check(i.t, err)
	return document
}

// JWKSFile writes the published keys to a new file, and returns its path.
func (i *Issuer) JWKSFile() string { return writeFile(i.t, "jwks.json", i.JWKS()) }

// Fetches counts the times that the keys have been served.
func (i *Issuer) Fetches() int {
	i.mu.Lock()
	defer i.mu.Unlock()
	return i.fetches
}

func (i *Issuer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	switch r.URL.Path {
	case "/.well-known/openid-configuration":
		_ = json.NewEncoder(w).Encode(map[string]string{"issuer": i.URL, "jwks_uri": i.URL + "/keys"})
	case "/keys":
		i.mu.Lock()
		i.fetches++
		i.mu.Unlock()
		_, _ = w.Write(i.JWKS())
	default:
		http.NotFound(w, r)
	}
}

func newKey(t testing.TB) *ecdsa.PrivateKey {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	check(t, err)
	return key
}

func writeFile(t testing.TB, name string, content []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	check(t, os.WriteFile(path, content, 0o600))
	return path
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

package authn_test

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/rsa"
	"crypto/tls"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"

	"github.com/leasegate/leasegate/internal/authn"
	"github.com/leasegate/leasegate/internal/authn/authntest"
	"github.com/leasegate/leasegate/lease"
)

type claims = authntest.Claims

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func prepared(t testing.TB, settings authn.JWT) *authn.JWT {
	t.Helper()
	if settings.Audience == "" {
		settings.Audience = authntest.Audience
	}
	if err := settings.Prepare(); err != nil {
		t.Fatal(err)
	}
	return &settings
}

func written(t *testing.T, content []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, content, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func sign(algorithm jose.SignatureAlgorithm, key any, payload string) string {
	signer := must(jose.NewSigner(jose.SigningKey{Algorithm: algorithm, Key: key}, nil))
	return must(must(signer.Sign([]byte(payload))).CompactSerialize())
}

func payloadFor(issuer, more string) string {
	return fmt.Sprintf(`{"iss":%q,"aud":"leasegate","sub":"pod","exp":%d%s}`, issuer, time.Now().Add(time.Hour).Unix(), more)
}

func TestEachSourceOfKeys(t *testing.T) {
	issuer := authntest.NewIssuer(t)
	ca := authntest.NewCA(t)
	private := httptest.NewUnstartedServer(issuer)
	private.TLS = &tls.Config{Certificates: []tls.Certificate{ca.Server().TLS}}
	private.StartTLS()
	defer private.Close()

	for name, settings := range map[string]authn.JWT{
		"discovery":  {Issuer: issuer.URL},
		"jwks_url":   {Issuer: issuer.URL, JWKSURL: issuer.URL + "/keys"},
		"jwks_file":  {Issuer: issuer.URL, JWKSFile: issuer.JWKSFile()},
		"private CA": {Issuer: issuer.URL, JWKSURL: private.URL + "/keys", CAFile: ca.File},
	} {
		subject, verified, err := prepared(t, settings).Verify(t.Context(), issuer.Token("pod", claims{"team": "a", "aud": []string{"x", "leasegate"}}))
		if err != nil || subject != "pod" || !strings.Contains(string(verified), `"team":"a"`) {
			t.Errorf("%s: got %q, %s, %v", name, subject, verified, err)
		}
	}
	untrusting := prepared(t, authn.JWT{Issuer: issuer.URL, JWKSURL: private.URL + "/keys", CAFile: authntest.NewCA(t).File})
	if _, _, err := untrusting.Verify(t.Context(), issuer.Token("pod")); !errors.Is(err, authn.ErrUnavailable) {
		t.Errorf("with another CA: %v", err)
	}
}

func TestBadTokens(t *testing.T) {
	issuer := authntest.NewIssuer(t)
	settings := prepared(t, authn.JWT{Issuer: issuer.URL, Subjects: lease.Patterns{"pod*"}})
	good, other := strings.Split(issuer.Token("pod"), "."), strings.Split(issuer.Token("pod2"), ".")
	for _, c := range []struct{ name, token, want string }{
		{"empty", "", "nor a JWT"},
		{"garbage", "a.b.c", "nor a JWT"},
		{"unsigned", base64.RawURLEncoding.EncodeToString([]byte(`{"alg":"none"}`)) + "." + good[1] + ".", "nor a JWT"},
		{"HMAC", sign(jose.HS256, issuer.JWKS(), payloadFor(issuer.URL, "")), "nor a JWT"},
		{"another payload", good[0] + "." + other[1] + "." + good[2], "signature is wrong"},
		{"another key", authntest.NewOfflineIssuer(t, issuer.URL).Token("pod"), "no key with"},
		{"issuer", issuer.Token("pod", claims{"iss": issuer.URL + "/"}), "another issuer"},
		{"audience", issuer.Token("pod", claims{"aud": "leasegate2"}), "another audience"},
		{"no audience", issuer.Token("pod", claims{"aud": nil}), "another audience"},
		{"expired", issuer.Token("pod", claims{"exp": time.Now().Unix() - 1}), "has expired"},
		{"no expiry", issuer.Token("pod", claims{"exp": nil}), "no expiry"},
		{"expiry as text", issuer.Token("pod", claims{"exp": "never"}), "malformed"},
		{"early", issuer.Token("pod", claims{"nbf": time.Now().Add(30 * time.Minute).Unix()}), "not valid yet"},
		{"no subject", issuer.Token(""), "no subject"},
		{"subject in capitals", issuer.Token("", claims{"sub": nil, "SUB": "pod"}), "no subject"},
		{"unlisted subject", issuer.Token("node"), "not among"},
		{"control character", issuer.Token("pod\nadmin"), "control character"},
		{"long subject", issuer.Token("pod" + strings.Repeat("x", 600)), "longer than 512"},
		{"long token", issuer.Token("pod", claims{"pad": strings.Repeat("x", 64<<10)}), "longer than 65536"},
	} {
		subject, _, err := settings.Verify(t.Context(), c.token)
		if !errors.Is(err, authn.ErrUnauthenticated) || !strings.Contains(err.Error(), c.want) || subject != "" {
			t.Errorf("%s: got %q, %v; want %q", c.name, subject, err, c.want)
		} else if c.token != "" && strings.Contains(err.Error(), c.token) {
			t.Errorf("%s: the error quotes the token", c.name)
		}
	}
}

func TestLargeTokensAndRotation(t *testing.T) {
	issuer := authntest.NewIssuer(t)
	settings := prepared(t, authn.JWT{Issuer: issuer.URL})
	if issuer.Fetches() != 0 {
		t.Error("Prepare used the network")
	}
	for round := 1; round <= 2; round++ {
		for _, size := range []int{10_000, 32_768} {
			if _, _, err := settings.Verify(t.Context(), issuer.Token("pod", claims{"groups": strings.Repeat("g", size*3/4)})); err != nil {
				t.Fatal(err)
			}
		}
		if issuer.Fetches() != round {
			t.Errorf("%d fetches for %d keys", issuer.Fetches(), round)
		}
		issuer.Rotate()
	}
}

func TestWhichKeysCount(t *testing.T) {
	strong, weak := must(rsa.GenerateKey(rand.Reader, 2048)), must(rsa.GenerateKey(rand.Reader, 1024))
	_, edwards, _ := ed25519.GenerateKey(nil)
	payload := payloadFor("cluster", "")
	for name, c := range map[string]struct {
		key   jose.JSONWebKey
		token string
		valid bool
	}{
		"RS256":                {jose.JSONWebKey{Key: strong.Public()}, sign(jose.RS256, strong, payload), true},
		"PS512":                {jose.JSONWebKey{Key: strong.Public(), KeyID: "a"}, sign(jose.PS512, strong, payload), true},
		"EdDSA":                {jose.JSONWebKey{Key: edwards.Public()}, sign(jose.EdDSA, edwards, payload), true},
		"SPIFFE bundle":        {jose.JSONWebKey{Key: strong.Public(), Use: "jwt-svid"}, sign(jose.RS256, strong, payload), true},
		"another algorithm":    {jose.JSONWebKey{Key: strong.Public(), Algorithm: "PS256"}, sign(jose.RS256, strong, payload), false},
		"for encryption":       {jose.JSONWebKey{Key: strong.Public(), Use: "enc"}, sign(jose.RS256, strong, payload), false},
		"short":                {jose.JSONWebKey{Key: weak.Public()}, sign(jose.RS256, weak, payload), false},
		"published in private": {jose.JSONWebKey{Key: strong}, sign(jose.RS256, strong, payload), false},
		"a repeated claim":     {jose.JSONWebKey{Key: strong.Public()}, sign(jose.RS256, strong, payloadFor("cluster", `,"sub":"admin"`)), false},
	} {
		bystander, _, _ := ed25519.GenerateKey(nil)
		set := must(json.Marshal(map[string][]any{"keys": {map[string]string{"kty": "future"}, jose.JSONWebKey{Key: bystander}, c.key}}))
		_, _, err := prepared(t, authn.JWT{Issuer: "cluster", JWKSFile: written(t, set)}).Verify(t.Context(), c.token)
		if (err == nil) != c.valid {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestMisbehavingIssuer(t *testing.T) {
	honest := authntest.NewIssuer(t)
	document := func(issuer, keys string) string { return fmt.Sprintf(`{"issuer":%q,"jwks_uri":%q}`, issuer, keys) }
	for want, answer := range map[string]func(w http.ResponseWriter, self string){
		"status 302": func(w http.ResponseWriter, _ string) {
			w.Header().Set("Location", honest.URL+"/.well-known/openid-configuration")
			w.WriteHeader(http.StatusFound)
		},
		"is for the issuer": func(w http.ResponseWriter, _ string) { fmt.Fprint(w, document(honest.URL, honest.URL+"/keys")) },
		"must be a URL":     func(w http.ResponseWriter, self string) { fmt.Fprint(w, document(self, "keys")) },
		"not a JWK Set":     func(w http.ResponseWriter, self string) { fmt.Fprint(w, document(self, self)) },
		"is malformed":      func(w http.ResponseWriter, _ string) { fmt.Fprint(w, "<html>") },
		"more than 1048576": func(w http.ResponseWriter, self string) {
			fmt.Fprint(w, document(self, honest.URL+"/keys"), strings.Repeat(" ", 1<<20))
		},
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { answer(w, "http://"+r.Host) }))
		_, _, err := prepared(t, authn.JWT{Issuer: server.URL}).Verify(t.Context(), honest.Token("pod", claims{"iss": server.URL}))
		if !errors.Is(err, authn.ErrUnavailable) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
		server.Close()
	}
}

func TestPrepare(t *testing.T) {
	const https, plain = "https://issuer.example", "http://issuer.example"
	text := written(t, []byte("text"))
	for want, settings := range map[string]authn.JWT{
		"issuer is required":             {Audience: "a"},
		"audience is required":           {Issuer: https},
		"not both":                       {Issuer: https, Audience: "a", JWKSURL: https, JWKSFile: text},
		"subjects is empty":              {Issuer: https, Audience: "a", Subjects: lease.Patterns{}},
		"issuer: must be a URL":          {Issuer: "cluster", Audience: "a"},
		"issuer: plain http://":          {Issuer: plain, Audience: "a"},
		"jwks_url: plain http://":        {Issuer: https, Audience: "a", JWKSURL: plain},
		"not hold a password":            {Issuer: "https://user:pass@issuer.example", Audience: "a"},
		"ca_file: the file holds no PEM": {Issuer: https, Audience: "a", CAFile: text},
		"jwks_file: not a JWK Set":       {Issuer: https, Audience: "a", JWKSFile: text},
		"jwks_file: open":                {Issuer: https, Audience: "a", JWKSFile: text + ".missing"},
		"jwks_file: holds no public":     {Issuer: https, Audience: "a", JWKSFile: written(t, []byte(`{"keys":[{"kty":"oct","k":"c2VjcmV0"}]}`))},
	} {
		if err := settings.Prepare(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	prepared(t, authn.JWT{Issuer: plain, AllowPlaintext: true})
}

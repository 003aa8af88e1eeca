package oauth

import (
	"cmp"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"

	"github.com/leasegate/leasegate/exchangers"
	"github.com/leasegate/leasegate/secret"
)

const maxNonce = 1024

var base64URL = base64.RawURLEncoding

// prover makes DPoP proofs with one key, for one server.
type prover struct {
	key    secret.Value // the P-256 scalar, in base64url
	signer jose.Signer
	nonce  atomic.Pointer[string]
}

// newProver makes a key when it is given none.
func newProver(key secret.Value) (*prover, error) {
	unusable := &exchangers.Error{Failure: exchangers.Permanent, Problem: "the token's DPoP key is unusable"}
	private, err := proofKey(key)
	if err != nil {
		return nil, unusable
	}
	scalar, err := private.Bytes()
	if err != nil {
		return nil, unusable
	}
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.ES256, Key: private}, (&jose.SignerOptions{EmbedJWK: true}).WithType("dpop+jwt"))
	if err != nil {
		return nil, unusable
	}
	return &prover{key: secret.New(base64URL.EncodeToString(scalar)), signer: signer}, nil
}

func proofKey(key secret.Value) (*ecdsa.PrivateKey, error) {
	if key.IsZero() {
		return ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	}
	scalar, err := base64URL.DecodeString(key.Reveal())
	if err != nil {
		return nil, err
	}
	return ecdsa.ParseRawPrivateKey(elliptic.P256(), scalar)
}

type proof struct {
	ID        string `json:"jti"`
	Method    string `json:"htm"`
	URI       string `json:"htu"`
	IssuedAt  int64  `json:"iat"`
	TokenHash string `json:"ath,omitempty"`
	Nonce     string `json:"nonce,omitempty"`
}

func (p *prover) prove(request *http.Request, tokenHash string) error {
	claims := proof{
		ID: rand.Text(), Method: request.Method, IssuedAt: time.Now().Unix(), TokenHash: tokenHash,
		URI: request.URL.Scheme + "://" + cmp.Or(request.Host, request.URL.Host) + cmp.Or(request.URL.EscapedPath(), "/"),
	}
	if nonce := p.nonce.Load(); nonce != nil {
		claims.Nonce = *nonce
	}
	text, err := jwt.Signed(p.signer).Claims(claims).Serialize()
	if err != nil {
		return err
	}
	request.Header.Set("DPoP", text)
	return nil
}

// learnNonce keeps the reply's nonce, and reports whether it has one.
func (p *prover) learnNonce(response *http.Response) bool {
	nonce := response.Header.Get("DPoP-Nonce")
	if nonce == "" || len(nonce) > maxNonce {
		return false
	}
	p.nonce.Store(&nonce)
	return true
}

// Signer implements [exchangers.Signing], for tokens that DPoP binds.
func (*Client) Signer(token exchangers.Token) (exchangers.Signer, error) {
	if token.ProofKey.IsZero() {
		return nil, nil
	}
	prover, err := newProver(token.ProofKey)
	if err != nil {
		return nil, err
	}
	hash := sha256.Sum256([]byte(token.Value.Reveal()))
	return &boundToken{prover: prover, token: token.Value, hash: base64URL.EncodeToString(hash[:])}, nil
}

type boundToken struct {
	prover *prover
	token  secret.Value
	hash   string
}

func (b *boundToken) Sign(request *http.Request) error {
	request.Header.Set("Authorization", "DPoP "+b.token.Reveal())
	return b.prover.prove(request, b.hash)
}

func (b *boundToken) Observe(response *http.Response) (again bool) {
	return b.prover.learnNonce(response) && response.StatusCode == http.StatusUnauthorized &&
		slices.ContainsFunc(response.Header.Values("WWW-Authenticate"), func(challenge string) bool { return strings.Contains(challenge, useNonce) })
}

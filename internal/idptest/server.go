// Package idptest runs identity providers on loopback, for tests: the real
// zitadel/oidc, and strict fakes of the hosted ones.
//
// A fake checks every field and signature that its provider documents, and refuses
// any field that it does not. It shares no code with the exchangers.
package idptest

import (
	"crypto"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
)

const (
	jwtGrant      = "urn:ietf:params:oauth:grant-type:jwt-bearer"
	assertionType = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer"
	tokenType     = "urn:ietf:params:oauth:token-type:"
)

// Issued is what a token stands for.
type Issued struct {
	Client, User, Scope string
	// Claims is the claims request that the token met.
	Claims string
	// use is empty for a token that an API takes.
	use string
}

// Server is what all fakes share.
type Server struct {
	URL string

	mu     sync.Mutex
	tokens map[string]Issued
	seen   map[string]bool // jti
	forms  []url.Values
}

// answer is a status and a JSON body.
type answer struct {
	status int
	body   map[string]any
}

func refuse(code, why string) answer {
	status := http.StatusBadRequest
	if code == "invalid_client" {
		status = http.StatusUnauthorized
	}
	return answer{status, map[string]any{"error": code, "error_description": why}}
}

// start serves one endpoint. Its handler runs under the server's lock.
func start(t testing.TB, path string, handle func(*Server, *http.Request) answer) *Server {
	s := &Server{tokens: map[string]Issued{}, seen: map[string]bool{}}
	mux := http.NewServeMux()
	mux.HandleFunc("POST "+path, func(w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		defer s.mu.Unlock()
		reply := refuse("invalid_request", "the form is malformed, or there is a query")
		if r.ParseForm() == nil && r.URL.RawQuery == "" {
			s.forms = append(s.forms, r.PostForm)
			reply = handle(s, r)
		}
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(reply.status)
		_ = json.NewEncoder(w).Encode(reply.body)
	})
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	s.URL = server.URL
	return s
}

// Lookup says what an access token stands for, as an API would find.
func (s *Server) Lookup(token string) (Issued, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.find(token, "")
}

// Forms returns the form of each request so far.
func (s *Server) Forms() []url.Values {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.forms)
}

// SignIn returns a token of the user, whose audience is the client.
func (s *Server) SignIn(user, client string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.mint(Issued{Client: client, User: user, use: "user"})
}

// Recognize is [Server.SignIn] for a token that the test has made, such as a JWT.
func (s *Server) Recognize(token, user, client string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.tokens[token] = Issued{Client: client, User: user, use: "user"}
}

// Revoke ends tokens of any kind.
func (s *Server) Revoke(tokens ...string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.DeleteFunc(s.tokens, func(token string, _ Issued) bool { return slices.Contains(tokens, token) })
}

func (s *Server) find(token, use string) (Issued, bool) {
	issued, ok := s.tokens[token]
	return issued, ok && issued.use == use
}

func (s *Server) mint(issued Issued) string {
	token := rand.Text()
	s.tokens[token] = issued
	return token
}

func (s *Server) issue(issued Issued) answer {
	return answer{http.StatusOK, map[string]any{"access_token": s.mint(issued), "token_type": "Bearer", "expires_in": 3599}}
}

// only reports whether the form has no other fields than these, and each at most once.
func only(form url.Values, names ...string) bool {
	for name, values := range form {
		if !slices.Contains(names, name) || len(values) != 1 || values[0] == "" {
			return false
		}
	}
	return true
}

// rules is what a provider demands of a JWT.
type rules struct {
	key              crypto.PublicKey
	algorithm        jose.SignatureAlgorithm
	issuer, audience string
	lifetime         time.Duration
}

// assertion is a verified JWT.
type assertion struct {
	jwt.Claims
	Scope      string `json:"scope"`
	BoxSubType string `json:"box_sub_type"`
	header     jose.Header
}

func (s *Server) verify(text string, want rules) (a assertion, err error) {
	token, err := jwt.ParseSigned(text, []jose.SignatureAlgorithm{want.algorithm})
	if err != nil {
		return a, err
	}
	if err := token.Claims(want.key, &a); err != nil {
		return a, err
	}
	a.header = token.Headers[0]
	switch left := time.Until(a.Expiry.Time()); {
	case a.header.ExtraHeaders[jose.HeaderType] != "JWT":
		return a, fmt.Errorf("typ is not JWT")
	case want.audience != "" && !slices.Equal(a.Audience, jwt.Audience{want.audience}):
		return a, fmt.Errorf("aud is %q", a.Audience)
	case left <= 0 || left > want.lifetime || a.IssuedAt == nil:
		return a, fmt.Errorf("exp is %v away, or iat is missing", left)
	case a.ID != "" && s.seen[a.ID]:
		return a, fmt.Errorf("jti was used before")
	}
	s.seen[a.ID] = true
	return a, a.ValidateWithLeeway(jwt.Expected{Issuer: want.issuer}, 0)
}

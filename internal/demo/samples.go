package demo

import (
	"crypto/rand"
	"encoding/json"
	"net/http"
	"strings"
	"sync"
	"time"
)

const tokenLifetime = 3 * time.Second

// samples is the outside world: an identity provider, and an API that accepts its tokens.
type samples struct {
	clientSecret, apiKey string

	mu     sync.Mutex
	tokens map[string]sighting
	minted int
}

// sighting is what the API answers: whose token it saw, and which one.
type sighting struct {
	Identity string `json:"identity"`
	Serial   int    `json:"tokenNumber"`
	expires  time.Time
}

func newSamples() *samples {
	return &samples{clientSecret: "client-secret-" + rand.Text(), apiKey: "api-key-" + rand.Text(), tokens: map[string]sighting{}}
}

func (s *samples) handler() http.Handler {
	routes := http.NewServeMux()
	routes.HandleFunc("POST /oauth/token", s.mint)
	routes.HandleFunc("/crm/", s.crm)
	routes.HandleFunc("/models/", s.models)
	return routes
}

func (s *samples) mint(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	client, secret, _ := r.BasicAuth()
	if secret != s.clientSecret || r.PostFormValue("grant_type") != "client_credentials" {
		http.Error(w, `{"error":"invalid_client"}`, http.StatusUnauthorized)
		return
	}
	token := "token-" + rand.Text()
	s.mu.Lock()
	s.minted++
	s.tokens[token] = sighting{client, s.minted, time.Now().Add(tokenLifetime)}
	s.mu.Unlock()
	time.AfterFunc(tokenLifetime, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.tokens, token)
	})
	_ = json.NewEncoder(w).Encode(struct {
		Token     string  `json:"access_token"`
		Type      string  `json:"token_type"`
		ExpiresIn float64 `json:"expires_in"`
	}{token, "Bearer", tokenLifetime.Seconds()})
}

func (s *samples) crm(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	seen := s.tokens[strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")]
	s.mu.Unlock()
	switch {
	case time.Now().After(seen.expires):
		http.Error(w, "the token is unknown or has expired", http.StatusUnauthorized)
	case strings.HasSuffix(r.URL.Path, "/echo"):
		_, _ = w.Write([]byte(r.Header.Get("Authorization")))
	default:
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(seen)
	}
}

func (s *samples) models(w http.ResponseWriter, r *http.Request) {
	if r.Header.Get("X-Api-Key") != s.apiKey {
		http.Error(w, "wrong key", http.StatusUnauthorized)
		return
	}
	_, _ = w.Write([]byte(`{"models":["small","large"]}` + "\n"))
}

// leakedIn reports whether text holds a root secret or a live token.
func (s *samples) leakedIn(text string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	for token := range s.tokens {
		if strings.Contains(text, token) {
			return true
		}
	}
	return strings.Contains(text, s.clientSecret) || strings.Contains(text, s.apiKey)
}

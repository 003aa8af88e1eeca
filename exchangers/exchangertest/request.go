package exchangertest

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"sync"
	"testing"

	"github.com/leasegate/leasegate/exchangers"
	"github.com/leasegate/leasegate/secret"
)

// NewRequest returns a request as the gateway would make it, with an empty cache
// of steps and a transport that dials only loopback IP addresses.
func NewRequest(t testing.TB) exchangers.Request {
	transport := &http.Transport{DialContext: dialLoopback}
	t.Cleanup(transport.CloseIdleConnections)
	return exchangers.Request{Transport: transport, Steps: &steps{tokens: map[string]exchangers.Token{}}}
}

func dialLoopback(ctx context.Context, network, address string) (net.Conn, error) {
	if to, err := netip.ParseAddrPort(address); err != nil || !to.Addr().IsLoopback() {
		return nil, fmt.Errorf("a test may not dial %s", address)
	}
	return new(net.Dialer).DialContext(ctx, network, address)
}

// steps keeps tokens until they are forgotten.
type steps struct {
	mu     sync.Mutex
	tokens map[string]exchangers.Token
}

func (s *steps) Token(ctx context.Context, key secret.Value, mint func(context.Context) (exchangers.Token, error)) (exchangers.Token, error) {
	s.mu.Lock()
	token, cached := s.tokens[key.Reveal()]
	s.mu.Unlock()
	if cached {
		return token, nil
	}
	token, err := mint(ctx)
	if err == nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.tokens[key.Reveal()] = token
	}
	return token, err
}

func (s *steps) Forget(_ context.Context, key secret.Value) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.tokens, key.Reveal())
}

// Mint validates an exchanger and mints with it, as the gateway would. Any error ends the test.
func Mint(t testing.TB, exchanger exchangers.Exchanger, req exchangers.Request) exchangers.Token {
	t.Helper()
	if validator, ok := exchanger.(exchangers.Validator); ok {
		if err := validator.Validate(); err != nil {
			t.Fatalf("Validate: %v", err)
		}
	}
	token, err := exchanger.Exchange(t.Context(), req)
	if err != nil {
		t.Fatalf("Exchange: %v", err)
	}
	return token
}

// Fail mints, and ends the test unless that fails with an [*exchangers.Error] of the given class.
func Fail(t testing.TB, exchanger exchangers.Exchanger, req exchangers.Request, want exchangers.Failure) *exchangers.Error {
	t.Helper()
	token, err := exchanger.Exchange(t.Context(), req)
	failure := failed(t, token, err)
	if failure.Failure != want {
		t.Fatalf("%q has class %d, want %d", failure, failure.Failure, want)
	}
	return failure
}

func failed(t testing.TB, token exchangers.Token, err error) *exchangers.Error {
	t.Helper()
	failure, ok := errors.AsType[*exchangers.Error](err)
	if !ok {
		t.Fatalf("Exchange returned the error %v, want an *exchangers.Error", err)
	}
	if failure.Problem == "" || !token.Value.IsZero() {
		t.Fatalf("a failure must name its problem and come with no token: %#v", failure)
	}
	return failure
}

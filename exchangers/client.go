package exchangers

import (
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/leasegate/leasegate/secret"
)

const (
	// MaxReply is the most that is read of a provider's reply, after decompression.
	MaxReply = 1 << 20
	// MaxToken is the length of the longest token that is accepted.
	MaxToken = 64 << 10
)

// Client returns an HTTP client that is safe to send a secret with. It follows
// no redirect, and reading more than [MaxReply] bytes of a reply fails.
func (r Request) Client() *http.Client {
	base := http.DefaultTransport
	if r.Transport != nil {
		base = r.Transport
	}
	return &http.Client{
		Transport:     boundedTransport{base},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

// Call sends a request with [Request.Client] and decodes a successful JSON reply
// into reply. It fails only with an [*Error].
func (r Request) Call(call *http.Request, reply any) error {
	response, err := r.Client().Do(call)
	if err != nil {
		return Unreachable(err)
	}
	defer response.Body.Close()
	if response.StatusCode/100 != 2 {
		return Refused(response)
	}
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return Unreachable(err)
	}
	if json.Unmarshal(body, reply) != nil {
		return Unreadable()
	}
	return nil
}

// NewToken checks what a provider issued: it refuses a token that is missing,
// has expired or could not go in a header. A lifetime of zero is unknown.
func NewToken(value string, lifetime time.Duration) (Token, error) {
	switch {
	case value == "":
		return Token{}, Unreadable()
	case len(value) > MaxToken:
		return Token{}, &Error{Failure: Permanent, Problem: "the provider's token is longer than 64 KiB"}
	case strings.ContainsFunc(value, func(r rune) bool { return r < ' ' || r > '~' }):
		return Token{}, &Error{Failure: Permanent, Problem: "the provider's token has characters that cannot go in a header"}
	case lifetime < 0:
		return Token{}, &Error{Problem: "the provider's token has already expired", Hint: "check the clocks of the gateway and the provider"}
	}
	return Token{Value: secret.New(value), Lifetime: lifetime}, nil
}

type boundedTransport struct{ base http.RoundTripper }

func (t boundedTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := t.base.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	response.Body = http.MaxBytesReader(nil, response.Body, MaxReply)
	return response, nil
}

package exchangers

import (
	"encoding/json"
	"io"
	"net/http"
)

// MaxReply is the most that is read of a provider's reply, after decompression.
const MaxReply = 1 << 20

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

type boundedTransport struct{ base http.RoundTripper }

func (t boundedTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := t.base.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	response.Body = http.MaxBytesReader(nil, response.Body, MaxReply)
	return response, nil
}

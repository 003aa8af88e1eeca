package crp

import (
	"errors"
	"net/http"
	"net/url"
	"strings"
)

// HTTPClient returns a client for the leased service. It takes a path, as in
// Get("/contacts"), which keeps the lease ID out of errors, or a URL under the
// handle's ProxyBaseURL, as in a Link header. It refuses any other URL, and
// follows no redirect.
func (h *Held) HTTPClient() *http.Client {
	client := h.client.httpClient()
	next := client.Transport
	if next == nil {
		next = http.DefaultTransport
	}
	// A timeout that suits calls to the provider would cut a stream short.
	client.Transport, client.Timeout = &leaseTransport{h, next}, 0
	return client
}

type leaseTransport struct {
	held *Held
	next http.RoundTripper
}

func (t *leaseTransport) RoundTrip(original *http.Request) (*http.Response, error) {
	target, err := t.held.resolve(original.URL)
	if err != nil {
		if original.Body != nil {
			original.Body.Close()
		}
		return nil, err
	}
	request := original.Clone(original.Context())
	request.URL, request.Host = target, ""
	if session := t.held.Handle.SessionToken; session != "" && request.Header.Get("Authorization") == "" {
		request.Header.Set("Authorization", "Bearer "+session)
	}
	return t.next.RoundTrip(request)
}

func (h *Held) resolve(asked *url.URL) (*url.URL, error) {
	if err := h.Err(); err != nil {
		return nil, err
	}
	base, text := strings.TrimSuffix(h.Handle.ProxyBaseURL, "/"), asked.String()
	if asked.Scheme == "" && asked.Host == "" {
		text = base + "/" + strings.TrimPrefix(text, "/")
	}
	rest, under := strings.CutPrefix(text, base)
	target, err := url.Parse(text)
	if err != nil || !under || rest != "" && rest[0] != '/' && rest[0] != '?' {
		return nil, errors.New("the URL is outside the lease")
	}
	return target, nil
}

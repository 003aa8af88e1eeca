package login_test

import (
	"io"
	"net/http"
	"strings"
	"testing"
	"time"
)

// lateBody runs a function when the gateway asks for the body.
type lateBody struct {
	io.Reader
	first func()
}

func (b *lateBody) Read(p []byte) (int, error) {
	if b.first != nil {
		b.first()
		b.first = nil
	}
	return b.Reader.Read(p)
}

func TestALeaseThatEndsWhileItsValueIsAwaitedAdmitsNothing(t *testing.T) {
	onBothRevisions(t, func(t *testing.T, f *fleet, revision string) {
		payer := f.logIn(revision, f.delegate(grant{Scopes: []string{"read", "write"}, Constraints: object{"maxTransactionValue": 100}}))
		body := &lateBody{strings.NewReader(`{"amount": 5}`), func() { f.advance(48 * time.Hour) }}
		req, err := http.NewRequestWithContext(t.Context(), http.MethodPost, f.url("/api/v1/proxy/t/"+payer.use("pay").Lease.ID+"/payments"), body)
		if err != nil {
			t.Fatal(err)
		}
		req.Header = http.Header{"Content-Type": {"application/json"}, "Expect": {"100-continue"}}
		reply, err := (&http.Transport{ExpectContinueTimeout: time.Hour, DisableKeepAlives: true}).RoundTrip(req)
		if err != nil {
			t.Fatal(err)
		}
		defer reply.Body.Close()
		if reply.StatusCode != http.StatusForbidden || f.reached.Load() != 0 {
			t.Errorf("got %s, and %d requests reached the upstream", reply.Status, f.reached.Load())
		}
	})
}

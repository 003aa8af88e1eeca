// Package exchangertest checks that an exchanger keeps the contract that the
// gateway relies on: it returns when its context ends, bounds what it reads,
// follows no redirect, never retries, keeps secrets and the provider's words out of
// its errors, and tells permanent, passing and throttled failures apart.
//
// Each fault is played at each step of the exchanger's flow, by a provider on
// loopback. Nothing else can be dialed.
package exchangertest

import (
	"compress/gzip"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/leasegate/leasegate/exchangers"
	"github.com/leasegate/leasegate/secret"
)

// Subject describes an exchanger that calls a provider.
type Subject struct {
	// New returns an exchanger that sends all its requests to provider or below it.
	// If it has a use for a password, it uses the one given.
	New func(provider exchangers.URL, password secret.Value) exchangers.Exchanger
	// Issue writes the provider's successful reply, for any step of the flow.
	// Left out, it is a standard OAuth reply.
	Issue func(w http.ResponseWriter, r *http.Request, token string)
}

// canary is in every secret and every word of the provider's, and must be in no error.
const canary = "canary7d41"

// Run checks the whole contract, in subtests.
func Run(t *testing.T, subject Subject) {
	if subject.Issue == nil {
		subject.Issue = func(w http.ResponseWriter, _ *http.Request, token string) {
			writeJSON(w, http.StatusOK, map[string]any{"access_token": token, "token_type": "Bearer", "expires_in": 3600})
		}
	}
	var steps int
	t.Run("mints", func(t *testing.T) {
		s := subject.start(t, 0, nil)
		if token := Mint(t, s.exchanger, s.req); token.Value.Reveal() != canary+"-token" || token.Lifetime < 0 {
			t.Fatal("the token is not the one that the provider issued")
		}
		steps = int(s.calls.Load())
	})
	t.Run("mints concurrently", func(t *testing.T) {
		s := subject.start(t, 0, nil)
		var all sync.WaitGroup
		for range 8 {
			all.Go(func() {
				if _, err := s.exchanger.Exchange(t.Context(), s.req); err != nil {
					t.Error(err)
				}
			})
		}
		all.Wait()
	})
	t.Run("provider is down", func(t *testing.T) {
		s := subject.start(t, 0, nil)
		s.server.Close()
		_ = Fail(t, s.exchanger, s.req, exchangers.Passing)
	})
	for step := 1; step <= steps; step++ {
		t.Run(fmt.Sprint("step ", step), func(t *testing.T) {
			at := faultsAt{subject, step}
			t.Run("returns when its context ends", at.deadlines)
			t.Run("bounds its reads", at.boundedReads)
			t.Run("follows no redirect", at.redirects)
			t.Run("classifies refusals", at.refusals)
			t.Run("refuses a bad token", at.badTokens)
		})
	}
}

// scene is an exchanger and its provider.
type scene struct {
	exchanger exchangers.Exchanger
	req       exchangers.Request
	server    *httptest.Server
	calls     atomic.Int32
}

// start has fault answer from the given step on, or never when that is zero.
func (subject Subject) start(t *testing.T, step int, fault http.HandlerFunc) *scene {
	s := &scene{req: NewRequest(t)}
	s.server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if call := int(s.calls.Add(1)); step > 0 && call >= step {
			fault(w, r)
		} else {
			subject.Issue(w, r, canary+"-token")
		}
	}))
	t.Cleanup(s.server.Close)
	s.exchanger = subject.New(exchangers.URL(s.server.URL), secret.New(canary+"-password"))
	if delegated, ok := s.exchanger.(exchangers.Delegated); ok && delegated.NeedsSubject() {
		s.req.SubjectToken = secret.New(canary + "-user")
	}
	return s
}

type faultsAt struct {
	subject Subject
	step    int
}

// play returns the failure that fault causes, having checked what holds for all of them.
func (at faultsAt) play(ctx context.Context, t *testing.T, fault http.HandlerFunc) *exchangers.Error {
	t.Helper()
	s := at.subject.start(t, at.step, fault)
	token, err := s.exchanger.Exchange(ctx, s.req)
	failure := failed(t, token, err)
	if shown := fmt.Sprintf("%v %#v", err, *failure); strings.Contains(shown, canary) {
		t.Errorf("the error quotes a secret or the provider: %s", shown)
	}
	if calls := int(s.calls.Load()); calls != at.step {
		t.Errorf("the provider got %d requests, want %d: retrying is the gateway's job", calls, at.step)
	}
	return failure
}

func (at faultsAt) deadlines(t *testing.T) {
	for _, midBody := range []bool{false, true} {
		ctx, cancel := context.WithCancel(t.Context())
		failure := at.play(ctx, t, func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			if midBody {
				fmt.Fprint(w, "{")
				_ = http.NewResponseController(w).Flush()
			}
			cancel()
			select {
			case <-r.Context().Done():
			case <-time.After(time.Minute):
				t.Error("the request outlived its context")
			}
		})
		cancel()
		if failure.Failure != exchangers.Passing {
			t.Errorf("%q is not a passing failure", failure)
		}
	}
}

// boundedReads pads a sound reply, which only a reader with no bound gets to the end of.
func (at faultsAt) boundedReads(t *testing.T) {
	for _, compressed := range []bool{false, true} {
		_ = at.play(t.Context(), t, func(w http.ResponseWriter, r *http.Request) {
			sound := httptest.NewRecorder()
			at.subject.Issue(sound, r, canary)
			var body io.Writer = w
			if compressed {
				w.Header().Set("Content-Encoding", "gzip")
				zipped := gzip.NewWriter(w)
				defer zipped.Close()
				body = zipped
			}
			fmt.Fprint(body, strings.Repeat(" ", 2*exchangers.MaxReply), sound.Body)
		})
	}
}

func (at faultsAt) redirects(t *testing.T) {
	for _, status := range []int{301, 302, 303, 307, 308} {
		failure := at.play(t.Context(), t, func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path != "/"+canary {
				http.Redirect(w, r, "/"+canary, status)
			}
		})
		if failure.Failure != exchangers.Permanent {
			t.Errorf("%q is not a permanent failure", failure)
		}
	}
}

func (at faultsAt) refusals(t *testing.T) {
	for status, want := range map[int]exchangers.Failure{
		400: exchangers.Permanent, 401: exchangers.Permanent, 404: exchangers.Permanent, 429: exchangers.Throttled,
		408: exchangers.Passing, 500: exchangers.Passing, 503: exchangers.Passing,
	} {
		for _, asJSON := range []bool{false, true} {
			failure := at.play(t.Context(), t, func(w http.ResponseWriter, r *http.Request) {
				w.Header().Set("Retry-After", "60")
				echo(w, r, status, asJSON)
			})
			if failure.Failure != want {
				t.Errorf("status %d has class %d, want %d", status, failure.Failure, want)
			}
			if (status == 429 || status == 503) && failure.RetryAfter != time.Minute {
				t.Errorf("status %d with Retry-After: 60 gives a pause of %v", status, failure.RetryAfter)
			}
		}
	}
}

func (at faultsAt) badTokens(t *testing.T) {
	for _, token := range []string{"", canary + "\r\nX-Injected: yes", canary + strings.Repeat("a", exchangers.MaxToken)} {
		_ = at.play(t.Context(), t, func(w http.ResponseWriter, r *http.Request) { at.subject.Issue(w, r, token) })
	}
	for _, asJSON := range []bool{false, true} {
		_ = at.play(t.Context(), t, func(w http.ResponseWriter, r *http.Request) { echo(w, r, http.StatusOK, asJSON) })
	}
	_ = at.play(t.Context(), t, func(w http.ResponseWriter, _ *http.Request) {
		if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
			fmt.Fprint(conn, canary+" is not HTTP\r\n\r\n")
			conn.Close()
		}
	})
}

// echo sends the whole request back wherever a provider might put text.
func echo(w http.ResponseWriter, r *http.Request, status int, asJSON bool) {
	dump, _ := httputil.DumpRequest(r, true)
	text := canary + " " + string(dump)
	if asJSON {
		writeJSON(w, status, map[string]any{"error": canary, "error_description": text, "error_uri": text, "message": text, "claims": text})
	} else {
		http.Error(w, text, status)
	}
}

func writeJSON(w http.ResponseWriter, status int, body map[string]any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body)
}

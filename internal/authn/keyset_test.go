package authn

import (
	"context"
	"errors"
	"os"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/leasegate/leasegate/internal/authn/authntest"
)

// remote is an issuer whose keys take a moment to fetch, without a network, so that time can be simulated.
type remote struct {
	*authntest.Issuer
	t        *testing.T
	settings *JWT
	fetches  atomic.Int64
	down     atomic.Bool
}

const latency = 100 * time.Millisecond

func withRemote(t *testing.T, test func(*testing.T, *remote)) {
	synctest.Test(t, func(t *testing.T) {
		r := &remote{Issuer: authntest.NewOfflineIssuer(t, "cluster"), t: t}
		r.settings = &JWT{Issuer: r.URL, Audience: authntest.Audience, JWKSFile: r.JWKSFile()}
		if err := r.settings.Prepare(); err != nil {
			t.Fatal(err)
		}
		r.settings.keys = newKeySet(r.read, urlKeysFreshFor)
		test(t, r)
		time.Sleep(fetchTimeout)
	})
}

func (r *remote) read(ctx context.Context) ([]byte, error) {
	r.fetches.Add(1)
	if r.down.Load() {
		<-ctx.Done()
		return nil, ctx.Err()
	}
	time.Sleep(latency)
	return r.JWKS(), nil
}

func (r *remote) expect(token string, want error) {
	r.t.Helper()
	if _, _, err := r.settings.Verify(r.t.Context(), token); !errors.Is(err, want) {
		r.t.Errorf("got %v, want %v", err, want)
	}
}

func (r *remote) expectFetches(most int64) {
	r.t.Helper()
	if n := r.fetches.Load(); n > most {
		r.t.Errorf("%d fetches, want at most %d", n, most)
	}
}

func (r *remote) lastingToken() string {
	return r.Token("pod", authntest.Claims{"exp": time.Now().Add(24 * time.Hour).Unix()})
}

func TestCallersShareEachFetch(t *testing.T) {
	withRemote(t, func(_ *testing.T, r *remote) {
		for round := range int64(2) {
			var callers sync.WaitGroup
			for range 50 {
				token := r.Token("pod")
				callers.Go(func() { r.expect(token, nil) })
			}
			callers.Wait()
			r.expectFetches(round + 1)
			r.Rotate()
		}
	})
}

func TestUnknownKeysCauseNoStormAndNoLockOut(t *testing.T) {
	withRemote(t, func(t *testing.T, r *remote) {
		stranger := authntest.NewOfflineIssuer(t, r.URL)
		flood := func(d time.Duration) {
			for end := time.Now().Add(d); time.Now().Before(end); time.Sleep(50 * time.Millisecond) {
				stranger.Rotate()
				r.expect(stranger.Token("pod"), ErrUnauthenticated)
			}
		}
		flood(10 * time.Second)
		r.expectFetches(5)
		r.Rotate()
		flood(refetchInterval + latency)
		r.expect(r.Token("pod"), nil)
	})
}

func TestUnacceptableTokensFetchNothing(t *testing.T) {
	withRemote(t, func(_ *testing.T, r *remote) {
		r.expect(r.Token("pod", authntest.Claims{"aud": "other"}), ErrUnauthenticated)
		r.expectFetches(0)
	})
}

func TestWithdrawnKeyEndsCachedTokens(t *testing.T) {
	withRemote(t, func(_ *testing.T, r *remote) {
		token := r.Token("pod")
		r.expect(token, nil)
		r.Rotate()
		time.Sleep(urlKeysFreshFor)
		r.expect(token, nil)
		r.WithdrawOldKeys()
		time.Sleep(urlKeysFreshFor)
		r.expect(token, ErrUnauthenticated)
	})
}

func TestCachedTokenExpires(t *testing.T) {
	withRemote(t, func(t *testing.T, r *remote) {
		token := r.Token("pod", authntest.Claims{"exp": time.Now().Unix() + 10})
		first, _ := r.settings.alone().verify(t.Context(), token)
		if again, _ := r.settings.alone().verify(t.Context(), token); first == nil || again != first {
			t.Error("the token was verified twice")
		}
		time.Sleep(10 * time.Second)
		r.expect(token, ErrUnauthenticated)
	})
}

func TestOutage(t *testing.T) {
	withRemote(t, func(t *testing.T, r *remote) {
		token := r.lastingToken()
		r.expect(token, nil)
		r.down.Store(true)
		time.Sleep(urlKeysFreshFor)
		r.expect(token, nil)

		time.Sleep(refetchInterval)
		before := time.Now()
		if r.expect(r.lastingToken(), nil); time.Since(before) > 0 {
			t.Error("a caller waited for an issuer known to be down")
		}
		r.Rotate()
		r.expect(r.lastingToken(), ErrUnavailable)

		time.Sleep(maxKeyAge)
		r.fetches.Store(0)
		for range 100 {
			r.expect(token, ErrUnavailable)
		}
		r.expectFetches(1)

		r.down.Store(false)
		time.Sleep(refetchInterval)
		r.expect(token, nil)
	})
}

func TestCallerWhoGivesUpSpoilsNoFetch(t *testing.T) {
	withRemote(t, func(t *testing.T, r *remote) {
		ctx, cancel := context.WithTimeout(t.Context(), latency/2)
		defer cancel()
		if _, _, err := r.settings.Verify(ctx, r.Token("pod")); !errors.Is(err, ErrUnavailable) {
			t.Error(err)
		}
		r.expect(r.Token("pod"), nil)
		r.expectFetches(1)
	})
}

func TestKeyFileIsFollowed(t *testing.T) {
	withRemote(t, func(t *testing.T, r *remote) {
		if err := r.settings.Prepare(); err != nil {
			t.Fatal(err)
		}
		old := r.Token("pod")
		r.expect(old, nil)
		r.Rotate()
		r.WithdrawOldKeys()
		if err := os.WriteFile(r.settings.JWKSFile, r.JWKS(), 0o600); err != nil {
			t.Fatal(err)
		}
		time.Sleep(fileKeysFreshFor)
		r.expect(old, ErrUnauthenticated)
		r.expect(r.Token("pod"), nil)
	})
}

package exchangers

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"
)

func TestPauseAskedFor(t *testing.T) {
	now := time.Unix(1_800_000_000, 0).UTC()
	for _, c := range []struct {
		header http.Header
		want   time.Duration
	}{
		{http.Header{"Retry-After": {"60"}}, time.Minute},
		{http.Header{"Retry-After": {now.Add(2 * time.Minute).Format(http.TimeFormat)}}, 2 * time.Minute},
		{http.Header{"Retry-After": {now.Add(-time.Minute).Format(http.TimeFormat)}}, 0},
		{http.Header{"Retry-After": {"99999999999999999999"}}, time.Hour},
		{http.Header{"Retry-After": {"-1"}}, 0},
		{http.Header{"X-Ratelimit-Remaining": {"0"}, "X-Ratelimit-Reset": {"1800000030"}}, 30 * time.Second},
		{http.Header{"X-Ratelimit-Remaining": {"9"}, "X-Ratelimit-Reset": {"1800000030"}}, 0},
	} {
		if got := pauseAskedFor(c.header, now); got != c.want {
			t.Errorf("%v asks for %v, want %v", c.header, got, c.want)
		}
	}
}

func ExampleRequest_Call() {
	provider := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Retry-After", "60")
		http.Error(w, "too many logins with the password hunter2", http.StatusForbidden)
	}))
	defer provider.Close()

	login, _ := http.NewRequest(http.MethodPost, provider.URL, nil)
	var reply struct{ Token string }
	failure := Request{}.Call(login, &reply).(*Error) //nolint:errorlint // Call fails with nothing else
	fmt.Println(failure, failure.Failure == Throttled, failure.RetryAfter)
	// Output: the provider answered 403 true 1m0s
}

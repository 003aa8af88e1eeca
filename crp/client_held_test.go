package crp_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/leasegate/leasegate/crp"
)

// hold takes a lease of a minute, whose renewals are answered by renew at the lease's age.
func hold(t *testing.T, renew func(age time.Duration, r *http.Request) string) (*crp.Held, *provider) {
	t.Helper()
	start := time.Now()
	p := &provider{answer: func(w http.ResponseWriter, r *http.Request, body string) {
		switch {
		case strings.HasSuffix(r.URL.Path, "/moved"):
			http.Redirect(w, r, proxyBase+"/here", http.StatusFound)
		case strings.Contains(body, `"renew"`):
			fmt.Fprint(w, renew(time.Since(start), r))
		default:
			fmt.Fprint(w, granted)
		}
	}}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	held, err := p.client().Hold(ctx, crp.UseParams{Service: "crm", TTL: new(int64(60))})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { held.Close() })
	return held, p
}

func renewing(time.Duration, *http.Request) string { return granted }

func TestHeldRenewsUntilClosed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		held, p := hold(t, renewing)
		time.Sleep(10*time.Minute + time.Second)
		if err := errors.Join(held.Err(), held.Close(), held.Close()); err != nil {
			t.Error(err)
		}
		time.Sleep(time.Hour)
		renewals, releases := p.sent(`"renew","leaseId":"`+leaseID+`","ttl":60`), p.sent(`"release"`)
		if len(renewals) != 20 || len(releases) != 1 || len(p.sent("consumer-token")) != 1 {
			t.Errorf("sent %q", p.requests)
		}
		if _, err := held.HTTPClient().Get("/contacts"); !errors.Is(err, crp.ErrReleased) {
			t.Errorf("after Close: %v", err)
		}
	})
}

func TestHeldOutlastsTrouble(t *testing.T) {
	for name, trouble := range map[string]func(*http.Request) string{
		"errors":  func(*http.Request) string { return refused(crp.InternalError, "") },
		"denials": func(*http.Request) string { return refused(crp.PolicyDenied, "") },
		"silence": func(r *http.Request) string { <-r.Context().Done(); return "" },
	} {
		synctest.Test(t, func(t *testing.T) {
			var recovered time.Duration
			held, p := hold(t, func(age time.Duration, r *http.Request) string {
				if age < 55*time.Second {
					return trouble(r)
				} else if recovered == 0 {
					recovered = age
				}
				return granted
			})
			time.Sleep(2 * time.Minute)
			synctest.Wait()
			if attempts := len(p.sent(`"renew"`)); held.Err() != nil || recovered >= time.Minute || attempts > 15 {
				t.Errorf("%s: %v; renewed at %s, after %d attempts", name, held.Err(), recovered, attempts)
			}
		})
	}
}

func TestHeldAnnouncesApprovalForRenewal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := &provider{answer: func(w http.ResponseWriter, _ *http.Request, body string) {
			if strings.Contains(body, `"renew"`) {
				fmt.Fprint(w, refused(crp.RequireApproval, `"approvalId":"ap1","retryAfter":5`))
			} else {
				fmt.Fprint(w, granted)
			}
		}}
		client, announced := p.client(), ""
		client.AwaitApproval = func(pending *crp.Error) { announced += pending.Data.ApprovalID }
		held, err := client.Hold(t.Context(), crp.UseParams{})
		if err != nil {
			t.Fatal(err)
		}
		defer held.Close()
		if <-held.Done(); announced != "ap1" || len(p.sent(`"renew"`)) < 6 {
			t.Errorf("announced %q, and sent %q", announced, p.requests)
		}
	})
}

func TestHeldEnds(t *testing.T) {
	for _, c := range []struct {
		code         crp.Code
		data         string
		endsAt       time.Duration
		mostAttempts int
	}{
		{crp.LeaseNotFound, "", 30 * time.Second, 1},
		{crp.Quarantine, "", 30 * time.Second, 1},
		{crp.LeaseNotRenewable, "", time.Minute, 1},
		{crp.RateLimited, `"retryAfter":20`, time.Minute, 3},
		{crp.InternalError, "", time.Minute, 20},
	} {
		synctest.Test(t, func(t *testing.T) {
			start := time.Now()
			held, p := hold(t, func(time.Duration, *http.Request) string { return refused(c.code, c.data) })
			<-held.Done()
			age, attempts := time.Since(start).Truncate(time.Second), len(p.sent(`"renew"`))
			if !errors.Is(held.Err(), c.code) || age != c.endsAt || attempts > c.mostAttempts || len(p.sent("crp/use")) != 1 {
				t.Errorf("%v: ended at %s after %d attempts, with %v", c.code, age, attempts, held.Err())
			}
		})
	}
}

func TestHeldClientStaysInsideTheLease(t *testing.T) {
	held, p := hold(t, renewing)
	for asked, want := range map[string]string{
		"/o/a%2Fb?q=1":          "/o/a%2Fb?q=1",
		"contacts":              "/contacts",
		"/moved":                "/moved",
		proxyBase + "/page?n=2": "/page?n=2",
		proxyBase + "0/x":       "",
		"//elsewhere.test/x":    "",
		"http://elsewhere.test": "",
	} {
		p.requests = nil
		response, err := held.HTTPClient().Get(asked)
		if want == "" {
			if err == nil || len(p.requests) > 0 {
				t.Errorf("%s: sent %q", asked, p.requests)
			}
			continue
		}
		if err != nil || len(p.requests) != 1 || p.requests[0] != "GET "+proxyBase+want+" Bearer session-token" {
			t.Fatalf("%s: %v; sent %q", asked, err, p.requests)
		}
		response.Body.Close()
	}

	ended, cancel := context.WithCancel(t.Context())
	cancel()
	request, _ := http.NewRequestWithContext(ended, http.MethodGet, "/contacts", nil)
	if _, err := held.HTTPClient().Do(request); err == nil || strings.Contains(err.Error(), leaseID) {
		t.Errorf("the error is %v", err)
	}
}

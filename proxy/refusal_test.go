package proxy_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/leasegate/leasegate/internal/audit"
	"github.com/leasegate/leasegate/internal/gatewaytest"
	"github.com/leasegate/leasegate/internal/redistest"
	"github.com/leasegate/leasegate/internal/testenv"
)

const formHead = "POST $P/ HTTP/1.1\r\nHost: gateway\r\nContent-Type: application/x-www-form-urlencoded\r\n"

func TestRefusalsBeforeAdmissionAreAudited(t *testing.T) {
	onBothServers(t, func(t *testing.T, on wire) {
		record, _ := recorder()
		f := start(t, on, setup{upstream: record})
		for i, c := range [][2]string{
			{"malformed_request", "GET $P/?a#b HTTP/1.1\r\nHost: gateway\r\n\r\n"},
			{"lease_in_path", "GET $P$P HTTP/1.1\r\nHost: gateway\r\n\r\n"},
			{"method_override", "GET $P/?_method=A&_method=B&_method=C&_method=D&_method=E&_method=F&_method=G&_method=H&_method=I HTTP/1.1\r\nHost: gateway\r\n\r\n"},
			{"request_broken", formHead + "Transfer-Encoding: chunked\r\n\r\nnot a chunk\r\n"},
		} {
			_, replies := f.dial(c[1])
			f.refused(f.readFrom(replies), http.StatusBadRequest, c[0])
			records := f.records(audit.Refusal)
			if len(records) != i+1 {
				t.Fatalf("%s is not audited", c[0])
			}
			same(f, "audited", fmt.Sprint(records[i].Decision, " ", records[i].Service), c[0]+" api")
			same(f, "the record holds the lease's ID", strings.Contains(records[i].Path, f.handle.Lease.ID), false)
		}
		same(f, "requests upstream", f.reached.Load(), 0)
	})
}

func TestFormIsNotAwaitedWithoutALease(t *testing.T) {
	f := start(t, direct, setup{})
	f.revoke()
	_, replies := f.dial(formHead + "Content-Length: 60000\r\n\r\n")
	f.refused(f.readFrom(replies), http.StatusForbidden, "")
}

func TestCallThatOutlivesTheStoreMayBeTriedAgain(t *testing.T) {
	t.Parallel()
	redis := redistest.Start(t)
	arrived := make(chan bool)
	services := servicesFor(t, func(_ http.ResponseWriter, r *http.Request) {
		close(arrived)
		<-r.Context().Done()
	})
	f := &fixture{T: t, client: newClient(t, false), gateway: gatewaytest.Start(t, services, gatewaytest.WithRedis(redis.URL()))}
	f.handle = f.gateway.Use(t, useAPI)
	_, replies := f.dial("GET $P/ HTTP/1.1\r\nHost: gateway\r\n\r\n")
	<-arrived
	redis.Kill()
	a := f.readFrom(replies)
	f.refused(a, http.StatusServiceUnavailable, "store_unavailable")
	same(f, "Retry-After", a.Header.Get("Retry-After"), "1")
}

func TestBodyThatTheUpstreamRefusesIsNotAskedFor(t *testing.T) {
	onEveryWire(t, setup{upstream: func(w http.ResponseWriter, _ *http.Request) {
		time.Sleep(100 * time.Millisecond) // time for a gateway that does not wait to show it
		w.WriteHeader(http.StatusRequestEntityTooLarge)
	}}, func(f *fixture) {
		// The gateway waits only so long, which a busy machine may exceed.
		testenv.Eventually(f, "the refusal comes without 100 Continue", func() bool {
			conn, replies := f.dial("PUT $P/ HTTP/1.1\r\nHost: gateway\r\nExpect: 100-continue\r\nContent-Length: 2000000\r\n\r\n")
			defer conn.Close()
			return f.readFrom(replies).StatusCode == http.StatusRequestEntityTooLarge
		})
	})
}

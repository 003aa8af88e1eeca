package proxy_test

import (
	"cmp"
	"crypto/tls"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/leasegate/leasegate/crp"
	"github.com/leasegate/leasegate/internal/audit"
	"github.com/leasegate/leasegate/internal/authn/authntest"
	"github.com/leasegate/leasegate/internal/testenv"
	"github.com/leasegate/leasegate/proxy"
)

// rejectFirstToken answers 401 to the first token, and to any other with the body and the first token.
func rejectFirstToken(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	if r.Header.Get("Authorization") == "Bearer "+token(1) {
		http.Error(w, "expired", http.StatusUnauthorized)
		return
	}
	_, _ = io.WriteString(w, string(body)+token(1))
}

func TestRejectedTokenIsReplaced(t *testing.T) {
	small, large := strings.Repeat("x", 64<<10), strings.Repeat("x", 64<<10+1)
	for _, c := range []struct {
		name, method, body, header string
		unsized, retried           bool
	}{
		{name: "GET", method: http.MethodGet, retried: true},
		{name: "small PUT", method: http.MethodPut, body: small, retried: true},
		{name: "small unsized PUT", method: http.MethodPut, body: small, unsized: true, retried: true},
		{name: "small PUT with Expect", method: http.MethodPut, body: small, header: "Expect: 100-continue", retried: true},
		{name: "large PUT", method: http.MethodPut, body: large},
		{name: "large unsized PUT", method: http.MethodPut, body: large, unsized: true},
		{name: "POST", method: http.MethodPost, body: "x"},
		{name: "GET that asks to be a POST", method: http.MethodGet, header: "X-HTTP-Method: POST"},
	} {
		t.Run(c.name, func(t *testing.T) {
			onEveryWire(t, setup{upstream: rejectFirstToken}, func(f *fixture) {
				body := io.Reader(strings.NewReader(c.body))
				if c.unsized {
					body = unsized(c.body)
				}
				a := f.send(f.request(c.method, "/", body, cmp.Or(c.header, "Accept: */*")))
				if c.retried {
					same(f, "reply", a.body, c.body+masked(token(1)))
				} else {
					same(f, "reply", fmt.Sprint(a.StatusCode, a.body), "401expired\n")
					same(f, "the next request", f.get("/").body, masked(token(1)))
				}
				same(f, "sent", f.reached.Load(), 2)
				same(f, "audited", len(f.records(audit.Request)), 2)
			})
		})
	}
}

func TestRetryHappensOnce(t *testing.T) {
	onBothServers(t, func(t *testing.T, on wire) {
		deny := func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusUnauthorized) }
		for credential, sends := range map[string]int64{brokered(t): 2, static(t, "type: oauth_bearer"): 1} {
			f := start(t, on, setup{upstream: deny, credential: credential})
			same(f, "status", f.get("/").StatusCode, http.StatusUnauthorized)
			same(f, "sent", f.reached.Load(), sends)
		}
	})
}

func TestSignerAnswersADemandForANonce(t *testing.T) {
	onEveryWire(t, setup{credential: brokered(t, "dpop: true"), upstream: func(w http.ResponseWriter, r *http.Request) {
		var claims struct{ Nonce, Htu string }
		_, rest, _ := strings.Cut(r.Header.Get("DPoP"), ".")
		encoded, _, _ := strings.Cut(rest, ".")
		payload, _ := base64.RawURLEncoding.DecodeString(encoded)
		_ = json.Unmarshal(payload, &claims)
		if claims.Nonce != "n1" || claims.Htu != originOf(r)+"/v2/a%2Fb" {
			w.Header().Set("DPoP-Nonce", "n1")
			w.Header().Set("WWW-Authenticate", `DPoP error="use_dpop_nonce"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		_, _ = io.Copy(w, r.Body)
	}}, func(f *fixture) {
		same(f, "reply", f.send(f.request(http.MethodPost, "/a%2Fb?c", strings.NewReader("order"), "DPoP: mine")).body, "order")
		same(f, "audited", len(f.records(audit.Request)), 2)
		same(f, "mints", len(f.records(audit.Mint)), 1)
	})
}

func TestUpstreamThatIsTooSlow(t *testing.T) {
	t.Parallel()
	for _, w := range wires {
		t.Run(w.name, func(t *testing.T) {
			t.Parallel()
			f := start(t, w, setup{service: "timeouts: {headers: 500ms}", upstream: func(http.ResponseWriter, *http.Request) { <-t.Context().Done() }})
			f.refused(f.get("/"), http.StatusGatewayTimeout, "upstream_timeout")
			// Nor may it hold a request by not reading the body.
			conn, replies := f.dial("PUT $P/ HTTP/1.1\r\nHost: gateway\r\nContent-Length: 9000000000\r\n\r\n")
			go func() { _, _ = io.Copy(conn, noise(9e9)) }()
			f.refused(f.readFrom(replies), http.StatusGatewayTimeout, "upstream_timeout")
		})
	}
}

func TestSlowHeadersSucceedByDefault(t *testing.T) {
	delay := 300 * time.Millisecond
	if testenv.IsSlow() {
		delay = 2 * time.Minute
	}
	t.Parallel()
	f := start(t, direct, setup{upstream: func(w http.ResponseWriter, _ *http.Request) {
		time.Sleep(delay)
		_, _ = io.WriteString(w, "thought")
	}})
	same(f, "reply", f.get("/").body, "thought")
}

func TestStalledBodyIsRefused(t *testing.T) {
	proxy.SetStallTimeout(t, 100*time.Millisecond)
	record, _ := recorder()
	for _, w := range []wire{direct, general, bothH2} {
		f := start(t, w, setup{upstream: record})
		for _, length := range []int64{100, 1 << 20, -1} {
			body, rest := io.Pipe()
			go func() { _, _ = io.WriteString(rest, "a start") }()
			req := f.request(http.MethodPost, "/", body)
			req.ContentLength = length
			if w.callerH2 {
				f.refused(f.send(req), http.StatusRequestTimeout, "request_stalled")
				continue
			}
			framing := map[bool]string{true: "Transfer-Encoding: chunked", false: fmt.Sprint("Content-Length: ", length)}[length < 0]
			_, replies := f.dial("POST $P/ HTTP/1.1\r\nHost: gateway\r\n" + framing + "\r\n\r\n")
			f.refused(f.readFrom(replies), http.StatusRequestTimeout, "request_stalled")
			rest.Close()
		}
	}
}

func TestUnreachableUpstreamSpendsNoUse(t *testing.T) {
	record, _ := recorder()
	onEveryWire(t, setup{upstream: record}, func(f *fixture) {
		f.handle = f.gateway.Use(f, crp.UseParams{Service: "api", Limits: &crp.Limits{Uses: new(int64(1))}})
		f.upstream.Close()
		for n := range 3 {
			a := f.get("/")
			f.refused(a, http.StatusBadGateway, "upstream_unreachable")
			same(f, "the address is shown", strings.Contains(a.body, "127.0.0.1"), false)
			f.outcome(n + 1)
		}
	})
}

func TestRateLimitSaysWhenToRetry(t *testing.T) {
	onBothServers(t, func(t *testing.T, on wire) {
		record, _ := recorder()
		f := start(t, on, setup{upstream: record, service: "limits: {rate_per_minute: 1}"})
		f.get("/")
		a := f.get("/")
		f.refused(a, http.StatusTooManyRequests, "")
		if seconds, _ := strconv.Atoi(a.Header.Get("Retry-After")); seconds < 1 || seconds > 60 {
			t.Errorf("Retry-After is %q", a.Header.Get("Retry-After"))
		}
	})
}

func TestEachServiceHasItsOwnTrustAndCertificate(t *testing.T) {
	for _, h2 := range []bool{false, true} {
		ca := authntest.NewCA(t)
		upstream := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			fmt.Fprint(w, r.TLS.PeerCertificates[0].URIs)
		}))
		upstream.TLS = &tls.Config{Certificates: []tls.Certificate{ca.Server().TLS}, ClientCAs: ca.Pool, ClientAuth: tls.RequireAndVerifyClientCert}
		upstream.EnableHTTP2, upstream.Config.ErrorLog = h2, log.New(io.Discard, "", 0)
		upstream.StartTLS()
		t.Cleanup(upstream.Close)
		cert, credential := ca.Client("spiffe://example.org/gateway"), "credential: "+static(t, "type: oauth_bearer")
		f := &fixture{T: t, client: newClient(t, false), gateway: startGateway(t,
			service("api", upstream.URL, credential, "ca_file: "+ca.File, fmt.Sprintf(`client_cert: {cert_file: %q, key: "file:%s"}`, cert.CertFile, cert.KeyFile)),
			service("anonymous", upstream.URL, credential, "ca_file: "+ca.File),
			service("wary", upstream.URL, credential),
		)}
		getAs := func(name string) answer {
			f.handle = f.gateway.Use(t, crp.UseParams{Service: name})
			return f.get("/")
		}
		same(f, "certificate", getAs("api").body, "[spiffe://example.org/gateway]")
		f.refused(getAs("anonymous"), http.StatusBadGateway, "")
		f.refused(getAs("wary"), http.StatusBadGateway, "upstream_untrusted")
	}
}

func TestStuckUpstreamStarvesNoOtherService(t *testing.T) {
	const stuck = 200
	arrived := make(chan bool, stuck)
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/stuck/" {
			arrived <- true
			<-r.Context().Done()
		}
		_, _ = io.WriteString(w, "ok")
	}))
	t.Cleanup(upstream.Close)
	credential := "credential: " + static(t, "type: oauth_bearer")
	f := &fixture{T: t, client: newClient(t, false),
		gateway: startGateway(t, service("stuck", upstream.URL+"/stuck", credential), service("api", upstream.URL, credential))}
	f.handle = f.gateway.Use(t, crp.UseParams{Service: "stuck"})
	for range stuck {
		go func() { _, _ = f.client.Do(f.request(http.MethodGet, "/", nil)) }()
		<-arrived
	}
	f.handle = f.gateway.Use(t, useAPI)
	same(f, "the other service", f.get("/").body, "ok")
}

package proxy_test

import (
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/leasegate/leasegate/internal/audit"
)

func TestTargetArrivesByteForByte(t *testing.T) {
	record, requests := recorder()
	onEveryWire(t, setup{upstream: record}, func(f *fixture) {
		for _, target := range []string{
			"", "/", "/o/a%2Fb", "/a%2fb%41", "/a//b/", "/a%2Fb|{c}^\"", "/caf\u00e9%20", "/a;v=1/b:c@d+e", "/...", "/.well-known/x",
			"/q?", "/q?b=2&a=1&a&&=", "/q?a=1;b=2", "/q?bad=%zz&plus=+%20", "/q?$filter=a%20eq%20'b'&x[]=|", "?a=1",
		} {
			got := f.through(f.request(http.MethodGet, target, nil), requests)
			same(f, "target", got.Target, "/v2"+target)
			same(f, "host", got.Host, f.upstream.Listener.Addr().String())
			same(f, "HTTP/2", got.Proto == 2, f.upstreamH2)
		}
	})
}

func TestPlainUpstreamBehindEgressProxyGetsWholeURL(t *testing.T) {
	record, requests := recorder()
	f := start(t, direct, setup{upstream: record}) // its upstream stands in for the proxy
	gateway := startGateway(t, service("api", "http://127.0.0.1:9/v2", fmt.Sprintf("egress_proxy: %q", f.upstream.URL),
		"credential: "+static(t, "type: oauth_bearer")))
	f.handle = gateway.Use(t, useAPI)
	for _, target := range []string{"/a%2Fb?c", "/a%2Fb|?c"} {
		same(f, "target", f.through(f.request(http.MethodGet, target, nil), requests).Target, "http://127.0.0.1:9/v2"+target)
	}
}

func TestOnlyTheCredentialIsAdded(t *testing.T) {
	record, requests := recorder()
	onEveryWire(t, setup{upstream: record}, func(f *fixture) {
		large := strings.Repeat("x", 32<<10)
		got := f.through(f.request("PURGE", "/", nil, "X-Two: a", "X-Two: b", "X-Empty: ", "X_under: c", "X-Large: "+large, "Te: trailers"), requests)
		same(f, "method", got.Method, "PURGE")
		same(f, "headers", fmt.Sprint(got.Header), fmt.Sprint(http.Header{
			"Authorization": {"Bearer " + token(1)}, "X-Two": {"a", "b"}, "X-Empty": {""}, "X_under": {"c"}, "X-Large": {large}, "Te": {"trailers"},
		}))
		got = f.through(f.request(http.MethodGet, "/", nil, "Accept-Encoding: gzip, br"), requests)
		same(f, "codings", got.Header.Get("Accept-Encoding"), "gzip")
	})
}

func TestCallersCredentialsStopHere(t *testing.T) {
	record, requests := recorder()
	onEveryWire(t, setup{upstream: record, credential: static(t, "type: api_key, header: x-service-key")}, func(f *fixture) {
		headers := []string{
			"Authorization: Bearer " + strings.Repeat("x", 32<<10), "Proxy-Authorization: Basic eDp5", "Cookie: a=b", "X-Api-Key: mine", "X_api_key: mine",
			"X-Service-Key: mine", "X_service_key: mine", "X-Anything: with " + f.handle.SessionToken, "X-Note: " + f.handle.Lease.ID,
			"X-Forwarded-Host: other.example", "Forwarded: host=other.example", "X-Original-Url: /admin", "X_rewrite_url: /admin",
		}
		if !f.callerH2 {
			headers = append(headers, "Connection: x-hop, X-Service-Key, upgrade", "X-Hop: 1", "Keep-Alive: 5", "Upgrade: h2c", "Http2-Settings: AA", "Te: gzip")
		}
		got := f.through(f.request(http.MethodGet, "/", nil, headers...), requests)
		same(f, "headers", fmt.Sprint(got.Header), fmt.Sprint(http.Header{"X-Service-Key": {staticKey}}))
	})
}

func TestLeaseIDNeverReachesTheUpstream(t *testing.T) {
	onBothServers(t, func(t *testing.T, on wire) {
		record, requests := recorder()
		f := start(t, on, setup{upstream: record})
		base, id := f.handle.ProxyBaseURL, f.handle.Lease.ID
		query := "?a=1&next=" + url.QueryEscape(base+"/b") + "&key=" + id + "&" + id + "&s=" + f.handle.SessionToken
		got := f.through(f.request(http.MethodGet, "/"+query, nil, "Referer: "+base+"/a?b"), requests)
		same(f, "referer", got.Header.Get("Referer"), f.upstream.URL+"/v2/a?b")
		same(f, "target", got.Target, "/v2/?a=1&next="+url.QueryEscape(f.upstream.URL+"/v2/b"))
		same(f, "audited keys", fmt.Sprint(f.records(audit.Request)[0].QueryKeys), "[a next key s]")
		f.refused(f.get("/api/v1/proxy/t/"+id+"/a"), http.StatusBadRequest, "lease_in_path")
	})
}

func TestTraceIsAudited(t *testing.T) {
	onBothServers(t, func(t *testing.T, on wire) {
		record, requests := recorder()
		f := start(t, on, setup{upstream: record})
		const trace = "4bf92f3577b34da6a3ce929d0e0e4736"
		f.through(f.request(http.MethodGet, "/", nil, "Traceparent: 00-"+trace+"-00f067aa0ba902b7-01"), requests)
		same(f, "trace", f.records(audit.Request)[0].TraceID, trace)
	})
}

func TestCredentialInQuery(t *testing.T) {
	record, requests := recorder()
	onEveryWire(t, setup{upstream: record, credential: static(t, "type: api_key, query: key")}, func(f *fixture) {
		ours := "key=" + url.QueryEscape(staticKey)
		for target, want := range map[string]string{"/": "/?" + ours, "/?key=mine&a=%2f&%6Bey=mine&keys": "/?a=%2f&keys&" + ours} {
			same(f, "target", f.through(f.request(http.MethodGet, target, nil), requests).Target, "/v2"+want)
		}
	})
}

func TestSessionTokenIsFoundWhereSDKsPutAKey(t *testing.T) {
	onBothServers(t, func(t *testing.T, on wire) {
		record, requests := recorder()
		f := start(t, on, setup{upstream: record, service: "require_session: true", credential: static(t, "type: api_key, query: key")})
		session := f.handle.SessionToken
		for target, header := range map[string]string{
			"/bearer":          "Authorization: Bearer " + session,
			"/basic":           "Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte("git:"+session)),
			"/aws":             "Authorization: AWS4-HMAC-SHA256 Credential=" + session + "/20270101/s3",
			"/key":             "X-Api-Key: " + session,
			"/?key=" + session: "Accept: */*",
		} {
			if got := fmt.Sprint(f.through(f.request(http.MethodGet, target, nil, header), requests)); strings.Contains(got, session) {
				t.Errorf("the upstream saw the session token: %s", got)
			}
		}
		other := f.gateway.Use(t, useAPI).SessionToken
		f.refused(f.get("/"), http.StatusForbidden, "")
		f.refused(f.get("/", "Authorization: Bearer "+other), http.StatusForbidden, "")
	})
}

func TestBodiesArrive(t *testing.T) {
	record, requests := recorder()
	onEveryWire(t, setup{upstream: record}, func(f *fixture) {
		for _, size := range []int{0, 1, 64<<10 - 1, 64 << 10, 64<<10 + 1, 300 << 10} {
			body := strings.Repeat("0123456789", size/10+1)[:size]
			for _, method := range []string{http.MethodPost, http.MethodPut, http.MethodGet} {
				got := f.through(f.request(method, "/", strings.NewReader(body)), requests)
				same(f, "body", got.Body, body)
				if size > 0 || method != http.MethodGet {
					same(f, "length", got.Header.Get("Content-Length"), fmt.Sprint(size))
				}
				same(f, "unsized body", f.through(f.request(method, "/", unsized(body)), requests).Body, body)
			}
		}
	})
}

func TestRequestTrailers(t *testing.T) {
	record, requests := recorder()
	onEveryWire(t, setup{upstream: record}, func(f *fixture) {
		for _, kind := range []string{"text/plain", "application/x-www-form-urlencoded"} {
			req := f.request(http.MethodPost, "/", unsized("body"), "Content-Type: "+kind)
			req.Trailer = http.Header{"X-Sum": {"7"}, "X-Api-Key": {"mine"}, "X-Http-Method-Override": {"DELETE"}}
			got := f.through(req, requests)
			same(f, "body", got.Body, "body")
			same(f, "trailers", fmt.Sprint(got.Trailer), "map[X-Sum:[7]]")
		}
	})
}

// unread fails a test whose body is asked for.
type unread struct{ t *testing.T }

func (u unread) Read([]byte) (int, error) {
	u.t.Error("the body was asked for")
	return 0, io.ErrUnexpectedEOF
}

func TestExpectContinue(t *testing.T) {
	record, requests := recorder()
	onEveryWire(t, setup{routes: []string{"PUT /**"}, upstream: func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/v2/full" {
			http.Error(w, "full", http.StatusInsufficientStorage)
			return
		}
		record(w, r)
	}}, func(f *fixture) {
		body := strings.Repeat("x", 2<<20)
		same(f, "body", f.through(f.request(http.MethodPut, "/", strings.NewReader(body), "Expect: 100-continue"), requests).Body, body)

		stalled, rest := io.Pipe() // so only an answer that does not wait for the body can come
		defer rest.Close()
		req := f.request(http.MethodPut, "/full", stalled, "Expect: 100-continue")
		req.ContentLength = 2 << 20
		early := f.send(req)
		same(f, "early answer", fmt.Sprint(early.StatusCode, early.body), "507full\n")

		req = f.request(http.MethodPost, "/", unread{f.T}, "Expect: 100-continue", "Content-Type: text/plain")
		req.ContentLength = 100
		f.refused(f.send(req), http.StatusForbidden, "")
	})
}

func TestRestOfAnUnreadBodyIsNotARequest(t *testing.T) {
	t.Parallel()
	f := start(t, direct, setup{upstream: func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Connection", "close")
		w.WriteHeader(http.StatusRequestEntityTooLarge)
	}})
	_, replies := f.dial("PUT $P/ HTTP/1.1\r\nHost: gateway\r\nContent-Length: 100000\r\n\r\n" + strings.Repeat("x", 10_000))
	early := f.readFrom(replies)
	same(f, "status", early.StatusCode, http.StatusRequestEntityTooLarge)
	same(f, "closes", early.Close, true)
	_, err := replies.ReadByte()
	same(f, "after the reply", err, io.EOF)
}

package proxy_test

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/leasegate/leasegate/crp"
	"github.com/leasegate/leasegate/internal/audit"
	"github.com/leasegate/leasegate/internal/authn/authntest"
	"github.com/leasegate/leasegate/internal/gatewaytest"
	"github.com/leasegate/leasegate/internal/testenv"
)

// wire is one combination of protocols on the two sides of the gateway.
type wire struct {
	name                              string
	callerH2, tls, upstreamH2, egress bool
	// general has net/http's server take the caller's plain HTTP/1.1 requests too.
	general bool
}

var (
	direct  = wire{name: "direct"}
	general = wire{name: "general server", general: true}
	bothH2  = wire{name: "h2 to h2", callerH2: true, tls: true, upstreamH2: true}
	wires   = []wire{
		direct,
		general,
		{name: "h2 to direct TLS", callerH2: true, tls: true},
		{name: "egress proxy", tls: true, egress: true},
		{name: "h1 to h2", tls: true, upstreamH2: true},
		bothH2,
	}
)

// connect dials the gateway. After a HEAD, a connection is the general server's for good.
func (w wire) connect(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, network, address)
	if err == nil && w.general {
		head, _ := http.NewRequest(http.MethodHead, "http://"+address+"/healthz", nil)
		_ = head.Write(conn)
		_, err = http.ReadResponse(bufio.NewReader(conn), head)
	}
	return conn, err
}

// setup is an upstream whose base path is /v2, and how its service differs from the usual.
type setup struct {
	upstream http.HandlerFunc
	// service is more members of the service, and credential replaces a brokered one. Both are flow YAML.
	service, credential string
	routes              []string
}

// fixture is a real gateway with a lease on one upstream.
type fixture struct {
	*testing.T
	wire
	gateway  *gatewaytest.Gateway
	upstream *httptest.Server
	handle   crp.Handle
	client   *http.Client
	// reached counts the requests that the upstream has seen.
	reached atomic.Int64
}

func onEveryWire(t *testing.T, s setup, test func(*fixture)) {
	t.Parallel()
	for _, w := range wires {
		t.Run(w.name, func(t *testing.T) { test(start(t, w, s)) })
	}
}

// onBothServers is for a test that only HTTP/1.1 from the caller bears on.
func onBothServers(t *testing.T, test func(*testing.T, wire)) {
	for _, w := range []wire{direct, general} {
		t.Run(w.name, func(t *testing.T) { test(t, w) })
	}
}

func start(t *testing.T, w wire, s setup) *fixture {
	f := &fixture{T: t, wire: w, client: newClient(t, w.callerH2)}
	f.client.Transport.(*http.Transport).DialContext = w.connect
	f.upstream = httptest.NewUnstartedServer(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		f.reached.Add(1)
		s.upstream(rw, r)
	}))
	f.upstream.Config.ErrorLog = log.New(io.Discard, "", 0)
	t.Cleanup(f.upstream.Close)
	members := []string{"credential: " + cmp.Or(s.credential, brokered(t))}
	if w.tls {
		ca := authntest.NewCA(t)
		f.upstream.TLS, f.upstream.EnableHTTP2 = &tls.Config{Certificates: []tls.Certificate{ca.Server().TLS}}, w.upstreamH2
		if w.upstreamH2 {
			f.upstream.TLS.NextProtos = []string{"h2", "http/1.1"}
		}
		f.upstream.StartTLS()
		members = append(members, "ca_file: "+ca.File)
	} else {
		f.upstream.Config.Protocols = new(http.Protocols)
		f.upstream.Config.Protocols.SetHTTP1(true)
		f.upstream.Config.Protocols.SetUnencryptedHTTP2(true)
		f.upstream.Start()
	}
	if w.egress {
		members = append(members, fmt.Sprintf("egress_proxy: %q", egressProxy(t)))
	}
	if s.service != "" {
		members = append(members, s.service)
	}
	f.gateway = startGateway(t, service("api", f.upstream.URL+"/v2", members...))
	f.handle = f.gateway.Use(t, crp.UseParams{Service: "api", Limits: &crp.Limits{Routes: s.routes}})
	return f
}

func service(name, upstream string, members ...string) string {
	return fmt.Sprintf("{name: %s, upstream: %q, %s}", name, upstream, strings.Join(members, ", "))
}

func startGateway(t testing.TB, services ...string) *gatewaytest.Gateway {
	return gatewaytest.Start(t, "services: ["+strings.Join(services, ", ")+"]\n")
}

func newClient(t testing.TB, h2 bool) *http.Client {
	transport := &http.Transport{DisableCompression: true, ExpectContinueTimeout: time.Hour, Protocols: new(http.Protocols)}
	transport.Protocols.SetHTTP1(!h2)
	transport.Protocols.SetUnencryptedHTTP2(h2)
	t.Cleanup(transport.CloseIdleConnections)
	return &http.Client{Transport: transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
}

// token returns the nth token that a provider mints. It changes under every kind of escaping.
func token(n int64) string { return fmt.Sprintf("minted+%d/Zq8vK2xWm4Rt7Yb1Nc6Hd3Jf9Lg5Ps0=", n) }

const staticKey = "static+key/Ue5Ta8Vo2Xi7="

func secretFile(t testing.TB, text string) string {
	path := filepath.Join(t.TempDir(), "secret")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return fmt.Sprintf("%q", "file:"+path)
}

func static(t testing.TB, members string) string {
	return fmt.Sprintf("{secret: %s, %s}", secretFile(t, staticKey), members)
}

// brokered starts a provider and returns a credential that mints from it.
func brokered(t testing.TB, members ...string) string {
	var minted atomic.Int64
	provider := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		kind := "Bearer"
		if r.Header.Get("DPoP") != "" {
			kind = "DPoP"
		}
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"access_token": %q, "token_type": %q, "expires_in": 3600}`, token(minted.Add(1)), kind)
	}))
	t.Cleanup(provider.Close)
	members = append(members, "type: client_credentials", "client_id: agent", "client_secret: "+secretFile(t, "root-secret"))
	return fmt.Sprintf("{token_url: %q, %s}", provider.URL, strings.Join(members, ", "))
}

// egressProxy starts a proxy that tunnels to, or fetches from, the test's own servers.
func egressProxy(t *testing.T) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if host, _, _ := net.SplitHostPort(r.Host); host != "127.0.0.1" {
			t.Errorf("the egress proxy was asked for %s", r.Host)
			return
		}
		far, err := net.Dial("tcp", r.Host)
		if err != nil {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		defer far.Close()
		if r.Method != http.MethodConnect {
			r.Close = true
			_ = r.Write(far)
		}
		near, _, _ := http.NewResponseController(w).Hijack()
		defer near.Close()
		if r.Method == http.MethodConnect {
			_, _ = io.WriteString(near, "HTTP/1.1 200 OK\r\n\r\n")
		}
		go func() {
			_, _ = io.Copy(far, near)
			far.Close()
		}()
		_, _ = io.Copy(near, far)
	}))
	t.Cleanup(server.Close)
	return server.URL
}

// request builds a request for a target under the lease, spelled exactly so, with headers as "Name: value".
func (f *fixture) request(method, target string, body io.Reader, headers ...string) *http.Request {
	req, err := http.NewRequestWithContext(f.Context(), method, f.handle.ProxyBaseURL, body)
	f.must(err)
	path, query, hasQuery := strings.Cut(target, "?")
	req.URL.Opaque, req.URL.RawQuery, req.URL.ForceQuery = req.URL.Path+path, query, hasQuery
	req.Header["User-Agent"] = nil
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		req.Header.Add(name, value)
	}
	return req
}

// open returns a reply whose body is still to be read.
func (f *fixture) open(req *http.Request) *http.Response {
	f.Helper()
	reply, err := f.client.Do(req)
	f.must(err)
	f.Cleanup(func() { reply.Body.Close() })
	return reply
}

type answer struct {
	*http.Response
	body string
}

func (f *fixture) send(req *http.Request) answer {
	f.Helper()
	return f.read(f.open(req))
}

func (f *fixture) read(reply *http.Response) answer {
	f.Helper()
	body, err := io.ReadAll(reply.Body)
	f.must(err)
	return answer{reply, string(body)}
}

func (f *fixture) get(target string, headers ...string) answer {
	f.Helper()
	return f.send(f.request(http.MethodGet, target, nil, headers...))
}

// dial writes to the gateway as HTTP/1.1, with $P for the lease's path.
func (f *fixture) dial(text string) (net.Conn, *bufio.Reader) {
	base, _ := url.Parse(f.handle.ProxyBaseURL)
	conn, err := f.connect(f.Context(), "tcp", base.Host)
	f.must(err)
	f.Cleanup(func() { conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(time.Minute))
	_, err = io.WriteString(conn, strings.ReplaceAll(text, "$P", base.Path))
	f.must(err)
	return conn, bufio.NewReader(conn)
}

func (f *fixture) readFrom(replies *bufio.Reader) answer {
	f.Helper()
	reply, err := http.ReadResponse(replies, nil)
	f.must(err)
	return f.read(reply)
}

func (f *fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func same[T comparable](f testing.TB, what string, got, want T) {
	f.Helper()
	if got != want {
		f.Errorf("%s: got %.300v, want %.300v", what, fmt.Sprint(got), fmt.Sprint(want))
	}
}

// refused checks that the gateway itself refused a request. An empty code is any.
func (f *fixture) refused(a answer, status int, code string) {
	f.Helper()
	var problem struct{ Code string }
	_ = json.Unmarshal([]byte(a.body), &problem)
	if a.StatusCode != status || problem.Code == "" || code != "" && problem.Code != code ||
		a.Header.Get("Content-Type") != "application/problem+json" || !strings.HasPrefix(a.Header.Get("Proxy-Status"), "leasegate; error=") {
		f.Errorf("got %d %v %.300s; want the refusal %d %s", a.StatusCode, a.Header, a.body, status, code)
	}
}

func (f *fixture) records(event audit.Event) []audit.Record {
	return slices.DeleteFunc(f.gateway.Audit(f.T), func(r audit.Record) bool { return r.Event != event })
}

// outcome waits for the nth outcome record, counting from one.
func (f *fixture) outcome(n int) (record audit.Record) {
	f.Helper()
	testenv.Eventually(f, "the outcome is audited", func() bool { return len(f.records(audit.Outcome)) >= n })
	return f.records(audit.Outcome)[n-1]
}

func (f *fixture) revoke() {
	_, err := f.gateway.Client().Revoke(f.Context(), crp.RevokeParams{LeaseID: f.handle.Lease.ID})
	f.must(err)
}

// seen is a request as the upstream saw it.
type seen struct {
	Method, Target, Host string
	Proto                int
	Header, Trailer      http.Header
	Body                 string
}

// recorder returns an upstream that answers "ok", and the requests that it gets.
func recorder() (http.HandlerFunc, chan seen) {
	requests := make(chan seen, 1000)
	return func(w http.ResponseWriter, r *http.Request) {
		if body, err := io.ReadAll(r.Body); err == nil {
			requests <- seen{r.Method, r.RequestURI, r.Host, r.ProtoMajor, r.Header, r.Trailer, string(body)}
			_, _ = io.WriteString(w, "ok")
		}
	}, requests
}

// through sends a request that must reach a recorder.
func (f *fixture) through(req *http.Request, requests chan seen) seen {
	f.Helper()
	if a := f.send(req); a.StatusCode != http.StatusOK {
		f.Fatalf("%s %s: %d %s", req.Method, req.URL.RequestURI(), a.StatusCode, a.body)
	}
	return <-requests
}

// unsized hides a body's length.
func unsized(text string) io.Reader { return struct{ io.Reader }{strings.NewReader(text)} }

func flush(w http.ResponseWriter) { http.NewResponseController(w).Flush() }

var useAPI = crp.UseParams{Service: "api"}

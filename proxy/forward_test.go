package proxy_test

import (
	"bufio"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"

	"github.com/leasegate/leasegate/crp"
	"github.com/leasegate/leasegate/internal/audit"
	"github.com/leasegate/leasegate/internal/authn/authntest"
	"github.com/leasegate/leasegate/internal/gatewaytest"
	"github.com/leasegate/leasegate/lease"
)

const forwardListener = "forward_proxy: {listen: \"127.0.0.1:0\"}\n"

// forwarded is a fixture whose client goes through the forward proxy. Its
// services "api" and "other" share an upstream, under /v2 and /other.
type forwarded struct {
	*fixture
	host  string
	roots *x509.CertPool
}

func startForwarded(t *testing.T, secure, h2 bool, yaml string, upstream http.HandlerFunc) *forwarded {
	f := &forwarded{fixture: &fixture{T: t}, roots: x509.NewCertPool()}
	f.upstream = newUnstartedUpstream(f.fixture, upstream)
	var members []string
	if secure {
		ca := authntest.NewCA(t)
		f.upstream.TLS = &tls.Config{Certificates: []tls.Certificate{ca.Server().TLS}}
		f.upstream.StartTLS()
		members = append(members, "ca_file: "+ca.File)
	} else {
		f.upstream.Start()
	}
	f.host = f.upstream.Listener.Addr().String()
	f.gateway = gatewaytest.Start(t, fmt.Sprintf("%sservices: [%s, %s, %s]\n", yaml,
		service("api", f.upstream.URL+"/v2", append(members, "credential: "+brokered(t))...),
		service("other", f.upstream.URL+"/other", append(members, "credential: "+static(t, "type: api_key"))...),
		service("elsewhere", "https://localhost:1", "credential: "+static(t, "type: api_key"))))
	f.handle = f.gateway.Use(t, crp.UseParams{Service: "api"})
	_, ca := gatewaytest.Get(t, f.gateway.URL()+crp.ProxyCAPath)
	f.roots.AppendCertsFromPEM([]byte(ca))
	f.usePassword(f.handle.Lease.ID, h2)
	return f
}

func newUnstartedUpstream(f *fixture, upstream http.HandlerFunc) *httptest.Server {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		f.reached.Add(1)
		upstream(w, r)
	}))
	f.Cleanup(server.Close)
	return server
}

func (f *forwarded) usePassword(password string, h2 bool) {
	proxyURL, err := url.Parse(f.handle.ForwardProxyURL)
	f.must(err)
	proxyURL.User = url.UserPassword("any", password)
	transport := &http.Transport{Proxy: http.ProxyURL(proxyURL), TLSClientConfig: &tls.Config{RootCAs: f.roots}, ForceAttemptHTTP2: h2}
	f.Cleanup(transport.CloseIdleConnections)
	f.client = &http.Client{Transport: transport}
}

func (f *forwarded) fetch(path string) answer {
	f.Helper()
	reply, err := f.client.Get(f.upstream.URL + path)
	f.must(err)
	return f.read(reply)
}

func proxyAuthorization(password string) string {
	return "Proxy-Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte("any:"+password)) + "\r\n"
}

// say sends raw text on a connection, and reads one reply.
func (f *forwarded) say(conn net.Conn, text string) answer {
	f.Helper()
	_, _ = io.WriteString(conn, text)
	return f.readFrom(bufio.NewReader(conn))
}

func (f *forwarded) dialProxy() net.Conn {
	conn, err := net.Dial("tcp", f.gateway.Addr("forward"))
	f.must(err)
	f.Cleanup(func() { conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(time.Minute))
	return conn
}

// tunnel opens one to the upstream, in which TLS has not begun yet.
func (f *forwarded) tunnel(password, serverName string) *tls.Conn {
	conn := f.dialProxy()
	fmt.Fprintf(conn, "CONNECT %s HTTP/1.1\r\nHost: %[1]s\r\n%s\r\n", f.host, proxyAuthorization(password))
	f.expect(conn, "HTTP/1.1 200 Connection established\r\n\r\n")
	return tls.Client(conn, &tls.Config{RootCAs: f.roots, ServerName: serverName})
}

// reflectCredential tells which token it got in a way that no scrubber sees, and then quotes it.
func reflectCredential(w http.ResponseWriter, r *http.Request) {
	credential := strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
	w.Header().Set("Location", originOf(r)+"/v2/next")
	fmt.Fprintf(w, "%s %.6s %s%s", r.RequestURI, credential, credential, r.Header.Get("Proxy-Authorization"))
}

func TestForwardInjectsScrubsAndAdmitsEachRequest(t *testing.T) {
	for name, c := range map[string]struct {
		secure  bool
		proto   int
		tunnels int
	}{"absolute form": {false, 1, 0}, "HTTP/1.1 in a tunnel": {true, 1, 1}, "HTTP/2 in a tunnel": {true, 2, 1}} {
		t.Run(name, func(t *testing.T) {
			f := startForwarded(t, c.secure, false, forwardListener, reflectCredential)
			limited := f.gateway.Use(t, crp.UseParams{Service: "api", Limits: &crp.Limits{Uses: new(int64(2)), Routes: []string{"GET /ok/**"}}})
			f.usePassword(limited.Lease.ID, c.proto == 2)
			for _, path := range []string{"/v2/no", "/ok/a", "/v2ok/a", "/other/ok/a"} {
				f.refused(f.fetch(path), http.StatusForbidden, "route_not_allowed")
			}
			f.refused(f.fetch("/v2/ok/../../other"), http.StatusBadRequest, "ambiguous_path")
			for range 2 {
				a := f.fetch("/v2/ok/a%2Fb?q=1")
				same(f, "the body", a.body, "/v2/ok/a%2Fb?q=1 minted "+masked(token(1)))
				same(f, "the link", a.Header.Get("Location"), f.upstream.URL+"/v2/next")
				same(f, "the protocol", a.ProtoMajor, c.proto)
			}
			f.refused(f.fetch("/v2/ok/a"), http.StatusForbidden, "lease_used_up")
			same(f, "requests upstream", f.reached.Load(), 2)
			same(f, "requests audited", len(f.records(audit.Request)), 2+c.tunnels)
			same(f, "the way in", f.outcome(1).Via, "forward")
		})
	}
}

func TestForwardIsNoOpenProxy(t *testing.T) {
	f := startForwarded(t, true, false, forwardListener, reflectCredential)
	id, main := f.handle.Lease.ID, f.gateway.Addr("main")
	_, port, _ := net.SplitHostPort(f.host)
	for _, c := range []struct {
		line, password string
		status         int
		code           string
	}{
		{"CONNECT " + f.host, "", 407, "lease_required"},
		{"GET http://" + main + "/healthz", "", 407, "lease_required"},
		{"CONNECT " + f.host, "guess", 403, "lease_unknown"},
		{"CONNECT " + f.host, string(lease.NewID()), 403, "lease_unknown"},
		{"CONNECT " + f.host, strings.Repeat(id+",", crp.MaxProxyLeases) + id, 400, "too_many_leases"},
		{"CONNECT " + main, id, 403, "host_not_allowed"},
		{"CONNECT localhost:" + port, id, 403, "host_not_allowed"},
		{"CONNECT 127.0.0.1", id, 400, "not_a_proxy_request"},
		{"GET http://" + main + "/v2/a", id, 403, "host_not_allowed"},
		{"GET http://" + f.host + "/v2/a", id, 403, "host_not_allowed"},
		{"GET ftp://" + f.host + "/v2/a", id, 400, "not_a_proxy_request"},
		{"GET /v2/a", id, 400, "not_a_proxy_request"},
	} {
		a := f.say(f.dialProxy(), c.line+" HTTP/1.1\r\nHost: "+f.host+"\r\n"+proxyAuthorization(c.password)+"\r\n")
		f.refused(a, c.status, c.code)
		same(f, c.line+": a challenge", strings.HasPrefix(a.Header.Get("Proxy-Authenticate"), "Basic "), c.status == 407)
	}
	same(f, "garbage", f.say(f.dialProxy(), "\x05\x01\x00\r\n\r\n").StatusCode, http.StatusBadRequest)
	same(f, "a huge head", f.say(f.dialProxy(), "CONNECT "+f.host+" HTTP/1.1\r\nX: "+strings.Repeat("x", 40<<10)).StatusCode, http.StatusRequestHeaderFieldsTooLarge)

	inside := f.tunnel(id, "127.0.0.1")
	for _, head := range []string{"GET /v2/a HTTP/1.1\r\nHost: " + main, "GET /v2/a HTTP/1.1\r\nHost: 127.0.0.1", "GET http://" + f.host + "/v2/a HTTP/1.1\r\nHost: " + f.host} {
		f.refused(f.say(inside, head+"\r\n\r\n"), http.StatusForbidden, "host_not_allowed")
	}
	f.refused(f.say(inside, "CONNECT "+f.host+" HTTP/1.1\r\n\r\n"), http.StatusMethodNotAllowed, "method_not_allowed")

	same(f, "a handshake for another name fails", f.tunnel(id, "localhost").Handshake() != nil, true)
	same(f, "audited", f.outcome(1).Reason, "sni_mismatch")
	same(f, "requests upstream", f.reached.Load(), 0)
}

func TestForwardPicksAmongSeveralLeases(t *testing.T) {
	f := startForwarded(t, true, true, forwardListener, reflectCredential)
	other, elsewhere := f.gateway.Use(t, crp.UseParams{Service: "other"}), f.gateway.Use(t, crp.UseParams{Service: "elsewhere"})
	password := elsewhere.Lease.ID + "," + other.Lease.ID + "," + f.handle.Lease.ID
	f.usePassword(password, true)
	same(f, "one service", f.fetch("/v2/a").body, "/v2/a minted "+masked(token(1)))
	same(f, "the other", f.fetch("/other/a").body, "/other/a static "+masked(staticKey))
	same(f, "refusals", len(f.records(audit.Refusal)), 0)
	f.refused(f.fetch("/neither"), http.StatusForbidden, "route_not_allowed")

	inside := f.tunnel(password, "127.0.0.1")
	f.refused(f.say(inside, "GET / HTTP/1.1\r\nHost: localhost:1\r\n\r\n"), http.StatusForbidden, "host_not_allowed")
	f.revoke()
	_, err := inside.Read(make([]byte, 1))
	same(f, "the tunnel after one of its leases ends", err, io.EOF)
	f.usePassword(password, true)
	same(f, "the lease that is left", f.fetch("/other/a").StatusCode, http.StatusOK)
}

func TestRevocationClosesTunnelsAndTheirStreams(t *testing.T) {
	f := startForwarded(t, true, false, forwardListener, chat)
	idle := f.tunnel(f.handle.Lease.ID, "127.0.0.1")
	f.must(idle.Handshake())
	socket, _, err := websocket.Dial(t.Context(), f.upstream.URL+"/v2/chat", &websocket.DialOptions{HTTPClient: f.client})
	f.must(err)
	defer func() { _ = socket.CloseNow() }()
	f.must(socket.Write(t.Context(), websocket.MessageText, []byte("hello")))
	_, _, err = socket.Read(t.Context())
	f.must(err)

	f.revoke()
	_, err = idle.Read(make([]byte, 1))
	same(f, "an idle tunnel", err, io.EOF)
	for err = nil; err == nil; {
		_, _, err = socket.Read(t.Context())
	}
	f.outcome(3)
	same(f, "audited", f.outcome(1).Reason, "lease_revoked")
}

func TestRevocationEndsAnUnreadStreamInATunnel(t *testing.T) {
	for _, server := range []string{"", "Connection: close\r\n"} { // the second is the general server's
		f := startForwarded(t, true, false, forwardListener, flood)
		inside := f.tunnel(f.handle.Lease.ID, "127.0.0.1")
		fmt.Fprintf(inside, "GET /v2/a HTTP/1.1\r\nHost: %s\r\n%s\r\n", f.host, server)
		reply, err := http.ReadResponse(bufio.NewReader(inside), nil)
		f.must(err)
		same(f, "the status", reply.StatusCode, http.StatusOK)
		f.revoke()
		f.outcome(2)
		if _, err := io.Copy(io.Discard, reply.Body); err == nil {
			t.Error("a stream that was cut off looks complete")
		}
	}
}

func TestForwardTunnelsPlainHTTPSentAhead(t *testing.T) {
	f := startForwarded(t, false, false, forwardListener, reflectCredential)
	conn := f.dialProxy()
	fmt.Fprintf(conn, "CONNECT %s HTTP/1.0\r\n%s\r\nGET /v2/a HTTP/1.1\r\nHost: %[1]s\r\n\r\n", f.host, proxyAuthorization(f.handle.Lease.ID))
	f.expect(conn, "HTTP/1.1 200 Connection established\r\n\r\n")
	same(f, "the body", f.say(conn, "").body, "/v2/a minted "+masked(token(1)))
}

func TestForwardWithAGivenCAAndTLSOfItsOwn(t *testing.T) {
	first := startForwarded(t, true, false, forwardListener, reflectCredential)
	data, listenerCA := filepath.Join(first.gateway.Dir, "data"), authntest.NewCA(t)
	pair := listenerCA.Server()
	f := startForwarded(t, true, false, fmt.Sprintf(
		"forward_proxy: {listen: \"127.0.0.1:0\", ca_cert_file: %s/ca.crt, ca_key: \"file:%[1]s/ca.key\", tls: {cert_file: %s, key: \"file:%s\"}}\n",
		data, pair.CertFile, pair.KeyFile), reflectCredential)
	trusted, err := os.ReadFile(filepath.Join(data, "ca.crt"))
	f.must(err)
	f.roots = listenerCA.Pool
	f.roots.AppendCertsFromPEM(trusted)
	f.usePassword(f.handle.Lease.ID, true)
	same(f, "the status", f.fetch("/v2/a").StatusCode, http.StatusOK)
}

func TestShutdownDrainsTunnels(t *testing.T) {
	release := make(chan struct{})
	f := startForwarded(t, true, false, "drain_timeout: 10m\n"+forwardListener, func(w http.ResponseWriter, r *http.Request) {
		if flush(w); r.URL.Path == "/v2/slow" {
			<-release
			_, _ = io.WriteString(w, "finished")
		}
	})
	idle := f.tunnel(f.handle.Lease.ID, "127.0.0.1")
	f.say(idle, "GET /v2/a HTTP/1.1\r\nHost: "+f.host+"\r\n\r\n")
	reply, err := f.client.Get(f.upstream.URL + "/v2/slow")
	f.must(err)
	stopped := make(chan error, 1)
	go func() { stopped <- f.gateway.Shutdown(context.Background()) }()
	_, err = idle.Read(make([]byte, 1))
	same(f, "an idle tunnel", err, io.EOF)
	close(release)
	same(f, "a reply under way", f.read(reply).body, "finished")
	f.must(<-stopped)
}

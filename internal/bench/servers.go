package main

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/leasegate/leasegate/crp"
	"github.com/leasegate/leasegate/internal/seal"
)

const (
	connections = 64
	token       = "the-benchmark-consumer-token"
	route       = "/items/42"
)

var ctx = context.Background()

// nginx returns the URL of an upstream that answers 1 kB of JSON, and serves 1 GiB at /items/large.
func (l *lab) nginx(secure bool) string {
	addr, scheme, listen := freeAddr(), "http", ""
	if secure {
		scheme, listen = "https", fmt.Sprintf("ssl; ssl_certificate %[1]s; ssl_certificate_key %[1]s", l.certificate())
	}
	body := strings.Repeat(`{"id":4217,"name":"Example Ltd","url":"https://example.com/a/b"},`, 16)[:1024]
	settings := l.write("nginx.conf", fmt.Sprintf(`daemon off; master_process off; pid nginx.pid;
events { worker_connections 8192; }
http {
  access_log off; sendfile on; keepalive_requests 1000000000; default_type application/json;
  client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
  server { listen %s %s; location = /items/large { alias %s; } location / { return 200 '%s'; } }
}`, addr, listen, l.path("large"), body))
	l.start(others, addr, "nginx", "-p", l.dir, "-e", "stderr", "-c", settings)
	return scheme + "://" + addr
}

// certificate returns a file with a self-signed certificate for loopback, and its key.
// It is also the forward proxy's CA.
func (l *lab) certificate() string {
	if _, err := os.Stat(l.path("tls.pem")); err == nil {
		return l.path("tls.pem")
	}
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "lab"}, IsCA: true, BasicConstraintsValid: true,
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, NotAfter: time.Now().Add(24 * time.Hour),
	}
	return l.write("tls.pem",
		string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: must(x509.CreateCertificate(rand.Reader, template, template, &key.PublicKey, key))}))+
			string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(key))})))
}

// httpClient speaks HTTP/1.1, and trusts the lab's certificate.
func (l *lab) httpClient() *http.Client {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(must(os.ReadFile(l.certificate())))
	return &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 2 * connections, TLSClientConfig: &tls.Config{RootCAs: roots}}}
}

// redis has the settings that the docs recommend.
func (l *lab) redis() process {
	addr := freeAddr()
	return l.start(others, addr, "redis-server", "--bind", "127.0.0.1", "--port", portOf(addr), "--save", "", "--appendonly", "yes", "--dir", must(os.MkdirTemp(l.dir, "redis-")))
}

func (l *lab) bare(upstream string, flags ...string) process {
	addr := freeAddr()
	return l.start(measured, addr, append([]string{l.path("bare"), "-listen", addr, "-upstream", upstream}, flags...)...)
}

func (l *lab) serve(handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	l.onStop(func() {
		server.CloseClientConnections()
		server.Close()
	})
	return server.URL
}

// provider mints tokens that look like JWTs of 800 bytes.
func (l *lab) provider(lifetime, delay time.Duration) string {
	return l.serve(func(w http.ResponseWriter, _ *http.Request) {
		time.Sleep(delay)
		random := make([]byte, 600)
		_, _ = rand.Read(random)
		text := base64.RawURLEncoding.EncodeToString(random)
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"access_token":"eyJhbGciOiJSUzI1NiJ9.eyJ%s.%s","token_type":"Bearer","expires_in":%d}`, text[:433], text[433:775], int(lifetime.Seconds()))
	})
}

// setup is what differs between gateways. All else is the shipped default.
type setup struct {
	upstream, provider string
	redis              process // zero for the embedded store
	secure             bool
	// more is added to the configuration, right after the one service.
	more string
	// consumers and grants are added to those lists, each after a comma.
	consumers, grants string
}

type gateway struct {
	process
	client *crp.Client
}

var masterKey = seal.GenerateKey().Reveal()

func (l *lab) gateway(s setup) *gateway {
	addr, url := freeAddr(), "http://"
	if s.provider == "" {
		s.provider = l.provider(time.Hour, 0)
	}
	if s.redis.addr != "" {
		s.more += fmt.Sprintf("\nredis: {url: 'redis://%s'}\nmaster_key: file:%s\ndrain_delay: 0s", s.redis.addr, l.write("master.key", masterKey))
	}
	if s.secure {
		url, s.more = "https://", s.more+fmt.Sprintf("\ntls: {cert_file: %[1]s, key: 'file:%[1]s'}", l.certificate())
	}
	dir := "gateway-" + portOf(addr)
	settings := l.write(dir+"/leasegate.yaml", fmt.Sprintf(`listen: %s
consumers: [{name: bench, token: 'file:%s', manages: {agents: ['*']}}%s]
grants: [{consumer: bench, services: ['*'], identities: ['agent-*']}%s]
services:
  - name: api
    upstream: %s
    ca_file: %s
    scopes: {read: {routes: ['GET /users/*', 'GET /search', 'GET /items/**']}}
    credential: {type: client_credentials, token_url: '%s', client_id: '${identity}', client_secret: 'file:%s'}
%s
`, addr, l.write("token", token), s.consumers, s.grants, s.upstream, l.certificate(), s.provider, l.write("secret", "a-client-secret"), s.more))

	g := &gateway{client: &crp.Client{URL: url + addr, Token: crp.StaticToken(token), HTTP: l.httpClient()}}
	g.process = l.start(measured, addr, *binary, "serve", "--config", settings)
	await(func() string { return "the gateway is not ready" }, func() bool { return get(g.client.HTTP, g.client.URL+"/readyz") == nil })
	return g
}

func asAgent(n int) crp.UseParams {
	return crp.UseParams{Service: "api", IdentityScope: fmt.Sprint("agent-", n), TTL: new(int64(3600))}
}

func (g *gateway) use(params crp.UseParams) crp.Handle { return must(g.client.Use(ctx, params)) }

func get(client *http.Client, url string) error {
	reply, err := client.Get(url)
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	if _, err = io.Copy(io.Discard, reply.Body); reply.StatusCode != http.StatusOK {
		return fmt.Errorf("a GET answered %s", reply.Status)
	}
	return err
}

// each runs work for the numbers in [from, to), with so many at a time.
func each(from, to, width int, work func(n int) error) {
	group, failed := errgroup.WithContext(ctx)
	group.SetLimit(width)
	for n := from; n < to && failed.Err() == nil; n++ {
		group.Go(func() error { return work(n) })
	}
	check(group.Wait())
}

package proxy_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/leasegate/leasegate/crp"
	"github.com/leasegate/leasegate/internal/authn/authntest"
	"github.com/leasegate/leasegate/internal/gatewaytest"
	"github.com/leasegate/leasegate/internal/redistest"
)

// servicesFor starts an upstream, and returns the configuration of a service for it.
func servicesFor(t *testing.T, upstream http.HandlerFunc) string {
	server := httptest.NewServer(upstream)
	t.Cleanup(server.Close)
	return "services: [" + service("api", server.URL, "credential: "+static(t, "type: oauth_bearer")) + "]\n"
}

func TestRevokingAParentElsewhereClosesStreams(t *testing.T) {
	t.Parallel()
	source, _ := eventSource()
	services := servicesFor(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/chat" {
			chat(w, r)
		} else {
			source(w, r)
		}
	})
	redis := gatewaytest.WithRedis(redistest.Start(t).URL())
	a, b := gatewaytest.Start(t, services, redis), gatewaytest.Start(t, services, redis)
	parent := &fixture{T: t, gateway: b, handle: b.Use(t, useAPI)}
	child := &fixture{T: t, client: newClient(t, false),
		handle: a.Use(t, crp.UseParams{Service: "api", Delegation: &crp.Delegation{ParentLeaseID: parent.handle.Lease.ID}})}
	socket, events := child.dialWebSocket(), child.open(child.request(http.MethodGet, "/events", nil))

	parent.revoke()
	if _, _, err := socket.Read(t.Context()); err == nil {
		t.Error("the WebSocket is open")
	}
	if _, err := io.ReadAll(events.Body); err == nil {
		t.Error("the event stream looks complete")
	}
}

func TestHTTP2OverTLS(t *testing.T) {
	t.Parallel()
	ca := authntest.NewCA(t)
	cert := ca.Server()
	gateway := gatewaytest.Start(t, servicesFor(t, echo)+fmt.Sprintf(`tls: {cert_file: %q, key: "file:%s"}`, cert.CertFile, cert.KeyFile))
	f := &fixture{T: t, client: ca.HTTPClient()}
	client := gateway.Client()
	client.URL, client.HTTP = gateway.URL(), f.client
	var err error
	f.handle, err = client.Use(t.Context(), useAPI)
	f.must(err)
	a := f.send(f.request(http.MethodPost, "/", strings.NewReader("hello\n")))
	same(f, "reply", a.Proto+" "+a.body, "HTTP/2.0 hello\n")
}

func TestReloadReachesTheNewUpstream(t *testing.T) {
	t.Parallel()
	saying := func(word string) string {
		return servicesFor(t, func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, word) })
	}
	f := &fixture{T: t, client: newClient(t, false), gateway: gatewaytest.Start(t, saying("old"))}
	f.handle = f.gateway.Use(t, useAPI)
	same(f, "before", f.get("/").body, "old")
	f.gateway.Reconfigure(t, saying("new"))
	f.handle = f.gateway.Use(t, useAPI)
	same(f, "after", f.get("/").body, "new")
}

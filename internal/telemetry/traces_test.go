package telemetry_test

import (
	"encoding/hex"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"

	"github.com/leasegate/leasegate/crp"
	"github.com/leasegate/leasegate/internal/gatewaytest"
	"github.com/leasegate/leasegate/internal/testenv"
	"github.com/leasegate/leasegate/lease"
)

const (
	callersTrace = "4bf92f3577b34da6a3ce929d0e0e4736"
	callersSpan  = "00f067aa0ba902b7"
)

// traced is the transport of a caller that is in the middle of a trace.
type traced struct{}

func (traced) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Set("Traceparent", "00-"+callersTrace+"-"+callersSpan+"-01")
	return http.DefaultTransport.RoundTrip(r)
}

// collector receives OTLP over HTTP.
type collector struct {
	url   string
	raw   gatewaytest.Buffer
	spans sync.Map // by name
}

func startCollector(t *testing.T) *collector {
	c := &collector{}
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var traces tracepb.TracesData
		body, _ := io.ReadAll(io.TeeReader(r.Body, &c.raw))
		if err := proto.Unmarshal(body, &traces); err != nil || r.URL.Path != "/v1/traces" {
			t.Errorf("the collector got %s: %v", r.URL.Path, err)
		}
		for _, resource := range traces.ResourceSpans {
			for _, scope := range resource.ScopeSpans {
				for _, span := range scope.Spans {
					c.spans.Store(span.Name, span)
				}
			}
		}
	}))
	t.Cleanup(server.Close)
	c.url = server.URL
	return c
}

func (c *collector) await(t *testing.T, name string) *tracepb.Span {
	t.Helper()
	testenv.Eventually(t, "the collector has "+name, func() bool { _, ok := c.spans.Load(name); return ok })
	span, _ := c.spans.Load(name)
	return span.(*tracepb.Span)
}

func attribute(span *tracepb.Span, key string) string {
	for _, pair := range span.Attributes {
		if pair.Key == key {
			return pair.Value.GetStringValue()
		}
	}
	return ""
}

func TestSpansJoinTheCallersTraceAndHoldNoSecret(t *testing.T) {
	t.Setenv("OTEL_BSP_SCHEDULE_DELAY", "10")
	c := startCollector(t)
	world, g := start(t, `telemetry: {otlp_endpoint: "`+c.url+`"}`)
	client := g.Client()
	client.HTTP = &http.Client{Transport: traced{}}

	handle, err := client.Use(t.Context(), crp.UseParams{Service: "crm", IdentityScope: "alpha"})
	if err != nil {
		t.Fatal(err)
	}
	reply, err := client.HTTP.Get(handle.ProxyBaseURL + "/echo?key=a-query-value")
	if err != nil {
		t.Fatal(err)
	}
	reply.Body.Close()
	if _, err := client.Use(t.Context(), crp.UseParams{Service: handle.Lease.ID}); err == nil {
		t.Fatal("a lease ID was taken for a service")
	}

	for _, name := range []string{"leasegate grant", "leasegate proxy", "leasegate refusal"} {
		span := c.await(t, name)
		if trace, parent := hex.EncodeToString(span.TraceId), hex.EncodeToString(span.ParentSpanId); trace != callersTrace || parent != callersSpan {
			t.Errorf("%s is in trace %s, under %q", name, trace, parent)
		}
	}
	request := c.await(t, "leasegate proxy")
	for key, want := range map[string]string{"service": "crm", "identity": "alpha", "lease": lease.ID(handle.Lease.ID).Key().Fingerprint()} {
		if got := attribute(request, "leasegate."+key); got != want {
			t.Errorf("the request's %s is %q, want %q", key, got, want)
		}
	}
	if got := attribute(c.await(t, "leasegate mint"), "leasegate.decision"); got != "minted" {
		t.Errorf("the mint's decision is %q", got)
	}
	for _, secret := range append(world.Tokens(),
		strings.TrimPrefix(handle.Lease.ID, lease.IDPrefix), gatewaytest.ClientSecret, gatewaytest.Token, "a-query-value") {
		if strings.Contains(c.raw.String(), secret) {
			t.Errorf("a span holds %q", secret)
		}
	}
}

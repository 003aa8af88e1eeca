package broker_test

import (
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/leasegate/leasegate/crp"
	"github.com/leasegate/leasegate/internal/audit"
	"github.com/leasegate/leasegate/internal/gatewaytest"
	"github.com/leasegate/leasegate/internal/redistest"
)

// fleet is two replicas on Redis, or one gateway under both names on the embedded store.
type fleet struct {
	*gatewaytest.World
	a, b  *gatewaytest.Gateway
	redis *redistest.Server
}

// start runs a fleet whose configuration is the world's services followed by more.
func start(t *testing.T, onRedis bool, more string, options ...gatewaytest.Option) *fleet {
	t.Helper()
	f := &fleet{World: gatewaytest.NewWorld(t)}
	if onRedis {
		f.redis = redistest.Start(t)
		options = append(slices.Clone(options), gatewaytest.WithRedis(f.redis.URL()))
	}
	f.a = gatewaytest.Start(t, f.yaml(more), f.Options(options...)...)
	if f.b = f.a; onRedis {
		f.b = gatewaytest.Start(t, f.yaml(more), f.Options(options...)...)
	}
	return f
}

func (f *fleet) yaml(more string) string {
	return f.Services() + strings.ReplaceAll(strings.TrimPrefix(more, "\n"), "WORLD", f.URL)
}

func onBothStores(t *testing.T, more string, test func(*testing.T, *fleet), options ...gatewaytest.Option) {
	t.Parallel()
	for name, onRedis := range map[string]bool{"embedded": false, "redis": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, start(t, onRedis, more, options...))
		})
	}
}

// on returns a lease's URL on one replica.
func on(g *gatewaytest.Gateway, h crp.Handle) string {
	return g.URL() + "/api/v1/proxy/t/" + h.Lease.ID
}

// expect calls a lease on both replicas, and returns the last body.
func (f *fleet) expect(t *testing.T, h crp.Handle, status int, inBody string) (body string) {
	t.Helper()
	for _, g := range []*gatewaytest.Gateway{f.a, f.b} {
		var got int
		if got, body = gatewaytest.Get(t, on(g, h)+"/x"); got != status || !strings.Contains(body, inBody) {
			t.Fatalf("got %d %s, want %d with %q", got, body, status, inBody)
		}
	}
	return body
}

func send(t *testing.T, method, url string, header ...string) (*http.Response, string) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), method, url, nil)
	ok(t, err)
	for pair := range slices.Chunk(header, 2) {
		request.Header.Set(pair[0], pair[1])
	}
	reply, err := http.DefaultClient.Do(request)
	ok(t, err)
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	ok(t, err)
	return reply, string(body)
}

// openStream returns a channel that closes when the stream does.
func openStream(t *testing.T, url string) <-chan struct{} {
	t.Helper()
	reply, err := http.Get(url + "/stream")
	ok(t, err)
	t.Cleanup(func() { reply.Body.Close() })
	if reply.StatusCode != http.StatusOK {
		t.Fatalf("the stream got %d", reply.StatusCode)
	}
	closed := make(chan struct{})
	go func() {
		_, _ = io.Copy(io.Discard, reply.Body)
		close(closed)
	}()
	return closed
}

func isClosed(c <-chan struct{}) func() bool {
	return func() bool {
		select {
		case <-c:
			return true
		default:
			return false
		}
	}
}

func crm(identity string) crp.UseParams {
	return crp.UseParams{Service: "crm", IdentityScope: identity}
}

func childOf(parent crp.Handle) crp.UseParams {
	return crp.UseParams{Delegation: &crp.Delegation{ParentLeaseID: parent.Lease.ID}}
}

func withTTL(p crp.UseParams, seconds int64) crp.UseParams {
	p.TTL = &seconds
	return p
}

func withLimits(p crp.UseParams, limits crp.Limits) crp.UseParams {
	p.Limits = &limits
	return p
}

func renewal(h crp.Handle, seconds int64) crp.LeaseParams {
	return crp.LeaseParams{Action: crp.Renew, LeaseID: h.Lease.ID, TTL: &seconds}
}

func ok(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func errOf[T any](_ T, err error) error { return err }

func refused(t *testing.T, code crp.Code, err error) crp.Error {
	t.Helper()
	refusal, _ := errors.AsType[*crp.Error](err)
	if refusal == nil || refusal.Code != code || refusal.Data.Name != code.Name() {
		t.Fatalf("got %v, want %v", err, code)
	}
	return *refusal
}

func events(t *testing.T, g *gatewaytest.Gateway, event audit.Event) []audit.Record {
	return slices.DeleteFunc(g.Audit(t), func(r audit.Record) bool { return r.Event != event })
}

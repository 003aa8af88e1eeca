package fleettest

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/leasegate/leasegate/broker"
	"github.com/leasegate/leasegate/crp"
	"github.com/leasegate/leasegate/internal/gatewaytest"
	"github.com/leasegate/leasegate/internal/testenv"
)

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "4") // they mostly wait; the command line still overrides it
	m.Run()
}

// grants let a test quarantine an agent, by asking with a trap in the context.
const grants = `
grants:
  - {consumer: test, services: ["*"], identities: ["*"]}
  - {name: tripwire, effect: quarantine, when: "has(request.context.trap)"}
`

// web counts a call that takes a minute as one that hangs.
var web = &http.Client{Timeout: time.Minute, Transport: &http.Transport{MaxIdleConnsPerHost: 32}}

// fleet is some gateways with one Redis, one identity provider and one upstream.
type fleet struct {
	*gatewaytest.World
	t *testing.T
	// replicas are where the gateways listen, and processes what runs them.
	replicas  []replica
	processes []*gatewaytest.Process
}

func newFleet(t *testing.T) *fleet { return &fleet{World: gatewaytest.NewWorld(t), t: t} }

// start runs three replicas with the same redis block.
func start(t *testing.T, redis string, options ...gatewaytest.Option) *fleet {
	f := newFleet(t)
	for range 3 {
		f.join(redis, options...)
	}
	return f
}

func redisAt(url string) string { return fmt.Sprintf("redis: {url: %q}\n", url) }

func (f *fleet) prepare(yaml string, options ...gatewaytest.Option) *gatewaytest.Setup {
	return gatewaytest.Prepare(f.t, f.Services()+grants+yaml, f.Options(options...)...)
}

func (f *fleet) join(yaml string, options ...gatewaytest.Option) {
	f.add(f.prepare(yaml, options...))
}

func (f *fleet) add(setup *gatewaytest.Setup) {
	p := setup.Serve(f.t).AwaitReady(f.t)
	f.replicas, f.processes = append(f.replicas, replica(p.URL)), append(f.processes, p)
}

// replace starts a replica again from its folder, once it has exited.
func (f *fleet) replace(i int) {
	f.processes[i].Wait()
	f.processes[i] = f.processes[i].Serve(f.t).AwaitReady(f.t)
	f.replicas[i] = replica(f.processes[i].URL)
}

// use returns a lease from the first replica.
func (f *fleet) use(params crp.UseParams) (h crp.Handle) {
	f.t.Helper()
	f.must(insist(f.t, func() (err error) {
		h, err = f.replicas[0].crp().Use(f.t.Context(), params)
		return err
	}))
	return h
}

func (f *fleet) revoke(h crp.Handle) {
	f.t.Helper()
	f.must(insist(f.t, func() error { return f.replicas[0].revoke(h) }))
}

func (f *fleet) quarantine(agent string) {
	f.t.Helper()
	params := crm(agent)
	params.Context = json.RawMessage(`{"trap":true}`)
	f.await("the quarantine holds", func() bool {
		_, _ = f.replicas[0].crp().Use(f.t.Context(), params) // refused, whether or not it took hold
		return f.replicas[0].quarantines(agent)
	})
}

// expect calls a lease on every replica, and asks again only after an outage.
func (f *fleet) expect(h crp.Handle, status int) {
	f.t.Helper()
	for i, r := range f.replicas {
		if got := r.settle(f.t, h); got.status != status {
			f.t.Fatalf("replica %d answered %v, want %d", i, got, status)
		}
	}
}

func (f *fleet) await(what string, holds func() bool) {
	f.t.Helper()
	testenv.Eventually(f.t, what, holds)
}

func (f *fleet) must(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

// replica is the URL of a gateway, or of a balancer.
type replica string

func (r replica) crp() *crp.Client {
	return &crp.Client{URL: string(r), Token: crp.StaticToken(gatewaytest.Token), HTTP: web}
}

func (r replica) url(h crp.Handle) string  { return string(r) + broker.ProxyPrefix + h.Lease.ID }
func (r replica) call(h crp.Handle) answer { return get(r.url(h) + "/x") }
func (r replica) readiness() answer        { return get(string(r) + "/readyz") }

// settle is call, repeated until the replica could reach its store.
func (r replica) settle(t *testing.T, h crp.Handle) (got answer) {
	t.Helper()
	testenv.Eventually(t, "the replica can tell", func() bool {
		got = r.call(h)
		return !got.outage()
	})
	return got
}

func (r replica) revoke(h crp.Handle) error {
	_, err := r.crp().Revoke(context.Background(), crp.RevokeParams{LeaseID: h.Lease.ID})
	return err
}

func (r replica) quarantines(agent string) bool {
	_, err := r.crp().Use(context.Background(), crm(agent))
	return errors.Is(err, crp.Quarantine)
}

// answer is how a request ended. Without a reply its status is zero.
type answer struct {
	status     int
	code, body string
	err        error
}

func (a answer) String() string { return fmt.Sprintf("%d %s (error: %v)", a.status, a.body, a.err) }

// outage reports whether the gateway could not reach its store, before or during the
// request. On an overloaded machine that can happen at any time.
func (a answer) outage() bool { return a.code == "store_unavailable" || a.code == "lease_ended" }

func get(url string) answer {
	reply, err := web.Get(url)
	if err != nil {
		return answer{err: err}
	}
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	var problem struct{ Code string }
	_ = json.Unmarshal(body, &problem) // the upstream answers in plain text
	return answer{reply.StatusCode, problem.Code, strings.TrimSpace(string(body)), err}
}

func isOutage(err error) bool {
	return errors.Is(err, crp.ProviderError) || errors.Is(err, crp.RevocationFailed)
}

// insist repeats a CRP call until it ends in something other than an outage.
func insist(t *testing.T, try func() error) (err error) {
	t.Helper()
	testenv.Eventually(t, "the store is available", func() bool {
		err = try()
		return !isOutage(err)
	})
	return err
}

// openStream returns a function that reports whether the stream has closed.
func (f *fleet) openStream(r replica, h crp.Handle) (closed func() bool) {
	f.t.Helper()
	var reply *http.Response
	f.await("the stream opens", func() bool {
		var err error
		reply, err = http.Get(r.url(h) + "/stream")
		f.must(err)
		if reply.StatusCode != http.StatusOK {
			reply.Body.Close()
		}
		return reply.StatusCode == http.StatusOK
	})
	f.t.Cleanup(func() { reply.Body.Close() })
	var ended atomic.Bool
	go func() {
		_, _ = io.Copy(io.Discard, reply.Body)
		ended.Store(true)
	}()
	return ended.Load
}

// repeat runs each piece of work over and over, until stop or the end of the test.
func repeat(t *testing.T, pause time.Duration, work ...func()) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var workers sync.WaitGroup
	for _, do := range work {
		workers.Go(func() {
			for ; ctx.Err() == nil; time.Sleep(pause) {
				do()
			}
		})
	}
	stop = func() {
		cancel()
		workers.Wait()
	}
	t.Cleanup(stop)
	return stop
}

// times chooses between the quick and the long version of a test.
func times(quick, long int) int {
	if testenv.IsSlow() {
		return long
	}
	return quick
}

func crm(identity string) crp.UseParams {
	return crp.UseParams{Service: "crm", IdentityScope: identity}
}

func childOf(parent crp.Handle) crp.UseParams {
	return crp.UseParams{Delegation: &crp.Delegation{ParentLeaseID: parent.Lease.ID}}
}

// withUses sets a budget, unless it is zero.
func withUses(params crp.UseParams, uses int) crp.UseParams {
	if uses > 0 {
		params.Limits = &crp.Limits{Uses: new(int64(uses))}
	}
	return params
}

func withSlots(params crp.UseParams, slots int64) crp.UseParams {
	params.Limits = &crp.Limits{Concurrency: &slots}
	return params
}

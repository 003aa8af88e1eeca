package telemetry_test

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/leasegate/leasegate/crp"
	"github.com/leasegate/leasegate/internal/gatewaytest"
	"github.com/leasegate/leasegate/internal/redistest"
	"github.com/leasegate/leasegate/internal/testenv"
	"github.com/leasegate/leasegate/lease"
)

const adminListener = `admin: {listen: "127.0.0.1:0", operators: [{name: operator, token: "file:operator.token"}]}` + "\n"

func start(t *testing.T, yaml string, options ...gatewaytest.Option) (*gatewaytest.World, *gatewaytest.Gateway) {
	t.Helper()
	world := gatewaytest.NewWorld(t)
	options = append(options, gatewaytest.WithFile("operator.token", "token-of-the-operator-0123456789abcdef"))
	return world, gatewaytest.Start(t, adminListener+yaml+world.Services(), world.Options(options...)...)
}

// scrape returns the gateway's own series, as in `requests_total{service="crm",status="2xx"}`.
func scrape(t *testing.T, g *gatewaytest.Gateway) map[string]float64 {
	t.Helper()
	_, page := gatewaytest.Get(t, "http://"+g.Addr("admin")+"/metrics")
	series := map[string]float64{}
	for line := range strings.Lines(page) {
		if sample, ok := strings.CutPrefix(strings.TrimSpace(line), "leasegate_"); ok {
			gap := strings.LastIndexByte(sample, ' ')
			value, err := strconv.ParseFloat(sample[gap+1:], 64)
			if err != nil {
				t.Fatal(err)
			}
			series[sample[:gap]] = value
		}
	}
	return series
}

// await waits for values, since an outcome is counted a moment after its reply.
func await(t *testing.T, g *gatewaytest.Gateway, want map[string]float64) {
	t.Helper()
	for name, value := range want {
		testenv.Eventually(t, fmt.Sprint(name, " is ", value), func() bool {
			got, exported := scrape(t, g)[name]
			return exported && got == value
		})
	}
}

func TestMetricsCountWhatHappened(t *testing.T) {
	t.Parallel()
	world, g := start(t, "")
	await(t, g, map[string]float64{
		`mints_total{result="failed",service="crm"}`:                       0,
		`events_total{decision="quarantined",event="quarantine"}`:          0,
		`refusals_total{code="revocation_failed",service="crm",via="crp"}`: 0,
	})

	kept := g.Use(t, crp.UseParams{Service: "crm", IdentityScope: "alpha"})
	released := g.Use(t, crp.UseParams{Service: "models"})
	_, contacts := gatewaytest.Get(t, kept.ProxyBaseURL+"/contacts")
	_, echo := gatewaytest.Get(t, kept.ProxyBaseURL+"/echo")
	if err := g.Client().Release(t.Context(), released.Lease.ID); err != nil {
		t.Fatal(err)
	}
	gatewaytest.Get(t, released.ProxyBaseURL+"/chat")
	stream, err := http.Get(kept.ProxyBaseURL + "/stream")
	if err != nil {
		t.Fatal(err)
	}
	defer stream.Body.Close()
	world.OnMint(func(w http.ResponseWriter, _ *http.Request) bool {
		http.Error(w, `{"error":"invalid_client"}`, http.StatusUnauthorized)
		return true
	})
	if _, err := g.Client().Use(t.Context(), crp.UseParams{Service: "crm", IdentityScope: "beta"}); err == nil {
		t.Fatal("beta got a lease without a token")
	}
	if _, err := g.Broker().Quarantine(t.Context(), "operator", "gamma", ""); err != nil {
		t.Fatal(err)
	}

	await(t, g, map[string]float64{
		`requests_total{service="crm",status="2xx"}`:                        2,
		`requests_total{service="models",status="2xx"}`:                     0,
		`request_duration_seconds_count{service="crm"}`:                     2,
		`reply_bytes_total{service="crm"}`:                                  float64(len(contacts) + len(echo)),
		`scrubbed_total{service="crm"}`:                                     1,
		`mints_total{result="minted",service="crm"}`:                        1,
		`mints_total{result="failed",service="crm"}`:                        1,
		`mint_duration_seconds_count{service="crm"}`:                        2,
		`lease_events_total{event="grant",service="crm"}`:                   1,
		`lease_events_total{event="release",service="models"}`:              1,
		`refusals_total{code="broker_failure",service="crm",via="crp"}`:     1,
		`refusals_total{code="lease_revoked",service="models",via="proxy"}`: 1,
		`events_total{decision="quarantined",event="quarantine"}`:           1,
		`requests_in_flight`:                                                1,
		`fleet_leases`:                                                      1,
		`ready`:                                                             1,
	})
}

func TestCallersCannotInventLabels(t *testing.T) {
	t.Parallel()
	_, g := start(t, "")
	const inventions = 150 // more than the audit log takes from anonymous callers
	invent := func(i int) {
		name := fmt.Sprint("invented-", i)
		_, unknown := g.Client().Use(t.Context(), crp.UseParams{Service: name, IdentityScope: name})
		_, stranger := g.ClientWith(name).Use(t.Context(), crp.UseParams{Service: name})
		status, _ := gatewaytest.Get(t, g.URL()+"/api/v1/proxy/t/"+string(lease.NewID())+"/"+name)
		if unknown == nil || stranger == nil || status != http.StatusForbidden {
			t.Fatalf("%s was not refused: %v, %v, %d", name, unknown, stranger, status)
		}
	}
	invent(0)
	before := slices.Sorted(maps.Keys(scrape(t, g)))
	for i := 1; i < inventions; i++ {
		invent(i)
	}
	await(t, g, map[string]float64{
		`refusals_total{code="service_not_found",service="",via="crp"}`: inventions,
		`refusals_total{code="lease_unknown",service="",via="proxy"}`:   inventions,
	})
	if after := slices.Sorted(maps.Keys(scrape(t, g))); !slices.Equal(before, after) {
		t.Errorf("%d series became %d", len(before), len(after))
	}
}

func TestAServiceThatAReloadAddsGetsItsLabel(t *testing.T) {
	t.Parallel()
	world, g := start(t, "")
	g.Reconfigure(t, adminListener+strings.Replace(world.Services(), "name: models", "name: added", 1))
	gatewaytest.Get(t, g.Use(t, crp.UseParams{Service: "added"}).ProxyBaseURL+"/chat")
	replica := g.Broker().Replica()
	await(t, g, map[string]float64{
		`requests_total{service="added",status="2xx"}`:                                                                     1,
		fmt.Sprintf(`info{config_hash=%q,key_id=%q,version=%q}`, g.Broker().Config().Hash, replica.KeyID, replica.Version): 1,
	})
}

func TestMetricsAreServedWhileRedisIsDown(t *testing.T) {
	t.Parallel()
	redis := redistest.Start(t)
	_, g := start(t, "", gatewaytest.WithRedis(redis.URL()))
	await(t, g, map[string]float64{"ready": 1, "fleet_leases": 0})
	redis.Kill()
	await(t, g, map[string]float64{"ready": 0})
	if count, exported := scrape(t, g)["fleet_leases"]; exported {
		t.Errorf("fleet_leases is %v, although nobody can know", count)
	}
}

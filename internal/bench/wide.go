package main

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"time"
)

// feature is one row. Each $name in its input is made before the clock starts: see [site.supply].
type feature struct{ name, input string }

// surface is an interface that users call, with the features behind it.
type surface struct {
	name string
	call func(s *site, input string)
	// stored says that the cost could differ between the two stores.
	stored   bool
	features []feature
}

func named(inputs ...string) (features []feature) {
	for _, input := range inputs {
		features = append(features, feature{input, input})
	}
	return features
}

var crpCalls = []feature{
	{"use", `use {"service":"api","identityScope":"agent-1"}`},
	{"use, long", `use {"service":"api","identityScope":"agent-1","context":{"purpose":"$text"},"limits":{"routes":$routes}}`},
	{"use, delegating", `use {"delegation":{"parentLeaseId":"$lease"}}`},
	{"list", `list {}`},
	{"list, filtered", `list {"filter":{"servicePrefix":"service-99"}}`},
	{"lease, renewing", `lease {"action":"renew","leaseId":"$lease"}`},
	{"lease, releasing", `lease {"action":"release","leaseId":"$lease"}`},
	{"revoke", `revoke {"leaseId":"$lease"}`},
	{"revoke, a tree", `revoke {"leaseId":"$tree"}`},
}

var surfaces = []surface{
	{"crp", (*site).callMethod, true, crpCalls},
	{"tool", (*site).callTool, false, crpCalls},
	{"login", (*site).ping, false, []feature{{"token", token}, {"new JWT", "$jwt"}}},
	{"login", (*site).credatOverHTTP, true, []feature{{"Credat", "$delegation"}}},
	{"login", (*site).credatAsTools, true, []feature{{"Credat tools", "$delegation"}}},
	{"tunnel", (*site).openTunnel, true, []feature{{"open, and one request", "$lease"}}},
	{"registry", (*site).callRegistry, true, named(
		"GET /agents", "GET /agents/agent-7", `PUT /agents/$name {"attributes":$attributes}`, "DELETE /agents/$agent",
	)},
	{"api", (*site).callOperator, true, named(
		"GET /me", "GET /overview", "GET /activity", "GET /services", "GET /agents", "GET /replicas",
		"GET /audit", "GET /audit?text=agent-1", "GET /audit?text=absent", "GET /audit?identity=absent",
		"GET /leases", "GET /leases?service=service-1", "GET /leases/$fingerprint", "GET /leases/$family", "GET /trees", "GET /trees?identity=agent-busy",
		"GET /revocations/preview?fingerprint=$family", "GET /revocations/preview?identity=agent-busy", "GET /revocations/preview?service=api",
		`POST /revocations {"fingerprint":"$fingerprint"}`, `POST /revocations {"identity":"$agent"}`, `POST /revocations {"service":"$service"}`,
		"GET /approvals", "GET /approvals/$waiting", "POST /approvals/$approval/approve", "POST /approvals/$approval/deny",
		"GET /quarantines", `POST /quarantines {"agent":"$agent"}`, "DELETE /quarantines?agent=$quarantined",
	)},
	{"console", (*site).signIn, true, []feature{{"signing in and out", operatorToken}}},
	{"console", (*site).loadFiles, false, []feature{{"files", "/"}}},
	{"console", (*site).showPage, false, []feature{
		{"overview", "/overview /activity"}, {"services", "/services"}, {"agents", "/agents /quarantines"}, {"leases", "/trees"}, {"lease", "/leases/$family"},
		{"approvals", "/approvals"}, {"approval", "/approvals/$waiting"}, {"quarantines", "/quarantines"}, {"audit", "/audit"}, {"replicas", "/replicas"},
	}},
	{"command", (*site).command, false, named(
		"version", "schema", "key generate", "init -c $name/leasegate.yaml", "demo", "check", "check --mint --redis --identity agent-1",
		"explain api --consumer bench --identity agent-1", "use api --identity agent-1", "exec api --identity agent-1 -- true",
		"agent put $name", "agent show agent-7", "agent retire $agent", "lease show $family", "lease revoke $lease",
		"approval list", "approval approve $approval", "approval deny $approval", "quarantine list", "quarantine add $agent", "quarantine release $quarantined",
		"secret set key-1", "secret list", "secret rm $secret", "key rotate",
		"audit tail", "audit tail --agent absent", "audit tail --service api", "audit tail --service api --json", "audit export", "audit verify",
		"conformance --service service-1 --listen $address",
	)},
	{"command", (*site).command, true, named("agent list", "lease list", "lease list --json")},
	{"command", (*site).relay, false, []feature{{"mcp", "crp_list"}}},
	{"command", (*site).restart, true, []feature{{"serve, again", ""}}},
}

// wideSuite times every feature, one call at a time, on sites of the usual size and of ten times that.
func wideSuite(l *lab) {
	upstream := l.nginx(true)
	sites := []*site{l.site(upstream, l.redis(), 1), l.site(upstream, l.redis(), 10), l.site(upstream, process{}, 1), l.site(upstream, process{}, 10)}
	fmt.Printf("usual: %+v\n%-58s %26s %26s\n", usual, "ms", "Redis: usual, tenfold", "embedded: usual, tenfold")
	for _, surface := range surfaces {
		called := sites
		if !surface.stored {
			called = sites[:2]
		}
		for _, f := range surface.features {
			if name := surface.name + " " + f.name; regexp.MustCompile(*only).MatchString(name) {
				fmt.Printf("%-58s", name)
				for pair := range slices.Chunk(surface.medians(called, f.input), 2) {
					fmt.Printf(" %8.2f %8.2f %8s", pair[0].Seconds()*1000, pair[1].Seconds()*1000, ratio(pair[1], pair[0]))
				}
				fmt.Println()
			}
		}
	}
}

// medians calls the sites in turn: often if that is quick, and only once if it is very slow.
func (s surface) medians(sites []*site, input string) (medians []time.Duration) {
	const most, quick, slow = 25, 100 * time.Millisecond, 500 * time.Millisecond
	samples := make([][]time.Duration, len(sites))
	for n, began := 0, time.Now(); n < most && time.Since(began) < quick || n < *rounds && time.Since(began) < slow; n++ {
		for i, at := range sites {
			made := os.Expand(input, at.supply)
			samples[i] = append(samples[i], timed(func() { s.call(at, made) }))
		}
	}
	for _, seen := range samples {
		medians = append(medians, median(seen))
	}
	return medians
}

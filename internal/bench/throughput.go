package main

import (
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/leasegate/leasegate/crp"
)

// result is one run against one server.
type result struct {
	perSecond float64
	p50, p99  time.Duration
}

// contender is a row of a comparison.
type contender struct {
	name   string
	server process
	// against is the index of the row that this one is divided by.
	against int
	load    func(time.Duration) result
}

// compare warms every row, runs them in turn for several rounds, and prints medians.
func compare(rows ...contender) {
	for i := range rows {
		if i > 0 && !regexp.MustCompile(*only).MatchString(rows[i].name) {
			rows[i].load = nil
		}
	}
	rates, p50s, p99s, costs := make([][]float64, len(rows)), make([][]time.Duration, len(rows)), make([][]time.Duration, len(rows)), make([][]float64, len(rows))
	for round := -1; round < *rounds; round++ {
		for i, row := range rows {
			if row.load == nil {
				continue
			}
			if round < 0 {
				row.load(time.Second)
				continue
			}
			before := row.server.cpu()
			r := row.load(*duration)
			cost := float64((row.server.cpu() - before).Microseconds()) / (r.perSecond * duration.Seconds())
			rates[i], p50s[i], p99s[i], costs[i] = append(rates[i], r.perSecond), append(p50s[i], r.p50), append(p99s[i], r.p99), append(costs[i], cost)
		}
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "\tper second\tp50\tp99\tCPU µs each\tratio")
	for i, row := range rows {
		if row.load == nil {
			continue
		}
		if rows[row.against].load == nil {
			row.against = 0
		}
		fmt.Fprintf(table, "%s\t%.0f\t%v\t%v\t%.1f\t%s %s\n", row.name, median(rates[i]), median(p50s[i]).Round(10*time.Microsecond), median(p99s[i]).Round(10*time.Microsecond),
			median(costs[i]), ratio(median(rates[i]), median(rates[row.against])), rows[row.against].name)
	}
	check(table.Flush())
}

const wrkReport = `
done = function(summary, latency)
  local e = summary.errors
  io.write(string.format("rate=%f p50=%d p99=%d failed=%d\n", summary.requests / summary.duration * 1e6,
    latency:percentile(50), latency:percentile(99), e.status + e.connect + e.read + e.write))
end`

// wrk returns a load on a URL, shaped by a Lua script. Any failed request ends the benchmark.
func (l *lab) wrk(url, script string) func(time.Duration) result {
	file := must(os.CreateTemp(l.dir, "*.lua"))
	must(file.WriteString(script + wrkReport))
	check(file.Close())
	return func(d time.Duration) result {
		out := run("wrk", "-t1", "-c", strconv.Itoa(connections), "-d", strconv.Itoa(int(d.Seconds())), "-s", file.Name(), url)
		if number(out, `failed=(\d+)`) > 0 {
			panic("some requests failed:\n" + out)
		}
		return result{number(out, `rate=([\d.]+)`), time.Duration(number(out, `p50=(\d+)`)) * time.Microsecond, time.Duration(number(out, `p99=(\d+)`)) * time.Microsecond}
	}
}

// useScript calls crp/use. Its refusals come with status 200, so each body is looked at.
const useScript = `
wrk.method = "POST"
wrk.headers = {Host = wrk.headers.Host, ["Content-Type"] = "application/json", Authorization = "Bearer ` + token + `"%s}
wrk.body = '{"jsonrpc":"2.0","id":1,"method":"crp/use","params":{"service":"api","identityScope":"agent-0"%s}}'
response = function(_, _, body) if not body:find("proxyBaseUrl", 1, true) then print("refused: " .. body) os.exit(1) end end`

func (l *lab) uses(g *gateway, headers, params string) func(time.Duration) result {
	return l.wrk(g.client.URL+"/mcp", fmt.Sprintf(useScript, headers, params))
}

// spread calls many leases in turn.
func (l *lab) spread(g *gateway, handles []crp.Handle) func(time.Duration) result {
	var paths strings.Builder
	for _, h := range handles {
		fmt.Fprintln(&paths, strings.TrimPrefix(h.ProxyBaseURL, g.client.URL)+route)
	}
	return l.wrk(g.client.URL, fmt.Sprintf(`
local requests, n = {}, 0
init = function() for path in io.lines(%q) do requests[#requests + 1] = wrk.format("GET", path) end end
request = function() n = n %% #requests + 1 return requests[n] end`, l.write(fmt.Sprint("paths-", g.pid, "-", len(handles)), paths.String())))
}

// fill takes leases, ten for each identity.
func (g *gateway) fill(from, to int) []crp.Handle {
	handles := make([]crp.Handle, min(to-from, 10_000))
	each(from, to, connections, func(n int) error {
		h, err := g.client.Use(ctx, asAgent(n/10))
		if n-from < len(handles) {
			handles[n-from] = h
		}
		return err
	})
	return handles
}

func proxySuite(l *lab) {
	upstream := l.nginx(false)
	bare, g, embedded := l.bare(upstream), l.gateway(setup{upstream: upstream, redis: l.redis()}), l.gateway(setup{upstream: upstream})
	// Their leases weigh on no other row.
	crowded, control := l.gateway(setup{upstream: upstream, redis: l.redis()}), l.gateway(setup{upstream: upstream, redis: l.redis()})
	metered := asAgent(0)
	metered.Limits = &crp.Limits{Uses: new(int64(1e12))}
	rows := []contender{
		{"bare", bare, 0, l.wrk("http://"+bare.addr+route, "")},
		{"warm proxy", g.process, 0, l.wrk(g.use(asAgent(0)).ProxyBaseURL+route, "")},
		{"10,000 leases, 1,000 identities", crowded.process, 1, l.spread(crowded, crowded.fill(0, 10_000))},
		{"metered lease", g.process, 0, l.wrk(g.use(metered).ProxyBaseURL+route, "")},
		{"crp/use on Redis", control.process, 0, l.uses(control, "", "")},
		{"the same on MCP 2025-11-25", control.process, 0, l.uses(control, `, ["MCP-Protocol-Version"] = "2025-11-25"`, "")},
		{"the same on MCP 2026-07-28", control.process, 0, l.uses(control, `, ["MCP-Protocol-Version"] = "2026-07-28", ["Mcp-Method"] = "crp/use"`,
			`,"_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientCapabilities":{}}`)},
		{"crp/use on the embedded store", embedded.process, 0, l.uses(embedded, "", "")},
	}
	if _, err := exec.LookPath("caddy"); err == nil {
		addr := freeAddr()
		settings := fmt.Sprintf("{\nadmin off\n}\nhttp://%s {\nbind 127.0.0.1\nreverse_proxy %s {\nheader_up Authorization \"Bearer %s\"\ntransport http {\nkeepalive_idle_conns_per_host 512\n}\n}\n}\n", addr, upstream, strings.Repeat("t", 800))
		rows = append(rows, contender{"Caddy", l.start(measured, addr, "caddy", "run", "--config", l.write("Caddyfile", settings)), 0, l.wrk("http://"+addr+route, "")})
	}
	compare(rows...)
}

func tlsSuite(l *lab) {
	upstream, forward := l.nginx(true), freeAddr()
	bare := l.bare(upstream, "-tls", l.certificate())
	more := fmt.Sprintf("forward_proxy: {listen: '%s', ca_cert_file: %[2]s, ca_key: 'file:%[2]s'}", forward, l.certificate())
	g := l.gateway(setup{upstream: upstream, redis: l.redis(), secure: true, more: more})
	h := g.use(asAgent(0))
	tunnelled := l.httpClient()
	tunnelled.Transport.(*http.Transport).Proxy = http.ProxyURL(&url.URL{Scheme: "http", Host: forward, User: url.UserPassword("lease", h.Lease.ID)})
	compare(
		contender{"bare with TLS", bare, 0, l.wrk("https://"+bare.addr+route, "")},
		contender{"warm proxy with TLS", g.process, 0, l.wrk(h.ProxyBaseURL+route, "")},
		contender{"the same from Go's client", g.process, 2, goLoad(l.httpClient(), h.ProxyBaseURL+route)},
		contender{"a tunnel from Go's client", g.process, 2, goLoad(tunnelled, upstream+route)},
	)
}

// goLoad stands in for wrk, which cannot use a proxy.
func goLoad(client *http.Client, url string) func(time.Duration) result {
	return func(d time.Duration) result {
		deadline, seen := time.Now().Add(d), make([][]time.Duration, connections)
		each(0, connections, connections, func(n int) (err error) {
			for err == nil && time.Now().Before(deadline) {
				seen[n] = append(seen[n], timed(func() { err = get(client, url) }))
			}
			return err
		})
		all := slices.Sorted(slices.Values(slices.Concat(seen...)))
		return result{float64(len(all)) / d.Seconds(), all[len(all)/2], all[len(all)*99/100]}
	}
}

func startSuite(l *lab) {
	var bares, gateways []time.Duration
	var idle []float64
	for range 3 * *rounds {
		s := setup{upstream: "http://127.0.0.1:1", provider: "http://127.0.0.1:1", redis: l.redis()}
		l.gateway(s) // a replica joins a fleet that exists
		var g *gateway
		bares = append(bares, timed(func() { l.bare(s.upstream) }))
		gateways = append(gateways, timed(func() { g = l.gateway(s) }))
		time.Sleep(time.Second)
		idle = append(idle, g.mebibytes("VmRSS"))
		l.stopAll()
	}
	fmt.Printf("start to ready: %v, %s bare's %v; idle memory: %.0f MiB\n", median(gateways), ratio(median(gateways), median(bares)), median(bares), median(idle))
}

func postgresSuite(l *lab) {
	bin, data, addr := strings.TrimSpace(run("pg_config", "--bindir")), l.path("postgres"), freeAddr()
	check(os.Mkdir(data, 0o700))
	var unprivileged []string
	if os.Geteuid() == 0 {
		run("chown", "nobody", data)
		unprivileged = []string{"setpriv", "--reuid=nobody"}
	}
	initdb := append(slices.Clone(unprivileged), bin+"/initdb", "-D", data, "-U", "bench", "-A", "scram-sha-256", "--no-sync", "--pwfile", l.write("password", "a-database-password"))
	run(initdb[0], initdb[1:]...)
	l.start(others, addr, append(unprivileged, bin+"/postgres", "-D", data, "-h", "127.0.0.1", "-p", portOf(addr), "-k", "")...)
	at := func(addr, password string) string {
		return "postgres://bench:" + password + "@" + addr + "/postgres?sslmode=disable"
	}
	await(func() string { return "PostgreSQL is not ready" }, func() bool { return exec.Command(bin+"/pgbench", "-i", at(addr, "a-database-password")).Run() == nil })

	listen, relay := freeAddr(), l.bare(addr, "-tcp")
	g := l.gateway(setup{upstream: "http://127.0.0.1:1", more: fmt.Sprintf(
		"  - {name: db, any_sql: true, credential: {type: connection_string, secret: 'file:%s'}}\npostgres: {listen: '%s'}", l.write("dsn", at(addr, "a-database-password")), listen)})
	pgbench := func(url string) func(time.Duration) result {
		return func(d time.Duration) result {
			return result{perSecond: number(run(bin+"/pgbench", "-S", "-n", "-c", "16", "-T", strconv.Itoa(int(d.Seconds())), url), `tps = ([\d.]+)`)}
		}
	}
	compare(
		contender{"TCP relay", relay, 0, pgbench(at(relay.addr, "a-database-password"))},
		contender{"pgbench -S", g.process, 0, pgbench(at(listen, g.use(crp.UseParams{Service: "db"}).Lease.ID))},
	)
}

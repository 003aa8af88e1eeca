package config_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/leasegate/leasegate/exchangers/builtin"
	"github.com/leasegate/leasegate/internal/config"
)

func write(t testing.TB, path, content string) {
	t.Helper()
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
}

func tryLoad(t testing.TB, text string) (*config.Config, error) {
	path := filepath.Join(t.TempDir(), "c.yaml")
	write(t, path, text)
	return config.Load(path, builtin.Kinds())
}

func load(t testing.TB, text string) *config.Config {
	t.Helper()
	cfg, err := tryLoad(t, text)
	if err != nil {
		t.Fatal(err)
	}
	return cfg
}

// service is a file with one service, whose further keys begin on line 5.
func service(more string) string {
	return "services:\n- name: s\n  upstream: https://api.test\n  credential: {type: api_key, secret: 'env:K'}\n  " + more
}

func upstream(url string) string { return strings.Replace(service(""), "https://api.test", url, 1) }

func same[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s is %v, want %v", what, got, want)
	}
}

func TestDefaults(t *testing.T) {
	c := load(t, upstream("https://api.openai.com/v1/")+"\nadmin: {operators: [{name: o, token: 'file:o'}]}")
	dir, s := filepath.Dir(c.Path), c.Service("s")
	same(t, "the addresses", fmt.Sprintln(c.Listen, c.PublicURL, c.Admin.PublicURL), "127.0.0.1:7700 http://127.0.0.1:7700 http://127.0.0.1:7701\n")
	same(t, "data_dir", c.DataDir, filepath.Join(dir, "data"))
	same(t, "a file: reference", c.Admin.Operators[0].Token.Name, filepath.Join(dir, "o"))
	same(t, "the settings", fmt.Sprint(c.DrainDelay, c.DrainTimeout, c.Audit, c.Approvals, c.Caps, c.Telemetry, c.Admin.Operators[0].Roles),
		"0s 25s {false 100 0s} {15m0s 100 <nil>} {1000000 32 10000} {info } [viewer approver revoker]")
	same(t, "the service", fmt.Sprintln(s.URL, s.Classification, s.MaxTTL, s.MaxLifetime, s.MaxDelegationDepth, s.Timeouts, s.Env),
		"https://api.openai.com/v1 internal 1h0m0s 24h0m0s 3 {10s 10m0s} {[LEASEGATE_BASE_URL OPENAI_BASE_URL] [OPENAI_API_KEY]}\n")

	const fleet = "master_key: env:K\nredis: {url: 'redis://r'}\n"
	same(t, "a fleet's drain_delay", load(t, fleet).DrainDelay, 2*time.Second)
	same(t, "a written drain_delay", load(t, fleet+"drain_delay: 0").DrainDelay, 0)
	same(t, "a written depth", load(t, service("max_delegation_depth: 0")).Service("s").MaxDelegationDepth, 0)
	same(t, "max_lifetime", load(t, service("max_ttl: 2d")).Service("s").MaxLifetime, 48*time.Hour)
	same(t, "max_ttl", load(t, service("max_lifetime: 10m")).Service("s").MaxTTL, 10*time.Minute)
	same(t, "an escaped path", load(t, upstream("http://[::1]:1/a%2Fb/")).Service("s").URL.EscapedPath(), "/a%2Fb")
	for text, want := range map[string]string{
		"{}":                             "http://127.0.0.1:7700",
		"listen: 127.0.0.1:0":            "",
		"listen: '[::1]:1'":              "http://[::1]:1",
		"public_url: https://a.test/gw/": "https://a.test/gw",
		"listen: 0.0.0.0:1\nallow_plaintext: true":       "http://127.0.0.1:1",
		"listen: :1\ntls: {cert_file: c, key: 'file:k'}": "https://127.0.0.1:1",
	} {
		same(t, "public_url of "+text, load(t, text).PublicURL, want)
	}
}

func TestWhatIsDerived(t *testing.T) {
	c := load(t, service("scopes: {b: , a: {routes: GET /a}}")+`
- {name: db, any_sql: true, credential: {type: connection_string, secret: 'env:DB'}}
consumers:
- {name: boss, token: 'env:A', manages: {agents: '*', consumers: [pods]}}
- {name: pods, jwt: {issuer: 'https://i.test', audience: a}}
- name: fleet
  credat:
    owner: did:web:a
    owner_key: {kty: OKP, crv: Ed25519, x: JHkDEM6OwNSjl0wL4oqsGovbgMmqJg2VEf5qmg0eQh4}`)
	if s := c.Service("s"); !slices.Equal(s.ScopeNames, []string{"a", "b"}) || s.Scopes["b"].Routes != nil || len(s.Scopes["a"].Routes) != 1 {
		t.Errorf("got %+v", s.Scopes)
	}
	if c.Consumer("boss").Managed || !c.Consumer("pods").Managed || !c.Service("db").IsDatabase() || c.Policy == nil {
		t.Errorf("got %+v", c)
	}
}

func TestTheHashIsOfWhatTheFileSays(t *testing.T) {
	hash := load(t, "listen: localhost:1\ncaps: {leases_per_caller: 5}").Hash
	same(t, "the hash as JSON", load(t, `{"$schema": "s", "caps": {"leases_per_caller": 5}, "listen": "localhost:1"}`).Hash, hash)
	same(t, "the hash with anchors", load(t, "x-caps: &c {leases_per_caller: 5} # five\r\ncaps: *c\r\nlisten: localhost:1").Hash, hash)
	if load(t, "listen: localhost:1\ncaps: {leases_per_caller: 6}").Hash == hash {
		t.Error("a change left the hash alone")
	}
}

func TestEachMistakeIsReportedOnceAtItsLine(t *testing.T) {
	const key, consumer = "master_key: env:K\n", "consumers:\n- name: c\n  token: env:T\n"
	for _, c := range [][2]string{
		{"# nothing", "1: the file is empty"},
		{"- a", "1: must be a mapping"},
		{"\nlisen: a", `2: unknown key "lisen"; did you mean "listen"?`},
		{"listen: 7700", "1: listen: must be a host and a port"},
		{"listen: 0.0.0.0:7700", "1: listen: a listener without TLS is accepted only on loopback"},
		{"admin: {listen: ':1'}", "1: admin.listen: a listener without TLS"},
		{"postgres: {listen: 'db.test:1'}", "1: postgres.listen: a listener without TLS"},
		{"forward_proxy: {listen: '127.0.0.1:7700'}", "1: forward_proxy.listen: another listener has this address"},
		{"forward_proxy: {listen: 'localhost:1', ca_cert_file: c}", "1: forward_proxy.ca_key: is required"},
		{"public_url: https://a.test?CANARY", "1: public_url: must not have a ?query"},
		{"tls: {cert_file: c}", "1: tls.key: is required"},
		{"master_key: CANARY", "1: master_key: a secret must be a reference"},
		{"master_key: vault:k", "1: master_key: cannot be kept in the vault"},
		{"other_keys:\n- env:A\n- CANARY", "3: other_keys[1]: a secret must be a reference"},
		{"drain_delay: 30s", "1: drain_delay: must be shorter than drain_timeout"},
		{"redis: {url: 'redis://r'}", "1: redis: needs master_key"},
		{key + "redis: {url: 'redis://:CANARY@r'}", "2: redis.url: must not hold a password"},
		{key + "redis: {url: 'redis://r?password=CANARY'}", "2: redis.url: must not hold a password"},
		{key + "redis: {url: 'redis://:CAN/ARY@r'}", "2: redis.url: must be a URL"},
		{key + "redis: {tls: true}", "2: redis: needs one of url, sentinel, cluster"},
		{key + "redis:\n  url: redis://r\n  cluster: {addrs: 'r:1'}", "4: redis.cluster: does not go with url"},
		{key + "redis: {sentinel: {master: m, addrs: [r]}}", "2: redis.sentinel.addrs[0]: must be a host and a port"},
		{"telemetry: {log_level: loud}", "1: telemetry.log_level: must be one of"},
		{"approvals: {webhook: {url: 'http://h.test', secret: 'env:S'}}", "1: approvals.webhook.url: plain http://"},
		{"consumers:\n- name: c", "2: consumers[0]: needs one of token, jwt, mtls, credat"},
		{"consumers:\n- name: c\n  tokn: env:T", `3: consumers[0]: unknown key "tokn"`},
		{"consumers:\n- name: c\n  token: CANARY", "3: consumers[0].token: a secret must be a reference"},
		{"consumers:\n- name: c\n  token: env:T_${identity}", "3: consumers[0].token: placeholders work only"},
		{"consumers:\n- name: c\n  mtls: {subjects: '*'}", "3: consumers[0].mtls: needs tls.client_ca_file"},
		{"consumers:\n- name: c\n  jwt: {issuer: 'https://i.test'}", "3: consumers[0].jwt.audience: is required"},
		{"consumers:\n- name: c\n  jwt: {issuer: 'http://i.test', audience: a}", "3: consumers[0].jwt: "},
		{"consumers:\n- name: c\n  credat: {owner: 'did:web:a', owner_key: {d: CANARY}}", "3: consumers[0].credat.owner_key: is a private key"},
		{consumer + "  jwt: {issuer: 'https://i.test', audience: a}", "4: consumers[0].jwt: does not go with token"},
		{consumer + "- {name: c, token: 'env:U'}", "4: consumers[1].name: is a duplicate of the one on line 2"},
		{consumer + "- {name: d, token: 'env:T'}", "4: consumers[1].token: is a duplicate of the one on line 3"},
		{consumer + "  manages: {agents: '*', consumers: [pods]}", "4: consumers[0].manages.consumers[0]: no consumer has this name"},
		{consumer + "grants:\n- {consumer: cc, services: '*'}", `5: grants[0].consumer: no consumer has this name; did you mean "c"?`},
		{consumer + "grants:\n- {effect: deny, services: [crm]}", "5: grants[0].services[0]: no service has this name"},
		{consumer + "grants:\n- consumer: c\n  services: '*'\n  when: request.nope", "7: grants[0].when: "},
		{consumer + "grants:\n- consumer: c\n  services: '*'\n  when:", "7: grants[0].when: has no value"},
		{"admin:\n  operators:\n  - {name: o, token: 'env:T', roles: [root]}", "3: admin.operators[0].roles[0]: must be one of"},
		{"consumers: [{name: c, token: 'file:t'}]\nadmin: {operators: [{name: o, token: 'file:t'}]}", "2: admin.operators[0].token: is also the token of the consumer"},
		{"consumers: [{name: c, jwt: &j {issuer: 'https://i.test', audience: a}}]\nadmin: {operators: [{name: o, jwt: {<<: *j}}]}", "2: admin.operators[0].jwt: would make every caller"},
		{"admin:\n  operators:\n  - {name: o}", "3: admin.operators[0]: needs one of token, jwt"},
		{"services:\n- {name: s, upstream: 'https://a.test'}", "2: services[0].credential: is required"},
		{"services:\n- {name: s, credential: {type: connection_string, secret: 'env:S'}}", "2: services[0].any_sql: a database service needs any_sql: true"},
		{upstream("postgres://app@db.test/app"), "2: services[0].any_sql: a database service needs any_sql: true"},
		{upstream("postgres://app:CANARY@db.test/app") + "any_sql: true", "3: services[0].upstream: must not hold a password"},
		{upstream("https://CANARY@api.test"), "3: services[0].upstream: must not hold a user name or token"},
		{upstream("http://api.test"), "3: services[0].upstream: plain http:// is accepted only on loopback"},
		{upstream("http://127.0.0.1.api.test"), "3: services[0].upstream: plain http://"},
		{upstream("api.test"), "3: services[0].upstream: must be a URL"},
		{upstream("https://api.test/${identity}"), "3: services[0].upstream: cannot hold a placeholder"},
		{service("classification: secret"), "5: services[0].classification: must be one of"},
		{service("max_ttl: 0s"), "5: services[0].max_ttl: must be more than 0"},
		{service("max_ttl: 2h\n  max_lifetime: 1h"), "6: services[0].max_lifetime: must be at least max_ttl"},
		{service("max_delegation_depth: 17"), "5: services[0].max_delegation_depth: must be 16 at most"},
		{service("limits: {uses: 0}"), "5: services[0].limits.uses: must be more than 0"},
		{service("scopes: {}"), "5: services[0].scopes: is empty"},
		{service("scopes:\n    a:\n      routes:\n"), "7: services[0].scopes.a.routes: has no value"},
		{service("scopes: {a: {routes: [get /a]}}"), "5: services[0].scopes.a.routes[0]: a route is"},
		{service("ca_file: c.yaml"), "5: services[0].ca_file: the file holds no PEM certificate"},
		{service("egress_proxy: http://u:CANARY@p.test"), "5: services[0].egress_proxy: must not hold a password"},
		{service("transaction_value: {}"), "5: services[0].transaction_value: needs one of"},
		{service("env: {base_url: a=b}"), "5: services[0].env.base_url: must be the name"},
	} {
		_, err := tryLoad(t, c[0])
		if got := fmt.Sprint(err); !strings.Contains(got, "c.yaml:"+c[1]) || strings.Contains(got, "\n") || strings.Contains(got, "ARY") {
			t.Errorf("%q:\n got %s\nwant %s", c[0], got, c[1])
		}
	}
}

func TestAllMistakesAreReportedInOneRun(t *testing.T) {
	_, err := tryLoad(t, "grants: [{consumer: nobody, services: '*'}]\nlisten: 1\nlisten: 2\nmaster_key: x\n"+service("max_tll: 1h"))
	var lines []string
	for problem := range strings.SplitSeq(fmt.Sprint(err), "\n") {
		lines = append(lines, strings.Split(problem, ":")[1])
	}
	same(t, "the list of lines", strings.Join(lines, " "), "1 2 3 4 9")
}

func FuzzLoad(f *testing.F) {
	for _, name := range []string{"fleet", "api-keys"} {
		example, err := os.ReadFile("../../configs/" + name + ".yaml")
		if err != nil {
			f.Fatal(err)
		}
		f.Add(string(example))
	}
	f.Fuzz(func(t *testing.T, text string) {
		if strings.Contains(text, "_file") {
			t.Skip("it would read a file of its own choosing")
		}
		if cfg, err := tryLoad(t, text); err == nil && cfg.Policy == nil || err != nil && !strings.Contains(err.Error(), "c.yaml:") {
			t.Errorf("neither a whole configuration nor a located problem: %v", err)
		}
	})
}

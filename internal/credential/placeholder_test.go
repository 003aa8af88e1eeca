package credential_test

import (
	"fmt"
	"math/rand/v2"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestAPlaceholderIsNeverExpandedAgain(t *testing.T) {
	template := newFolder(t, "k").load("type: probe\nclient: ${identity}/${agent.a}/$${identity}")
	if got := probeOf(bind(t, template, "${agent.a}", "a", "${identity}")).Client; got != "${agent.a}/${identity}/${identity}" {
		t.Errorf("got %q", got)
	}
	template = newFolder(t, "k").load("type: custom\nheader: X\nsecret: file:k\ntemplate: ${identity} ${secret}")
	if got := bind(t, template, "${secret}").Static.Value.Reveal(); got != "${secret} value of k" {
		t.Errorf("got %q", got)
	}
}

func TestAValueStaysInItsPlace(t *testing.T) {
	f := newFolder(t, "outside", "secrets/sub/a", "secrets/.hidden")
	for _, c := range []struct{ field, value, cause string }{
		{"secret: file:secrets/${agent.v}", "../outside", "begins with a dot"},
		{"secret: file:secrets/${agent.v}", ".hidden", "begins with a dot"},
		{"secret: file:secrets/${agent.v}/outside", "..", "begins with a dot"},
		{"secret: file:secrets/${agent.v}", "sub/a", "holds '/'"},
		{"secret: file:secrets/${agent.v}", `sub\a`, `holds '\\'`},
		{"secret: vault:crm/${agent.v}", "a/b", "holds '/'"},
		{"file: tokens/${agent.v}", "a/../../outside", "holds '/'"},
		{"url: https://idp.test/${agent.v}/token", "a/b", "holds '/'"},
		{"url: https://idp.test/${agent.v}/token", "..", "begins with a dot"},
		{"scopes: ['api://${agent.v}']", "a admin", "holds a space"},
		{`params: {claims: '{"sub":"${agent.v}"}'}`, `a","admin":"1`, `holds '"'`},
		{"template: user=${agent.v}, key=${secret}", "a, admin=1", "holds ','"},
		{"template: ${agent.v} ${secret}", "a\r\nX: y", "control character"},
		{"basic_username: ${agent.v}", "a:b", "colon"},
	} {
		f.refused(f.load("type: probe\n"+c.field), "a", c.cause, "v", c.value)
	}
}

func TestAPlaceholderCannotPickAnotherSecret(t *testing.T) {
	const cause = "meant for something else"
	f := newFolder(t, "secrets/a", "secrets/token", "secrets/billing", "secrets/a.pem", "secrets/master.key", "secrets/vault", "secrets/workload")
	if err := os.Symlink("secrets", f.dir+"/link"); err != nil {
		t.Fatal(err)
	}
	template := f.load("type: probe\nsecret: file:./secrets/${identity}\nidentities: {billing-agent: {secret: 'file:secrets/billing'}}",
		"- {name: t, upstream: 'https://t.test', credential: {type: probe, secret: 'file:secrets/${identity}.pem', file: secrets/workload}}",
		"data_dir: secrets", "consumers: [{name: c, token: 'file:link/token'}]")
	bind(t, template, "a")
	bind(t, template, "billing-agent")
	for _, identity := range []string{"token", "TOKEN", "billing", "a.pem", "master.key", "vault", "workload"} {
		f.refused(template, identity, cause)
	}
	f.refused(f.load("type: probe\nsecret: file:${identity}"), "leasegate.yaml", cause)

	t.Setenv("LEASEGATE_a", "mine")
	t.Setenv("LEASEGATE_OPS", "theirs")
	template = f.load("type: probe\nsecret: env:LEASEGATE_${identity}", "admin: {operators: [{name: o, token: 'env:LEASEGATE_OPS'}]}")
	bind(t, template, "a")
	f.refused(template, "OPS", cause)
	f.refused(template, "ADMIN_TOKEN", cause)
}

func TestNoIdentityChangesTheShapeOfAURLOrPath(t *testing.T) {
	f := newFolder(t)
	template := f.load("type: probe\nurl: https://idp.test/t/${identity}/token?who=${identity}\nfile: tokens/${identity}/jwt")
	pieces := strings.Split(`a|b|a|b|.|..|/|\|%2f|%2e|?|#|&|=|@|:|;|+| |é|${identity}|`+"\n|\x00", "|")
	random, accepted := rand.New(rand.NewPCG(1, 2)), 0
	for range 2000 {
		identity := ""
		for range 1 + random.IntN(4) {
			identity += pieces[random.IntN(len(pieces))]
		}
		bound, err := template.Bind(identity, nil)
		if err != nil {
			continue
		}
		accepted++
		u, err := url.Parse(string(probeOf(bound).URL))
		if err != nil || u.Host != "idp.test" || u.Path != "/t/"+identity+"/token" || strings.Count(u.Path, "/") != 3 || len(u.Query()) != 1 || u.Query().Get("who") != identity {
			t.Errorf("%q gave %v", identity, u)
		}
		if path := string(probeOf(bound).File); filepath.Dir(filepath.Dir(path)) != filepath.Join(f.dir, "tokens") {
			t.Errorf("%q gave %s", identity, path)
		}
	}
	if accepted < 500 {
		t.Errorf("only %d identities were accepted", accepted)
	}
}

func TestABadBlockIsRefusedAtItsLine(t *testing.T) {
	for block, want := range map[string]string{
		"type: api-key":                                                       ":5: .type: unknown credential type; did you mean \"api_key\"?",
		"secret: env:A":                                                       ":4: .type: must be one of api_key, bare",
		"type: api_key":                                                       ":4: .secret: is required",
		"type: api_key\nsecret: CANARY":                                       ":6: .secret: a secret must be a reference",
		"type: api_key\nsecret: env:CANARY+/=":                                ":6: .secret: what follows env: must be a name",
		"type: api_key\nsecert: env:A":                                        ":6: : unknown key \"secert\"; did you mean \"secret\"?",
		"type: api_key\nsecret: env:${identity}":                              ":6: .secret: a placeholder alone could name any variable",
		"type: api_key\nsecret: ${identity}:A":                                ":6: .secret: a secret must be a reference",
		"type: custom\nsecret: env:A":                                         ":4: : a custom credential needs header or query",
		"type: probe\nclient: ${CANARY}":                                      ":6: .client: the only placeholders are",
		"type: probe\nurl: https://${identity}.test/t":                        ":6: .url: a placeholder cannot choose the host",
		"type: probe\nurl: https://idp.test${identity}":                       ":6: .url: a placeholder cannot choose the host",
		"type: probe\nurl: http://idp.test/t":                                 ":6: .url: plain http:// is accepted only on loopback",
		"type: probe\nurl: https://a:CANARY@idp.test":                         ":6: .url: must not hold a password",
		"type: probe\ninner: {}":                                              ":6: .inner.key: is required",
		"type: probe\nwait: 2h":                                               ":6: .wait: is too long",
		"type: probe\nheader: host":                                           ":6: .header: must be the name of a header",
		"type: probe\nheader: a\nquery: b":                                    ":7: .query: a credential goes in a header or in the query",
		"type: probe\ntemplate: Bearer CANARY":                                ":6: .template: must be one line that holds ${secret}",
		"type: probe\nca_file: none":                                          ":6: .ca_file: the file does not exist",
		"type: probe\nidentities: {}":                                         ":6: .identities: lists no identity",
		"type: probe\nidentities:\n  a: {}":                                   ":7: .identities.a: overrides nothing",
		"type: probe\nidentities:\n  a-*: {client: a}":                        ":7: .identities.a-*: must name one identity",
		"type: probe\nidentities:\n  a: {secret: CANARY}":                     ":7: .identities.a.secret: a secret must be a reference",
		"type: probe\nidentities:\n  a: {shared: true}":                       ":7: .identities.a: unknown key \"shared\"",
		"type: probe\nidentities:\n  a: {client: bad}":                        ":7: .identities.a.client: is bad",
		"type: bare\nidentities:\n  a: {client: a}":                           ":7: .identities.a.url: is required",
		"type: probe\nwait: 2h\nidentities: {a: {client: a}, b: {client: b}}": ":6: .wait: is too long",
	} {
		_, err := newFolder(t).try(block)
		got := strings.Replace(fmt.Sprint(err), "services[0].credential", "", 1)
		if !strings.Contains(got, "leasegate.yaml"+want) || strings.Contains(got, "CANARY") || strings.Contains(got, "\n") {
			t.Errorf("%q: got %s, want %s", block, got, want)
		}
	}
	if _, err := newFolder(t).try("type: probe\nwait: 2h\nclient: bad"); strings.Count(fmt.Sprint(err), "leasegate.yaml:") != 2 {
		t.Errorf("got %v, want both faults", err)
	}
	newFolder(t).load("type: probe\nurl: http://idp.test/t", "  allow_plaintext: true")
}

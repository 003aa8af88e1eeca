package credential_test

import (
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/leasegate/leasegate/exchangers"
	"github.com/leasegate/leasegate/internal/authn/authntest"
	"github.com/leasegate/leasegate/internal/credential"
	"github.com/leasegate/leasegate/internal/secrets"
	"github.com/leasegate/leasegate/secret"
)

func TestPlacement(t *testing.T) {
	f := newFolder(t)
	f.write("k", "a+b\n")
	for block, want := range map[string]string{
		"type: api_key": "{Authorization } Bearer a+b",
		"type: oauth_bearer\nheader: authorization":               "{Authorization } Bearer a+b",
		"type: api_key\nheader: x-api-key":                        "{X-Api-Key } a+b",
		"type: api_key\nquery: key":                               "{ key} a+b",
		"type: custom\nheader: Authorization":                     "{Authorization } a+b",
		"type: custom\nheader: X\ntemplate: T t=${secret}, $${a}": "{X } T t=a+b, ${a}",
		"type: oauth_bearer\nbasic_username: git":                 "{Authorization } Basic Z2l0OmErYg==",
	} {
		template := f.load(block + "\nsecret: file:k")
		static := bind(t, template, "").Static
		if got := fmt.Sprint(static.Place, " ", static.Value.Reveal()); got != want || static.Place != template.Place() || template.Brokered() {
			t.Errorf("%q: got %q, want %q", block, got, want)
		}
	}
	basic := bind(t, f.load("type: basic_auth\nusername: git\npassword: file:k"), "").Static
	if basic.Value.Reveal() != "Basic Z2l0OmErYg==" || len(basic.Secrets) != 3 || basic.Secrets[0].Reveal() != "a+b" || basic.Secrets[1].Reveal() != "git:a+b" {
		t.Errorf("got %q with %d secrets", basic.Value.Reveal(), len(basic.Secrets))
	}
}

func TestATokenCannotAddAHeader(t *testing.T) {
	template := newFolder(t).load("type: probe\nfor_user: true")
	bound := bind(t, template, "")
	if !template.Brokered() || bound.Static != nil || bound.Provider != "idp.test" || !bound.NeedsSubject || !template.NeedsSubject() {
		t.Errorf("got %+v", bound)
	}
	if _, err := bound.Inject(exchangers.Token{Value: secret.New("CANARY\r\nX: y")}); err == nil || strings.Contains(err.Error(), "CANARY") {
		t.Errorf("got %v", err)
	}
}

func TestWhoMayNameAnIdentity(t *testing.T) {
	f := newFolder(t)
	if _, err := f.load("type: probe").Bind("a", nil); !strings.Contains(fmt.Sprint(err), "marked shared") {
		t.Errorf("got %v", err)
	}
	if shared := f.load("type: probe\nshared: true"); bind(t, shared, "a") != bind(t, shared, "") || !shared.Shared() {
		t.Error("a shared credential is not one for everyone")
	}
	for _, block := range []string{
		"type: personal", "type: probe\nclient: ${identity}\nshared: true", "type: probe\nparams: {a: '${agent.a}'}",
		"type: probe\nidentities: {a: {client: a}}", "type: probe\nbasic_username: ${identity}", "type: probe\ntemplate: ${identity} ${secret}",
	} {
		template := f.load(block)
		if _, err := template.Bind("", nil); !strings.Contains(fmt.Sprint(err), "needs an identityScope") || !template.PerIdentity() || template.Shared() {
			t.Errorf("%q: got %v", block, err)
		}
	}
}

func TestNoIdentityGetsTheBaseFieldsAlone(t *testing.T) {
	const guid = "0A1B2C3D-0000-4000-8000-00000000000F"
	f := newFolder(t, "secrets/base", "secrets/a")
	template := f.load("type: probe\nshared: true\nclient: base\nsecret: file:secrets/base\nidentities:\n" +
		"  a: {secret: 'file:secrets/a', header: x-key}\n  " + guid + ": {client: other, secret: null}")
	if p := probeOf(bind(t, template, "a")); p.Client != "base" || p.Secret.Reveal() != "value of secrets/a" {
		t.Errorf("got %+v", p)
	}
	lower := bind(t, template, strings.ToLower(guid))
	if p := probeOf(lower); p.Client != "other" || !p.Secret.IsZero() || lower != bind(t, template, guid) {
		t.Errorf("got %+v", p)
	}
	f.refused(template, "A", "does not list")

	// The placeholder tells identities apart, but only the listed one has all its fields.
	template = f.load("type: bare\nclient: ${identity}\nidentities: {a: {url: 'https://a.test'}}")
	if p := probeOf(bind(t, template, "a")); p.Client != "a" {
		t.Errorf("got %+v", p)
	}
	f.refused(template, "b", "has no url")
}

func TestAttributesAreFollowed(t *testing.T) {
	f := newFolder(t)
	template := f.load("type: probe\nclient: ${agent.client_id}")
	first := bind(t, template, "a", "client_id", "one")
	if bind(t, template, "a", "client_id", "one", "team", "x") != first {
		t.Error("an unused attribute made a new binding")
	}
	if second := bind(t, template, "a", "client_id", "two"); probeOf(second).Client != "two" || second.Digest == first.Digest {
		t.Error("a changed attribute was missed")
	}
	f.refused(template, "a", "${agent.client_id} is not in the agent registry")
	f.refused(template, "a", "client: is bad", "client_id", "bad")
}

func TestAConstructorsDefaultsAreExpandedAndLeftAlone(t *testing.T) {
	template := newFolder(t).load("type: personal")
	for _, identity := range []string{"a", "b"} {
		if got := probeOf(bind(t, template, identity)).Scopes; !slices.Equal(got, []string{"api://" + identity}) {
			t.Errorf("got %q", got)
		}
	}
}

func TestTheDigestCoversEveryFieldButNotWhereFilesAre(t *testing.T) {
	seen := map[[32]byte]string{}
	for _, fields := range []string{
		"", "client: a", "scopes: a", "scopes: [a, b]", "scopes: [a b]", "params: {a: b}", "params: {b: b}", "params: {a: b, c: d, e: f}",
		"wait: 1s", "for_user: true", "file: a", "secret: file:a", "secret: file:b", "inner: {key: 'file:a'}", "header: x", "url: https://other.test",
	} {
		digest := bind(t, newFolder(t, "a", "b").load("type: probe\n"+fields), "").Digest
		if other, repeated := seen[digest]; repeated {
			t.Errorf("%q and %q have one digest", fields, other)
		}
		if seen[digest] = fields; bind(t, newFolder(t, "a", "b").load("type: probe\n"+fields), "").Digest != digest {
			t.Errorf("%q has another digest on another replica", fields)
		}
	}
}

func TestARotatedSecretConcernsOneIdentity(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFolder(t, "secrets/a", "secrets/b")
		template := f.load("type: api_key\nsecret: file:secrets/${identity}")
		a, b := bind(t, template, "a"), bind(t, template, "b")
		f.write("secrets/a", "new")
		time.Sleep(secrets.MaxAge)
		if next := bind(t, template, "a"); a.Current() || next.Static.Token.Reveal() != "new" || next.Digest == a.Digest {
			t.Error("the old secret is still in use")
		}
		if err := os.Remove(f.dir + "/secrets/a"); err != nil {
			t.Fatal(err)
		}
		time.Sleep(secrets.MaxAge)
		f.refused(template, "a", "secret: the file does not exist")
		if !b.Current() || bind(t, template, "b") != b {
			t.Error("another identity was disturbed")
		}
		if allocations := testing.AllocsPerRun(1000, func() { b.Current() }); allocations > 0 {
			t.Errorf("Current allocates %v times", allocations)
		}
	})
}

func TestTheTransportTrustsTheCAAndUsesOnlyTheConfiguredProxy(t *testing.T) {
	ca := authntest.NewCA(t)
	provider := httptest.NewUnstartedServer(http.NotFoundHandler())
	provider.TLS = &tls.Config{Certificates: []tls.Certificate{ca.Server().TLS}}
	provider.Config.ErrorLog = log.New(io.Discard, "", 0)
	provider.StartTLS()
	defer provider.Close()
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusTeapot) }))
	defer proxy.Close()
	status := func(bound *credential.Bound, url string) int {
		reply, err := (&http.Client{Transport: bound.Transport}).Get(url)
		if err != nil {
			return 0
		}
		defer reply.Body.Close()
		return reply.StatusCode
	}

	f := newFolder(t)
	trusting := f.load("type: personal\nca_file: " + ca.File)
	a := bind(t, trusting, "a")
	if status(a, provider.URL) != http.StatusNotFound || a.Transport != bind(t, trusting, "b").Transport || a.Transport.Proxy != nil {
		t.Error("identities do not share one direct transport that trusts ca_file")
	}
	if status(bind(t, f.load("type: probe"), ""), provider.URL) != 0 {
		t.Error("a private CA is trusted without ca_file")
	}
	if status(bind(t, f.load("type: probe", "  egress_proxy: "+proxy.URL), ""), "http://"+provider.Listener.Addr().String()) != http.StatusTeapot {
		t.Error("the egress proxy was bypassed")
	}
}

func BenchmarkBind(b *testing.B) {
	template := newFolder(b, "k").load("type: probe\nclient: ${identity}\nsecret: file:k\nscopes: [a]")
	b.Run("again", func(b *testing.B) {
		for b.Loop() {
			_, _ = template.Bind("agent", nil)
		}
	})
	b.Run("100,000 identities", func(b *testing.B) {
		const identities = 100_000
		before := liveBytes()
		for b.Loop() {
			for i := range identities {
				_, _ = template.Bind("agent-"+strconv.Itoa(i), nil)
			}
		}
		b.ReportMetric((liveBytes()-before)/identities, "B/identity")
		runtime.KeepAlive(template)
	})
}

func liveBytes() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

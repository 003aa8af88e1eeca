package conformance_test

import (
	"bytes"
	"context"
	"encoding/json"
	"encoding/xml"
	"errors"
	"fmt"
	"go/build"
	"log"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/leasegate/leasegate/conformance"
)

func ExampleRun() {
	report, err := conformance.Run(context.Background(), conformance.Options{URL: "http://127.0.0.1:7700", Token: os.Getenv("CRP_TOKEN")})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("advertised", report.Advertised, "and earned", report.Earned)
}

func ExampleSetup() {
	setup, _ := conformance.Setup(conformance.DefaultListen, "CRP_TOKEN")
	firstLine, _, _ := strings.Cut(setup, "\n")
	fmt.Println(firstLine)
	// Output: # What any CRP provider needs for the conformance suite
}

func run(t *testing.T, options conformance.Options) *conformance.Report {
	t.Helper()
	report, err := conformance.Run(t.Context(), options)
	if err != nil {
		t.Fatal(err)
	}
	return report
}

// checklist returns every check, from a provider that has nothing to try them on.
func checklist(t *testing.T) []conformance.Result {
	p := newProvider("")
	p.prefix = "real-"
	return run(t, p.start(t)).Checks
}

func resultOf(report *conformance.Report, id string) conformance.Result {
	return report.Checks[slices.IndexFunc(report.Checks, func(r conformance.Result) bool { return r.ID == id })]
}

func wantAllPassed(t *testing.T, report *conformance.Report) {
	t.Helper()
	for _, result := range report.Checks {
		if result.Status != conformance.Passed {
			t.Errorf("%s: %s: %s", result.ID, result.Status, result.Detail)
		}
	}
	if !report.Confirmed() || report.Earned != conformance.Full {
		t.Errorf("earned %s of %s", report.Earned, report.Advertised)
	}
}

// together runs subtests all at once, whatever -parallel says: they mostly wait for leases to expire.
func together(t *testing.T, names []string, test func(t *testing.T, name string)) {
	var all sync.WaitGroup
	for _, name := range names {
		all.Go(func() { t.Run(name, func(t *testing.T) { test(t, name) }) })
	}
	all.Wait()
}

func TestSoundProviderPassesOnEachTransport(t *testing.T) {
	t.Parallel()
	together(t, []string{"json", "sessions", "modern"}, func(t *testing.T, transport string) {
		p := newProvider("")
		p.transport = transport
		wantAllPassed(t, run(t, p.start(t)))
	})
}

// A check for which the provider has no fault passes here, and so fails the test.
func TestEachCheckCatchesItsBrokenProvider(t *testing.T) {
	t.Parallel()
	var ids []string
	for _, result := range checklist(t) {
		ids = append(ids, result.ID)
	}
	together(t, ids, func(t *testing.T, id string) {
		report := run(t, newProvider(id).start(t))
		result := resultOf(report, id)
		if result.Kind != conformance.Required {
			if result.Status != conformance.Differs || report.Count(conformance.Failed) > 0 {
				t.Errorf("%s (%s), and %d required checks failed", result.Status, result.Detail, report.Count(conformance.Failed))
			}
			return
		}
		if result.Status != conformance.Failed || result.Section == "" || report.Confirmed() {
			t.Errorf("%s (%s), section %q", result.Status, result.Detail, result.Section)
		}
		below := map[conformance.Tier][]conformance.Tier{
			conformance.Basic:    {conformance.None},
			conformance.Standard: {conformance.None, conformance.Basic},
			conformance.Full:     {conformance.Standard},
		}
		if result.Tier != "" && !slices.Contains(below[result.Tier], report.Earned) {
			t.Errorf("earned %s while failing a check of %s", report.Earned, result.Tier)
		}
	})
}

func TestLesserProvidersFailNothing(t *testing.T) {
	t.Parallel()
	cases := map[string]struct {
		change           func(*provider, *conformance.Options)
		earned, possible conformance.Tier
	}{
		"basic": {func(p *provider, _ *conformance.Options) {
			p.tier, p.features = "basic", []string{"use", "lease"}
		}, conformance.Basic, conformance.Basic},
		"standard": {func(p *provider, _ *conformance.Options) {
			p.tier, p.features = "standard", []string{"use", "list", "lease", "revoke", "delegate", "broker", "classify", "its-own"}
		}, conformance.Standard, conformance.Full},
		"other shapes":  {func(p *provider, _ *conformance.Options) { p.foreign = true }, conformance.None, conformance.Full},
		"no audit path": {func(_ *provider, o *conformance.Options) { o.Audit = nil }, conformance.None, conformance.Full},
		"no log path":   {func(_ *provider, o *conformance.Options) { o.Logs = nil }, conformance.None, conformance.Full},
	}
	together(t, []string{"basic", "standard", "other shapes", "no audit path", "no log path"}, func(t *testing.T, name string) {
		p, c := newProvider(""), cases[name]
		options := p.start(t)
		c.change(p, &options)
		report := run(t, options)
		if report.Count(conformance.Failed) > 0 || report.Earned != c.earned || report.Possible != c.possible || report.Confirmed() != (c.earned != conformance.None) {
			t.Errorf("%+v", report)
		}
	})
}

func cannotListen() (net.Listener, error) { return nil, errors.New("the address is in use") }

func TestURLAndTokenAloneTouchNoUpstreamAndLeaveNoLease(t *testing.T) {
	for _, suffix := range []string{"", "/", "/mcp", "/mcp/"} {
		p := newProvider("")
		p.prefix = "real-"
		report := run(t, conformance.Options{URL: p.start(t).URL + suffix, Token: consumerToken, Listen: cannotListen})
		if report.SetUp || report.Service != "real-static" || report.Earned != conformance.None || report.Possible != conformance.Full || p.proxied > 0 {
			t.Errorf("%d requests were proxied; %+v", p.proxied, report)
		}
		for id, want := range map[string]conformance.Status{
			"use.handle": conformance.Passed, "delegate.affected": conformance.Passed, "revoke.ends-lease": conformance.Passed,
			"use.injects": conformance.NotChecked, "secret.use": conformance.NotChecked, "audit.grant": conformance.NotChecked, "claim.tier": conformance.NotChecked,
		} {
			if got := resultOf(report, id); got.Status != want {
				t.Errorf("%+v", got)
			}
		}
		for _, l := range p.leases {
			if !p.dead(l, "", "") {
				t.Error("a lease was left behind")
			}
		}
	}
}

func TestReportsHoldNoTokenOrLeaseID(t *testing.T) {
	p := newProvider("convention.no-lease")
	p.prefix = "real-"
	report := run(t, p.start(t))
	encoded, _ := json.Marshal(report)
	if !strings.Contains(resultOf(report, "convention.no-lease").Detail, "to [redacted]") || bytes.Contains(encoded, []byte(consumerToken)) {
		t.Errorf("%s", encoded)
	}
}

func TestUnusableOptionsAreErrors(t *testing.T) {
	for want, change := range map[string]func(*conformance.Options){
		"refuses the token":             func(o *conformance.Options) { o.Token = "wrong" },
		"must begin with http":          func(o *conformance.Options) { o.URL = "localhost:7700" },
		"does not open an MCP session":  func(o *conformance.Options) { o.URL += "/elsewhere" },
		"missing":                       func(o *conformance.Options) { o.Logs = []string{"missing"} },
		"starting the suite's upstream": func(o *conformance.Options) { o.Listen = cannotListen },
	} {
		options := newProvider("").start(t)
		change(&options)
		if _, err := conformance.Run(t.Context(), options); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := conformance.Run(ctx, newProvider("").start(t)); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	for listen, variable := range map[string]string{"127.0.0.1": "A", "127.0.0.1:0": "A", "a:1\nx: y": "A", "a:1": "A\nx: y"} {
		if _, err := conformance.Setup(listen, variable); err == nil {
			t.Errorf("Setup took %q and %q", listen, variable)
		}
	}
}

func TestJUnit(t *testing.T) {
	report := conformance.Report{Checks: []conformance.Result{
		{Kind: conformance.Required, Status: conformance.Passed},
		{Kind: conformance.Required, Status: conformance.Failed, Detail: `<"a">`},
		{Kind: conformance.Required, Status: conformance.NotChecked},
		{Kind: conformance.Extension, Status: conformance.Differs},
	}}
	var written bytes.Buffer
	var parsed struct {
		Suites []struct {
			Tests    int `xml:"tests,attr"`
			Failures int `xml:"failures,attr"`
			Skipped  int `xml:"skipped,attr"`
			Failure  []struct {
				Message string `xml:"message,attr"`
			} `xml:"testcase>failure"`
		} `xml:"testsuite"`
	}
	err := errors.Join(report.WriteJUnit(&written), xml.Unmarshal(written.Bytes(), &parsed))
	if got, want := fmt.Sprint(parsed), `{[{3 1 1 [{<"a">}]} {0 0 0 []} {1 0 1 []}]}`; err != nil || got != want {
		t.Errorf("got %s and %v, want %s", got, err, want)
	}
}

func TestDocsListEveryCheck(t *testing.T) {
	page, err := os.ReadFile("../docs/conformance.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, result := range checklist(t) {
		if !bytes.Contains(page, []byte("`"+result.ID+"`")) {
			t.Errorf("%s is missing", result.ID)
		}
	}
}

func TestImportsOnlyTheWireTypes(t *testing.T) {
	pkg, err := build.ImportDir(".", 0)
	if err != nil {
		t.Fatal(err)
	}
	for _, path := range pkg.Imports {
		if strings.Contains(path, ".") && path != "github.com/leasegate/leasegate/crp" {
			t.Errorf("imports %s", path)
		}
	}
}

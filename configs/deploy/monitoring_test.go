package deploy_test

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/leasegate/leasegate/crp"
	"github.com/leasegate/leasegate/internal/gatewaytest"
)

type query struct{ Expr string }

func alertQueries(t *testing.T) (queries []query) {
	for _, group := range decode[struct{ Groups []struct{ Rules []query } }](t, read(t, "monitoring/alerts.yaml")).Groups {
		queries = append(queries, group.Rules...)
	}
	return queries
}

func dashboardQueries(t *testing.T) (queries []query) {
	var dashboard struct{ Panels []struct{ Targets []query } }
	check(t, json.Unmarshal([]byte(read(t, "monitoring/dashboard.json")), &dashboard))
	for _, panel := range dashboard.Panels {
		queries = append(queries, panel.Targets...)
	}
	return queries
}

// metricsPage is what a gateway exports after its first lease.
func metricsPage(t *testing.T) string {
	world := gatewaytest.NewWorld(t)
	g := gatewaytest.Start(t, `admin: {listen: "127.0.0.1:0", operators: [{name: operator, token: "file:api.key"}]}`+world.Services(), world.Options()...)
	g.Use(t, crp.UseParams{Service: "crm", IdentityScope: "alpha"})
	_, page := gatewaytest.Get(t, "http://"+g.Addr("admin")+"/metrics")
	return page
}

var (
	selector = regexp.MustCompile(`(leasegate_\w+)(?:\{(.*?)\})?`)
	grouping = regexp.MustCompile(`by \(([^)]*)\) \((?:\w+\()?(leasegate_\w+)`)
	equality = regexp.MustCompile(`\w+="[^"]*"`)
)

func TestQueriesUseOnlyWhatIsExported(t *testing.T) {
	t.Parallel()
	page := metricsPage(t)
	expect := func(metric, label string) {
		if !regexp.MustCompile(`(?m)^` + metric + `\b(\S*[{,])?` + label).MatchString(page) {
			t.Errorf("the gateway does not export %s %s", metric, label)
		}
	}
	for _, q := range append(alertQueries(t), dashboardQueries(t)...) {
		selectors := selector.FindAllStringSubmatch(q.Expr, -1)
		if selectors == nil {
			t.Errorf("%q reads no metric of the gateway", q.Expr)
		}
		for _, match := range selectors {
			expect(match[1], "")
			for _, label := range equality.FindAllString(match[2], -1) {
				expect(match[1], label)
			}
		}
		for _, match := range grouping.FindAllStringSubmatch(q.Expr, -1) {
			for label := range strings.SplitSeq(match[1], ", ") {
				expect(match[2], label+"=")
			}
		}
	}

	manual := read(t, root+"/docs/operations.md")
	for _, match := range regexp.MustCompile(`# TYPE leasegate_(\w+)`).FindAllStringSubmatch(page, -1) {
		if !strings.Contains(manual, "`"+match[1]+"`") {
			t.Errorf("docs/operations.md does not describe %s", match[1])
		}
	}
}

func TestPrometheusAcceptsTheMetricsAndQueries(t *testing.T) {
	t.Parallel()
	run(t, program(t, "promtool", "check", "rules", "monitoring/alerts.yaml"))
	run(t, program(t, "promtool", "test", "rules", "monitoring/alerts_test.yaml"))

	rules := "groups:\n- name: dashboard\n  rules:\n"
	for i, q := range dashboardQueries(t) {
		rules += fmt.Sprintf("  - {record: panel_%d, expr: %q}\n", i, strings.ReplaceAll(q.Expr, "$__rate_interval", "1m"))
	}
	run(t, program(t, "promtool", "check", "rules", writeTemp(t, "rules.yaml", rules)))

	lint := program(t, "promtool", "check", "metrics")
	lint.Stdin = strings.NewReader(metricsPage(t))
	run(t, lint)
}

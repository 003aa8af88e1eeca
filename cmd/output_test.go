package cmd_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/leasegate/leasegate/crp"
	"github.com/leasegate/leasegate/lease"
)

func TestJSONHoldsNothingThatATerminalActsOn(t *testing.T) {
	const unseen = "\u009b\u202e\x7f\U000e0041"
	g := startWithOperators(t)
	g.Use(t, crp.UseParams{Service: "crm", IdentityScope: "agent-1", Context: json.RawMessage(`{"purpose":"` + unseen + `"}`)})
	for _, args := range [][]string{{"lease", "list"}, {"audit", "tail"}} {
		run := runAsConsumer(t, append(args, "--json", "--config", g.ConfigPath)...)
		if printed := string(printedAs[json.RawMessage](run)); !strings.Contains(printed, `"\u009b\u202e\u007f\udb40\udc41"`) {
			t.Errorf("%s prints %q", args, printed)
		}
	}
}

func TestWrongUsage(t *testing.T) {
	id := lease.IDPrefix + strings.Repeat("a", 40)
	runAsConsumer(t, "lease", "list", id).expect(2, "[lease "+lease.ID(id).String()+"]")
	runAsConsumer(t, "completion", "nonesuch").expect(2, "unknown command")
	runAsConsumer(t, "completion", "bash").expect(0, "bash completion")
	runAsConsumer(t, "help", "nonesuch").expect(2, "unknown command")
	runAsConsumer(t, "help", "lease", "lst").expect(2, `did you mean "list"`)
	runAsConsumer(t, "help", "lease", "list").expect(0, "List live leases")
	t.Setenv("LEASEGATE_TOKEN", "a-token-for-another-gateway")
	runAsConsumer(t, "conformance", "--url", startCRM(t, "").URL()).expect(2, "--token-env")
}

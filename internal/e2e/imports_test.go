package e2e

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

func TestImportsPointOneWay(t *testing.T) {
	const module = "github.com/leasegate/leasegate/"
	// These may reach nothing else of ours, directly or not.
	only := map[string][]string{
		"secret":      {},
		"crp":         {},
		"lease":       {"secret"},
		"exchangers":  {"secret"},
		"conformance": {"crp"},
	}
	// Each of these may reach only those in the rows after its own.
	layers := [][]string{
		{"cmd"},
		{"internal/gateway"},
		{"proxy", "internal/endpoint", "internal/admin", "redisstore", "internal/boltstore"},
		{"broker"},
		{"internal/config", "internal/audit", "credat"},
	}
	out, err := exec.Command("go", "list", "-f", `{{.ImportPath}} {{join .Deps " "}}`, module+"...").Output()
	ok(t, err)
	reaches := map[string][]string{}
	for line := range strings.Lines(string(out)) {
		ours := slices.DeleteFunc(strings.Fields(line), func(path string) bool { return !strings.HasPrefix(path, module) })
		for i := range ours {
			ours[i] = strings.TrimPrefix(ours[i], module)
		}
		reaches[ours[0]] = ours[1:]
	}

	for name, allowed := range only {
		if reached, exists := reaches[name]; !exists || slices.ContainsFunc(reached, func(path string) bool { return !slices.Contains(allowed, path) }) {
			t.Errorf("%s reaches %v, and may reach only %v", name, reached, allowed)
		}
	}
	for i, layer := range layers {
		for _, name := range layer {
			for _, above := range slices.Concat(layers[:i]...) {
				if slices.Contains(reaches[name], above) {
					t.Errorf("%s reaches %s, which is above it", name, above)
				}
			}
		}
	}
	for _, name := range reaches["cmd/leasegate"] {
		if strings.HasSuffix(name, "test") || name == "internal/testenv" {
			t.Errorf("the binary holds %s", name)
		}
	}
}

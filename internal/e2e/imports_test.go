package e2e

import (
	"bytes"
	"encoding/json"
	"maps"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/leasegate/leasegate/"

// A tree is a package with all those beneath it, by its path in the module.
type tree string

func (t tree) holds(path string) bool { return strings.HasPrefix(path+"/", string(t)+"/") }

type trees []tree

func (ts trees) hold(path string) bool {
	return slices.ContainsFunc(ts, func(t tree) bool { return t.holds(path) })
}

// layers runs from the top down. A tree reaches only itself and the layers below its
// own, and whatever is not listed lies below them all.
var layers = []trees{
	{"cmd"},
	{"internal/demo", "internal/checkup"},
	{"internal/gateway"},
	{"internal/console"},
	{"proxy", "internal/endpoint", "internal/admin", "internal/webhook", "redisstore", "internal/boltstore"},
	{"internal/login", "internal/telemetry", "internal/httpjson"},
	{"broker"},
}

// only lists all that some trees reach besides themselves.
var only = map[tree]trees{
	"secret":      {},
	"crp":         {},
	"lease":       {"secret"},
	"exchangers":  {"secret"},
	"conformance": {"crp"},
	"credat":      {"secret", "internal/memo"},
}

// never lists what some trees do not reach, though it lies below them.
var never = map[tree]trees{
	"redisstore":         {"broker", "internal/config"},
	"internal/boltstore": {"broker", "internal/config"},
}

// goPackage is what `go list` says of a package, with paths relative to the module.
type goPackage struct {
	ImportPath, Name, Dir              string
	GoFiles, TestGoFiles, XTestGoFiles []string
	Imports, Deps                      []string
}

func listPackages(t *testing.T) (packages []goPackage) {
	out, err := exec.Command("go", "list", "-json", module+"...").Output()
	ok(t, err)
	for listing := json.NewDecoder(bytes.NewReader(out)); listing.More(); {
		var p goPackage
		ok(t, listing.Decode(&p))
		var ours []string
		for _, path := range p.Deps {
			if path, isOurs := strings.CutPrefix(path, module); isOurs {
				ours = append(ours, path)
			}
		}
		p.ImportPath, p.Deps = strings.TrimPrefix(p.ImportPath, module), ours
		packages = append(packages, p)
	}
	return packages
}

// isScaffolding reports whether a package is there for tests, figures or readers, and not for the product.
func isScaffolding(path string) bool {
	return strings.HasSuffix(path, "test") || trees{"internal/testenv", "internal/bench", "examples"}.hold(path)
}

// objection says why one package of the product may not reach another, if it may not.
func objection(from, to string) string {
	if isScaffolding(to) {
		return "which is no part of the product"
	}
	if strings.HasPrefix(to, "exchangers/") && !(trees{"exchangers", "cmd/leasegate"}).hold(from) {
		return "though only a main function chooses the exchangers"
	}
	for own, allowed := range only {
		if own.holds(from) && !own.holds(to) && !allowed.hold(to) {
			return "though it is to stand alone"
		}
	}
	for own, barred := range never {
		if own.holds(from) && barred.hold(to) {
			return "which it is to know nothing of"
		}
	}
	for _, layer := range layers {
		for _, own := range layer {
			if own.holds(to) && !own.holds(from) {
				return "which is not in a layer below it"
			}
		}
		if layer.hold(from) {
			break
		}
	}
	return ""
}

func TestImportsPointOneWay(t *testing.T) {
	packages := listPackages(t)
	for _, p := range packages {
		for _, reached := range p.Deps {
			if why := objection(p.ImportPath, reached); why != "" && !isScaffolding(p.ImportPath) {
				t.Errorf("%s reaches %s, %s", p.ImportPath, reached, why)
			}
		}
	}
	named := slices.Concat(layers...)
	named = slices.AppendSeq(slices.AppendSeq(named, maps.Keys(only)), maps.Keys(never))
	for _, name := range named {
		if !slices.ContainsFunc(packages, func(p goPackage) bool { return p.ImportPath == string(name) }) {
			t.Errorf("the rules name %s, which does not exist", name)
		}
	}
}

func TestTheRulesObjectToAnImportThatPointsBack(t *testing.T) {
	for _, edge := range []string{
		"broker proxy", "broker/internal/any redisstore", "proxy/postgres internal/endpoint", "internal/endpoint proxy",
		"proxy internal/boltstore", "redisstore broker", "internal/policy broker", "internal/gateway cmd",
		"cmd exchangers/builtin", "broker exchangers/entra", "exchangers/entra internal/config", "crp secret",
		"conformance lease", "lease crp", "cmd internal/gatewaytest",
	} {
		if from, to, _ := strings.Cut(edge, " "); objection(from, to) == "" {
			t.Errorf("%s could reach %s", from, to)
		}
	}
}

func TestLeaseDoesNoIO(t *testing.T) {
	for _, p := range listPackages(t) {
		for _, path := range p.Imports {
			if p.ImportPath == "lease" && (path == "net" || trees{"os", "syscall", "net/http", "log"}.hold(path)) {
				t.Errorf("lease imports %s", path)
			}
		}
	}
}

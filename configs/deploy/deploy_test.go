package deploy_test

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/goccy/go-yaml"

	"github.com/leasegate/leasegate/exchangers/builtin"
	"github.com/leasegate/leasegate/internal/config"
	"github.com/leasegate/leasegate/internal/redistest"
	"github.com/leasegate/leasegate/internal/testenv"
	"github.com/leasegate/leasegate/redisstore"
	"github.com/leasegate/leasegate/secret"
)

const (
	root   = "../.."
	module = "github.com/leasegate/leasegate"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func read(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	check(t, err)
	return string(content)
}

func writeTemp(t *testing.T, name, content string) (path string) {
	t.Helper()
	path = filepath.Join(t.TempDir(), name)
	check(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func decode[T any](t *testing.T, text string) (value T) {
	t.Helper()
	check(t, yaml.Unmarshal([]byte(text), &value))
	return value
}

// find returns the first group of a pattern, in which ^ and $ are the ends of a line.
func find(t *testing.T, text, pattern string) string {
	t.Helper()
	match := regexp.MustCompile("(?m)" + pattern).FindStringSubmatch(text)
	if match == nil {
		t.Fatalf("nothing matches %s", pattern)
	}
	return match[1]
}

func program(t *testing.T, name string, args ...string) *exec.Cmd {
	t.Helper()
	return exec.CommandContext(t.Context(), testenv.Program(t, name), args...)
}

// run returns the standard output of a command that must succeed.
func run(t *testing.T, command *exec.Cmd) string {
	t.Helper()
	var stderr bytes.Buffer
	command.Stderr = &stderr
	stdout, err := command.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", command, err, stdout, &stderr)
	}
	return string(stdout)
}

func load(t *testing.T, path string) *config.Config {
	t.Helper()
	cfg, err := config.Load(path, builtin.Kinds())
	check(t, err)
	return cfg
}

func expectTimeToDrain(t *testing.T, cfg *config.Config, grace string) {
	t.Helper()
	if allowed, err := time.ParseDuration(grace); err != nil || allowed <= cfg.DrainTimeout {
		t.Errorf("the gateway is killed after %s, but drains for %s", grace, cfg.DrainTimeout)
	}
}

func TestTheDockerfileFitsTheModule(t *testing.T) {
	t.Parallel()
	dockerfile := read(t, root+"/Dockerfile")
	if got, want := find(t, dockerfile, `golang:(\S+)`), find(t, read(t, root+"/go.mod"), `^go (\d+\.\d+)`); got != want {
		t.Errorf("it builds with Go %s, and the module needs %s", got, want)
	}
	if user := find(t, dockerfile, `^USER (\d+)`); user != find(t, read(t, chart+"/templates/deployment.yaml"), `runAsUser: ([1-9]\d*)`) {
		t.Errorf("it runs as %s, and the chart as another user", user)
	}
	context := strings.Fields(read(t, root+"/.dockerignore"))
	for path := range strings.FieldsSeq(run(t, program(t, "go", "list", "-deps", module+"/cmd/leasegate"))) {
		if within, ours := strings.CutPrefix(path, module+"/"); ours {
			if folder, _, _ := strings.Cut(within, "/"); !slices.Contains(context, "!"+folder) {
				t.Errorf(".dockerignore keeps %s from the build", within)
			}
		}
	}
}

func TestCompose(t *testing.T) {
	t.Parallel()
	const value = "a-value-from-the-env-file"
	var env string
	for name := range strings.FieldsSeq(find(t, read(t, "compose/compose.yaml"), `for name in (.*); do`)) {
		env += name + "=" + value + "\n"
	}
	command := program(t, "docker-compose", "--file", "compose/compose.yaml", "--env-file", writeTemp(t, "env", env), "config")
	command.Env = []string{"HOME=" + t.TempDir()}
	services := decode[struct {
		Services map[string]struct {
			Command     []string
			Environment map[string]string
			Grace       string `yaml:"stop_grace_period"`
		}
	}](t, run(t, command)).Services

	const path = "compose/config/leasegate.yaml"
	cfg := load(t, path)
	for _, name := range []string{"gateway-a", "gateway-b"} {
		expectTimeToDrain(t, cfg, services[name].Grace)
		for _, ref := range regexp.MustCompile(`env:(\w+)`).FindAllStringSubmatch(read(t, path), -1) {
			if services[name].Environment[ref[1]] != value {
				t.Errorf("%s is not given %s", name, ref[1])
			}
		}
	}

	redis := redistest.Start(t, services["redis"].Command[1:]...)
	findings, err := redisstore.Check(t.Context(), redisstore.Options{URL: redis.URL(), Password: func() secret.Value { return secret.New(value) }})
	check(t, err)
	for _, finding := range findings {
		if finding.Severity != redisstore.OK && !strings.Contains(finding.Setting, "replica") {
			t.Errorf("its Redis is badly set up: %+v", finding)
		}
	}
}

func TestTheBalancersFileIsValid(t *testing.T) {
	t.Parallel()
	command := program(t, "caddy", "adapt", "--config", "compose/Caddyfile")
	command.Env = []string{"HOME=" + t.TempDir()}
	if adapted := run(t, command); !strings.Contains(adapted, `"uri":"/readyz"`) {
		t.Errorf("the balancer does not ask who is ready: %s", adapted)
	}
}

func TestSystemd(t *testing.T) {
	t.Parallel()
	unit, cfg := read(t, "systemd/leasegate.service"), load(t, "systemd/leasegate.yaml")
	expectTimeToDrain(t, cfg, find(t, unit, `^TimeoutStopSec=(.*)`))
	if writable := "/var/lib/" + find(t, unit, `^StateDirectory=(.*)`); cfg.DataDir != writable {
		t.Errorf("data_dir is %s, but only %s can be written", cfg.DataDir, writable)
	}

	// verify wants the program to exist, and only warns of a setting that it does not know.
	path := writeTemp(t, "leasegate.service", strings.ReplaceAll(unit, "/usr/local/bin/leasegate", "/bin/true"))
	if out, err := program(t, "systemd-analyze", "verify", path).CombinedOutput(); err != nil || bytes.Contains(out, []byte("leasegate")) {
		t.Errorf("systemd-analyze verify: %v\n%s", err, out)
	}
	run(t, program(t, "systemd-analyze", "security", "--offline=true", "--threshold=20", path))
}

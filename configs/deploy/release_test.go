package deploy_test

import (
	"debug/buildinfo"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"github.com/leasegate/leasegate/internal/build"
	"github.com/leasegate/leasegate/internal/testenv"
)

// runDemo runs a binary's demo in an empty folder, and returns the version that it tells.
func runDemo(t *testing.T, binary string) (version string) {
	t.Helper()
	elsewhere := func(args ...string) string {
		command := exec.CommandContext(t.Context(), binary, args...)
		command.Dir = t.TempDir()
		command.Env = []string{"TMPDIR=" + t.TempDir()}
		return run(t, command)
	}
	if out := elsewhere("demo"); !strings.Contains(out, "the audit log holds") {
		t.Errorf("the demo did not reach its end:\n%s", out)
	}
	var info build.Info
	check(t, json.Unmarshal([]byte(elsewhere("version", "--json")), &info))
	return info.Version
}

// It installs the last commit, not the working tree.
func TestGoInstallFromAGitURL(t *testing.T) {
	testenv.Slow(t)
	repository, bin := filepath.Join(t.TempDir(), "leasegate.git"), t.TempDir()
	run(t, program(t, "git", "clone", "--quiet", "--bare", root, repository))
	commit := strings.TrimSpace(run(t, program(t, "git", "-C", root, "rev-parse", "HEAD")))

	install := program(t, "go", "install", module+"/cmd/leasegate@"+commit)
	install.Dir = t.TempDir()
	install.Env = append(os.Environ(),
		"GOBIN="+bin, "GOPRIVATE="+module, "GONOPROXY="+module, "GIT_ALLOW_PROTOCOL=file",
		"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=url.file://"+repository+".insteadOf", "GIT_CONFIG_VALUE_0=https://"+module)
	run(t, install)

	tags := strings.Fields(run(t, program(t, "git", "-C", root, "tag", "--points-at", commit)))
	if version := runDemo(t, filepath.Join(bin, "leasegate")); !strings.HasSuffix(version, commit[:12]) && !slices.Contains(tags, version) {
		t.Errorf("its version is %s, which does not name commit %s", version, commit)
	}
}

func TestTheReleaseArchive(t *testing.T) {
	testenv.Slow(t)
	const version = "v1.2.3-test"
	dist, name := t.TempDir(), "leasegate_"+version+"_"+runtime.GOOS+"_"+runtime.GOARCH
	release := program(t, "sh", root+"/scripts/release")
	release.Env = append(os.Environ(), "VERSION="+version, "DIST="+dist)
	run(t, release)
	for _, command := range []*exec.Cmd{
		program(t, "sha256sum", "-c", "leasegate_"+version+"_checksums.txt"),
		program(t, "tar", "-xzf", name+".tar.gz"),
	} {
		command.Dir = dist
		run(t, command)
	}

	binary := filepath.Join(dist, name, "leasegate")
	if got := runDemo(t, binary); got != version {
		t.Errorf("its version is %s", got)
	}
	info, err := buildinfo.ReadFile(binary)
	check(t, err)
	for _, want := range []debug.BuildSetting{{Key: "CGO_ENABLED", Value: "0"}, {Key: "-trimpath", Value: "true"}} {
		if !slices.Contains(info.Settings, want) {
			t.Errorf("it was built without %v", want)
		}
	}
	if read(t, filepath.Join(dist, name, "LICENSE")) != read(t, root+"/LICENSE") {
		t.Error("the archive has another licence")
	}
}

package clienttest_test

import (
	"crypto/x509"
	"encoding/pem"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/leasegate/leasegate/credat/credattest"
	"github.com/leasegate/leasegate/internal/gatewaytest"
	"github.com/leasegate/leasegate/internal/testenv"
)

const snippets = "../../examples/snippets"

// typescript returns a command that runs a script from a folder where it finds the npm packages.
func (f *fleet) typescript(t *testing.T, script string) *exec.Cmd {
	modules, err := filepath.Abs("testdata/node_modules")
	must(t, err)
	if _, err := os.Stat(modules); err != nil {
		testenv.Missing(t, "testdata/node_modules (npm ci)")
	}
	command := f.command(t, testenv.Program(t, "node"), "--import", "tsx", "script.mts")
	command.Dir = t.TempDir()
	must(t, os.Symlink(modules, filepath.Join(command.Dir, "node_modules")))
	must(t, os.WriteFile(filepath.Join(command.Dir, "script.mts"), []byte(read(t, script)), 0o600))
	return command
}

func TestTypeScriptClients(t *testing.T) {
	f := startFleet(t)
	key, err := x509.MarshalPKCS8PrivateKey(f.agentKey)
	must(t, err)
	command := f.typescript(t, "testdata/clients.mts")
	command.Env = append(command.Env, "LEASEGATE_BINARY="+gatewaytest.Binary(t), "AGENT_DID="+agentDID,
		"AGENT_KEY="+string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})),
		"DELEGATION="+f.owner.Delegate(agentDID, credattest.Grant{Scopes: []string{"read"}}))
	if out := output(t, command); strings.Count(out, "passed: ") != 12 {
		t.Errorf("not every check ran:\n%s", out)
	}
}

func TestSnippets(t *testing.T) {
	f := startFleet(t)
	for name, command := range map[string]func(*testing.T, string) *exec.Cmd{
		"use.mts": f.typescript,
		"use.py": func(t *testing.T, script string) *exec.Cmd {
			return f.command(t, testenv.Program(t, "python3"), "-I", "-S", script) // the standard library alone
		},
	} {
		t.Run(name, func(t *testing.T) {
			if out := output(t, command(t, filepath.Join(snippets, name))); out != "agent-1 1\n" {
				t.Errorf("printed %q", out)
			}
		})
	}
}

func TestTheDocsShowTheSnippets(t *testing.T) {
	guide := read(t, "../../docs/agents.md")
	entries, err := os.ReadDir(snippets)
	must(t, err)
	for _, entry := range entries {
		if !strings.Contains(guide, "\n"+read(t, filepath.Join(snippets, entry.Name()))+"```") {
			t.Errorf("docs/agents.md differs from %s", entry.Name())
		}
	}
}

func read(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	must(t, err)
	return string(content)
}

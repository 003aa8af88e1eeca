//go:build unix

package cmd_test

import (
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/leasegate/leasegate/internal/authn/authntest"
	"github.com/leasegate/leasegate/internal/gatewaytest"
	"github.com/leasegate/leasegate/internal/pgtest"
	"github.com/leasegate/leasegate/internal/testenv"
)

// startProxied adds three services with TLS upstreams that demand crmKey, and returns
// their URLs: a package registry by its IP address and by name, and a git server.
func startProxied(t *testing.T) (registry, named, git string) {
	ca := authntest.NewCA(t)
	serve := func(handler http.Handler) string {
		server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.Header.Get("Authorization") != "Bearer "+crmKey {
				http.Error(w, "no key", http.StatusForbidden)
				return
			}
			handler.ServeHTTP(w, r)
		}))
		server.TLS = &tls.Config{Certificates: []tls.Certificate{ca.Server().TLS}}
		server.StartTLS()
		t.Cleanup(server.Close)
		return server.URL
	}
	registry = serve(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, `{"name": "sample", "dist-tags": {"latest": "1.2.3"}, "versions": {"1.2.3": {"name": "sample", "version": "1.2.3"}}}`)
	}))
	// Through a proxy, npm forgets the IP address that it should verify.
	named = strings.Replace(registry, "127.0.0.1", "localhost", 1)
	repositories := t.TempDir()
	program := testenv.Program(t, "git")
	if output, err := exec.Command(program, "init", "--bare", "-b", "main", filepath.Join(repositories, "repo.git")).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	git = serve(&cgi.Handler{Path: program, Args: []string{"http-backend"}, Env: []string{"GIT_PROJECT_ROOT=" + repositories, "GIT_HTTP_EXPORT_ALL=1", "REMOTE_USER=agent"}})
	// Go never takes a proxy to loopback, but knows its name only in lower case.
	git = strings.Replace(git, "127.0.0.1", "LOCALHOST", 1)

	const service = "  - {name: %s, upstream: %q, ca_file: %s, credential: {type: oauth_bearer, secret: \"env:CRM_KEY\"}}\n"
	startCRM(t, fmt.Sprintf(service, "registry", registry, ca.File)+fmt.Sprintf(service, "named", named, ca.File)+
		fmt.Sprintf(service, "git", git, ca.File)+"forward_proxy: {listen: \"127.0.0.1:0\"}\n")
	return registry, named, git
}

// TestDefaultClientChild is the Go program that TestExecProxyServesUnmodifiedTools runs.
func TestDefaultClientChild(t *testing.T) {
	url := os.Getenv("CHILD_FETCHES")
	if url == "" {
		t.Skip("runs only as a child")
	}
	if status, body := gatewaytest.Get(t, url); status != http.StatusOK {
		t.Fatal(status, body)
	}
}

func TestExecProxyServesUnmodifiedTools(t *testing.T) {
	registry, named, git := startProxied(t)
	t.Setenv("no_proxy", "127.0.0.1,localhost")
	t.Setenv("NPM_CONFIG_CAFILE", os.DevNull)
	for name, c := range map[string]struct {
		program, script, want string
	}{
		"curl":   {"curl", `curl -qfsS "$1/sample" "$2/repo.git/info/refs?service=git-upload-pack"`, "}}}001e# service=git-upload-pack"},
		"urllib": {"python3", `python3 -c 'import sys, urllib.request as u; print(u.urlopen(sys.argv[1]).read())' "$1/sample"`, "1.2.3"},
		"npm":    {"npm", `npm view sample version --registry "$4" --cache . --userconfig npmrc --no-audit --no-fund --no-update-notifier --fetch-retries 0`, "1.2.3"},
		"git": {"git", `export GIT_CONFIG_GLOBAL=/dev/null GIT_CONFIG_NOSYSTEM=1; git init -qb main one && cd one &&
			git -c user.name=agent -c user.email=agent@example.test commit -q --allow-empty -m pushed &&
			git push -q "$2/repo.git" main && git clone -q "$2/repo.git" two && git -C two log --format=%s`, "pushed"},
		"Go": {"sh", `SSL_CERT_DIR=. CHILD_FETCHES="$2/repo.git/HEAD" "$3" -test.v -test.run '^TestDefaultClientChild$'`, "--- PASS"},
	} {
		t.Run(name, func(t *testing.T) {
			testenv.Program(t, c.program)
			self, err := os.Executable()
			if err != nil {
				t.Fatal(err)
			}
			runAsConsumer(t, "exec", "--proxy", "registry", "named", "git", "--", "sh", "-c", `cd "$0" && `+c.script, t.TempDir(), registry, git, self, named).expect(0, c.want)
		})
	}

	bundle := runAsConsumer(t, "exec", "--proxy", "git", "--", "printenv", "SSL_CERT_FILE").expect(0, "leasegate-ca-").stdout.String()
	if _, err := os.Stat(strings.TrimSpace(bundle)); !os.IsNotExist(err) {
		t.Errorf("the CA file is left behind: %v", err)
	}
}

func TestExecSaysWhichListenerIsMissing(t *testing.T) {
	startCRM(t, "  - {name: db, any_sql: true, credential: {type: connection_string, secret: \"env:CRM_KEY\"}}\n")
	runAsConsumer(t, "exec", "--proxy", "crm", "--", "true").expect(1, "forward_proxy")
	runAsConsumer(t, "exec", "db", "--", "true").expect(1, "no listener for PostgreSQL")
	runAsConsumer(t, "exec", "crm", "db", "--", "true").expect(2, "--proxy")
}

func TestExecPointsPsqlAtTheGateway(t *testing.T) {
	db, psql := pgtest.Start(t), pgtest.Program(t, "psql")
	pair := db.CA.Server()
	t.Setenv("DB_URL", db.URL())
	t.Setenv("PGSERVICE", "elsewhere")
	t.Setenv("PGOPTIONS", "-c role=admin")
	startCRM(t, fmt.Sprintf(`  - {name: db, any_sql: true, require_session: true, credential: {type: connection_string, secret: "env:DB_URL"}}
postgres: {listen: "127.0.0.1:0", tls: {cert_file: %s, key: "file:%s"}}
`, pair.CertFile, pair.KeyFile))
	const script = `"$0" -XAtc 'select user' && "$0" -XAtc 'select current_database()' "$DATABASE_URL" && echo $PGSSLMODE`
	runAsConsumer(t, "exec", "db", "--ca-file", db.CA.File, "--", "sh", "-c", script, psql).expect(0, "agent\nwork\nverify-full\n")
}

package sdktest

import (
	"compress/gzip"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/cgi"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// noise returns bytes that do not compress.
func noise(size int) string {
	content := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(content)
	return string(content)
}

// run runs a program in a folder that is also its home, so that no one's settings apply.
func run(t *testing.T, dir, name string, args ...string) (string, error) {
	command := exec.CommandContext(t.Context(), program(t, name), args...)
	command.Dir, command.Env = dir, []string{"HOME=" + dir, "GIT_CONFIG_NOSYSTEM=1", "GIT_TERMINAL_PROMPT=0"}
	out, err := command.CombinedOutput()
	return string(out), err
}

func mustRun(t *testing.T, dir, name string, args ...string) string {
	t.Helper()
	out, err := run(t, dir, name, args...)
	if err != nil {
		t.Fatalf("%s: %v\n%s", name, err, out)
	}
	return out
}

func TestGit(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	git := func(args ...string) string {
		t.Helper()
		return mustRun(t, dir, "git", append([]string{"-c", "user.name=Test", "-c", "user.email=test@example.com"}, args...)...)
	}
	git("init", "--bare", "--initial-branch=main", "widgets.git")
	backend := &cgi.Handler{Path: program(t, "git"), Args: []string{"http-backend"}, Env: []string{"GIT_PROJECT_ROOT=" + dir, "GIT_HTTP_EXPORT_ALL=1", "REMOTE_USER=app"}}
	origin := upstream(t, "Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte("x-access-token:"+apiKey)),
		http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			r.TransferEncoding = nil // the backend reads to the end, which package cgi does not expect
			backend.ServeHTTP(w, r)
		}))
	g := serveOne(t, origin, "type: oauth_bearer, basic_username: x-access-token")
	writable := g.use(t, `{"service": "api"}`).ProxyBaseURL + "/widgets.git"
	readable := g.useRoutes(t, "GET /widgets.git/info/refs", "POST /widgets.git/git-upload-pack").ProxyBaseURL + "/widgets.git"

	git("init", "--initial-branch=main", "work")
	for _, size := range []int{100, 3 << 20} { // past 1 MiB, git sends chunks
		writeFile(t, filepath.Join(dir, "work", "data"), noise(size))
		git("-C", "work", "add", "data")
		git("-C", "work", "commit", "-m", "Change the data")
		git("-C", "work", "push", writable, "main")
	}
	for _, version := range []string{"0", "2"} {
		git("-c", "protocol.version="+version, "clone", readable, version)
		same(t, "the clone's head", git("-C", version, "rev-parse", "HEAD"), git("-C", "work", "rev-parse", "HEAD"))
	}
	refusal, _ := run(t, dir, "git", "-C", "work", "push", readable, "main:other")
	mentions(t, "a push on a lease to read", refusal, "403")
	same(t, "branches", git("-C", "widgets.git", "branch"), "* main\n")
}

func TestCurl(t *testing.T) {
	t.Parallel()
	dir, content := t.TempDir(), noise(2<<20)
	writeFile(t, filepath.Join(dir, "data"), content)
	api := http.NewServeMux()
	api.HandleFunc("/target/", func(w http.ResponseWriter, r *http.Request) { _, _ = io.WriteString(w, r.RequestURI) })
	api.HandleFunc("/moved", func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, "/target/new", http.StatusFound) })
	api.HandleFunc("PUT /full", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusRequestEntityTooLarge) })
	api.HandleFunc("PUT /data", func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		fmt.Fprint(w, sha256.Sum256(body) == sha256.Sum256([]byte(content)))
	})
	api.HandleFunc("GET /data", func(w http.ResponseWriter, r *http.Request) {
		http.ServeContent(w, r, "", time.Time{}, strings.NewReader(content))
	})
	api.HandleFunc("/echo", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Encoding", "gzip")
		zipped := gzip.NewWriter(w)
		_, _ = io.WriteString(zipped, r.Header.Get("Authorization"))
		zipped.Close()
	})
	base := serveOne(t, upstream(t, "Authorization", "Bearer "+apiKey, api), "type: oauth_bearer").use(t, `{"service": "api"}`).ProxyBaseURL

	// With --http2, curl asks for an upgrade to h2c, which is not forwarded.
	for _, protocol := range []string{"--http1.0", "--http1.1", "--http2", "--http2-prior-knowledge"} {
		t.Run(protocol, func(t *testing.T) {
			curl := func(args ...string) string {
				t.Helper()
				return mustRun(t, dir, "curl", append([]string{"-sS", protocol, "--expect100-timeout", "600", "--max-time", "60"}, args...)...)
			}
			same(t, "the target", curl(base+"/target/a%2Fb?x=%2f;y"), "/target/a%2Fb?x=%2f;y")
			same(t, "a 32 kB bearer", curl("--oauth2-bearer", strings.Repeat("x", 32<<10), base+"/target/"), "/target/")
			same(t, "a reflected key", curl("--compressed", base+"/echo"), "Bearer "+maskedKey)
			same(t, "an upload", curl("-T", "data", base+"/data"), "true")
			same(t, "a resumed download", curl("-r", "1000000-", base+"/data"), content[1000000:])
			mentions(t, "a dot segment", curl("--path-as-is", base+"/target/../admin"), "ambiguous_path")
			if protocol == "--http1.1" {
				same(t, "a redirect", curl("-L", "-e", ";auto", base+"/moved"), "/target/new")
				same(t, "an upload that is refused", curl("-T", "data", "-w", "%{http_code}", base+"/full"), "413")
			}
		})
	}
}

func TestStrayBytesFromAnUpstreamAreNotLogged(t *testing.T) {
	t.Parallel()
	answered, dropped := make(chan bool), make(chan bool)
	origin := upstream(t, "Authorization", "Bearer "+apiKey, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		defer close(dropped)
		_, _ = io.Copy(io.Discard, r.Body)
		conn, _, _ := http.NewResponseController(w).Hijack()
		defer conn.Close()
		_, _ = io.WriteString(conn, "HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")
		<-answered
		_, _ = io.WriteString(conn, apiKey)
		_, _ = io.Copy(io.Discard, conn)
	}))
	g := serveOne(t, origin, "type: oauth_bearer")
	mustRun(t, t.TempDir(), "curl", "-sSf", "--json", "{}", "-H", "Transfer-Encoding: chunked", g.use(t, `{"service": "api"}`).ProxyBaseURL)
	close(answered)
	<-dropped
	same(t, "the log quotes them", strings.Contains(g.log(t), apiKey), false)
}

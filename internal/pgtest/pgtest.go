// Package pgtest runs a real PostgreSQL for tests, on loopback.
package pgtest

import (
	"context"
	"fmt"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/leasegate/leasegate/internal/authn/authntest"
	"github.com/leasegate/leasegate/internal/testenv"
)

// Role is unprivileged, logs in with Password by SCRAM, and owns the database.
const (
	Role     = "agent"
	database = "work"
	// Password needs quoting in both forms of a connection string, and begins with the last byte of an idle server's reply.
	Password = `I canary'db@pass/4e7a\91`
)

// access trusts the superuser, and asks the role "entra" for its password in clear, as Azure asks for a token.
const access = `
host all admin 127.0.0.1/32 trust
hostssl all entra 127.0.0.1/32 password
host all all 127.0.0.1/32 scram-sha-256
host replication all 127.0.0.1/32 scram-sha-256
`

// Server takes connections with and without TLS.
type Server struct {
	Addr string
	// CA signed its certificate, which is also good for db.example.test.
	CA *authntest.CA
}

// Program returns the path of one of PostgreSQL's programs, which Debian keeps off PATH.
func Program(t testing.TB, name string) string {
	t.Helper()
	if dir, err := exec.Command("pg_config", "--bindir").Output(); err == nil {
		if path, err := exec.LookPath(filepath.Join(strings.TrimSpace(string(dir)), name)); err == nil {
			return path
		}
	}
	return testenv.Program(t, name)
}

// Start runs a server until the test ends.
func Start(t testing.TB) *Server {
	t.Helper()
	initdb, postgres := Program(t, "initdb"), Program(t, "postgres")
	s := &Server{Addr: testenv.FreeAddr(t), CA: authntest.NewCA(t)}
	dir, err := os.MkdirTemp("", "pgtest") // another user could not enter the test's own folder
	must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	attributes, handOver := unprivileged()
	must(t, handOver(dir))
	command := func(path string, args ...string) *exec.Cmd {
		c := exec.Command(path, args...)
		c.Dir, c.SysProcAttr = dir, attributes
		return c
	}
	if output, err := command(initdb, "-D", dir, "-U", "admin", "-E", "UTF8", "--no-locale", "--no-sync").CombinedOutput(); err != nil {
		t.Fatalf("initdb: %v\n%s", err, output)
	}
	pair := s.CA.Server("db.example.test")
	for name, content := range map[string][]byte{"pg_hba.conf": []byte(access), "server.crt": read(t, pair.CertFile), "server.key": read(t, pair.KeyFile)} {
		must(t, os.WriteFile(filepath.Join(dir, name), content, 0o600))
		must(t, handOver(filepath.Join(dir, name)))
	}

	host, port, _ := net.SplitHostPort(s.Addr)
	server := command(postgres, "-D", dir, "-h", host, "-p", port, "-k", "", "-c", "ssl=on", "-c", "fsync=off")
	must(t, server.Start())
	t.Cleanup(func() {
		_ = server.Process.Signal(syscall.SIGQUIT)
		_ = server.Wait()
	})
	testenv.Eventually(t, "PostgreSQL is up", func() bool {
		conn, err := s.connect()
		return err == nil && conn.Close(context.Background()) == nil
	})
	s.Exec(t, fmt.Sprintf("create role %s login password $$%s$$", Role, Password))
	s.Exec(t, fmt.Sprintf("create database %s owner %s", database, Role))
	return s
}

// URL is a connection string for [Role].
func (s *Server) URL() string {
	return (&url.URL{Scheme: "postgres", User: url.UserPassword(Role, Password), Host: s.Addr, Path: database}).String()
}

// Exec runs a statement as the superuser, and returns how many rows it met.
func (s *Server) Exec(t testing.TB, sql string, args ...any) int64 {
	t.Helper()
	conn, err := s.connect()
	must(t, err)
	defer conn.Close(context.Background())
	tag, err := conn.Exec(context.Background(), sql, args...)
	must(t, err)
	return tag.RowsAffected()
}

func (s *Server) connect() (*pgx.Conn, error) {
	return pgx.Connect(context.Background(), "postgres://admin@"+s.Addr+"/postgres?sslmode=disable")
}

func read(t testing.TB, path string) []byte {
	t.Helper()
	content, err := os.ReadFile(path)
	must(t, err)
	return content
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

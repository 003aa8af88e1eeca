package postgres_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/leasegate/leasegate/crp"
	"github.com/leasegate/leasegate/internal/audit"
	"github.com/leasegate/leasegate/internal/gatewaytest"
	"github.com/leasegate/leasegate/internal/pgtest"
	"github.com/leasegate/leasegate/internal/testenv"
)

const listener = "postgres: {listen: \"127.0.0.1:0\"}\n"

// fixture is a gateway with a lease on its service "db".
type fixture struct {
	*testing.T
	db      *pgtest.Server
	gateway *gatewaytest.Gateway
	handle  crp.Handle
}

// byConnectionString is the service "db", with more members in flow YAML.
func byConnectionString(members ...string) string {
	return `services: [{name: db, any_sql: true, credential: {type: connection_string, secret: "file:db.url"}, ` + strings.Join(members, ", ") + "}]\n"
}

func (f *fixture) start(yaml, connectionString string, options ...gatewaytest.Option) {
	f.Helper()
	f.gateway = gatewaytest.Start(f.T, yaml, append(options, gatewaytest.WithFile("db.url", connectionString))...)
	f.handle = f.gateway.Use(f.T, crp.UseParams{Service: "db"})
}

// startUsual reaches the database over verified TLS.
func (f *fixture) startUsual(members ...string) {
	f.Helper()
	f.start(listener+byConnectionString(append(members, "ca_file: "+f.db.CA.File)...), f.db.URL())
}

// url asks for the superuser and its database, which the gateway must not heed.
func (f *fixture) url(password, query string) string {
	return fmt.Sprintf("postgres://admin:%s@%s/postgres?%s", password, f.gateway.Addr("postgres"), query)
}

func (f *fixture) dial(password, query string) (*pgx.Conn, error) {
	conn, err := pgx.Connect(f.Context(), f.url(password, query))
	if err == nil {
		f.Cleanup(func() { conn.PgConn().Conn().Close() })
	}
	return conn, err
}

func (f *fixture) connect(query string) *pgx.Conn {
	f.Helper()
	conn, err := f.dial(f.handle.Lease.ID, query)
	f.must(err)
	return conn
}

func (f *fixture) text(conn *pgx.Conn, sql string, args ...any) (text string) {
	f.Helper()
	f.must(conn.QueryRow(f.Context(), sql, args...).Scan(&text))
	return text
}

func (f *fixture) exec(conn *pgx.Conn, sql string) {
	f.Helper()
	_, err := conn.Exec(f.Context(), sql)
	f.must(err)
}

// sleep starts a query that does not end, and returns once the database runs it.
func (f *fixture) sleep(conn *pgx.Conn) <-chan error {
	ended, pid := make(chan error, 1), conn.PgConn().PID()
	go func() { ended <- conn.PgConn().Exec(context.Background(), "select pg_sleep(3600)").Close() }()
	f.awaitSleep(pid)
	return ended
}

func (f *fixture) awaitSleep(pid uint32) {
	testenv.Eventually(f, "the query runs", func() bool { return f.isAsleep(pid) })
}

func (f *fixture) isAsleep(pid uint32) bool {
	return f.db.Exec(f, "select from pg_stat_activity where pid = $1 and wait_event = 'PgSleep'", pid) == 1
}

func (f *fixture) awaitGone(pid uint32) {
	testenv.Eventually(f, "the database's process ends", func() bool { return f.db.Exec(f, "select from pg_stat_activity where pid = $1", pid) == 0 })
}

func (f *fixture) revoke() {
	_, err := f.gateway.Client().Revoke(f.Context(), crp.RevokeParams{LeaseID: f.handle.Lease.ID})
	f.must(err)
}

func (f *fixture) records(event audit.Event) []audit.Record {
	return slices.DeleteFunc(f.gateway.Audit(f), func(r audit.Record) bool { return r.Event != event })
}

// outcome waits for the nth outcome record, counting from one.
func (f *fixture) outcome(n int) audit.Record {
	testenv.Eventually(f, "the outcome is audited", func() bool { return len(f.records(audit.Outcome)) >= n })
	return f.records(audit.Outcome)[n-1]
}

func answerIn(err error) *pgconn.PgError {
	if answer, ok := errors.AsType[*pgconn.PgError](err); ok {
		return answer
	}
	return &pgconn.PgError{}
}

// told checks that err is an ErrorResponse with an SQLSTATE and some text.
func (f *fixture) told(err error, state, text string) {
	f.Helper()
	if answer := answerIn(err); answer.Code != state || !strings.Contains(answer.Message, text) {
		f.Errorf("got %v; want %s with %q", err, state, text)
	}
}

func (f *fixture) refuses(password, query, state, code string) {
	f.Helper()
	_, err := f.dial(password, query)
	f.told(err, state, code)
}

func (f *fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func same[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %.300s, want %.300s", what, fmt.Sprint(got), fmt.Sprint(want))
	}
}

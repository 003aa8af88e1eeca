package postgres_test

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/leasegate/leasegate/crp"
	"github.com/leasegate/leasegate/internal/audit"
	"github.com/leasegate/leasegate/internal/gatewaytest"
	"github.com/leasegate/leasegate/internal/pgtest"
	"github.com/leasegate/leasegate/internal/redistest"
	"github.com/leasegate/leasegate/internal/testenv"
	"github.com/leasegate/leasegate/proxy/postgres"
)

func TestAgainstPostgreSQL(t *testing.T) {
	postgres.SetLobby(t, 1024, time.Minute)
	db := pgtest.Start(t)
	for name, test := range map[string]func(*fixture){
		"queries run as the service's role":           queriesRunAsTheRole,
		"COPY and LISTEN":                             copyAndListen,
		"psql and pgbench":                            psqlAndPgbench,
		"the password is scrubbed":                    passwordIsScrubbed,
		"a client cancels its own query":              clientCancels,
		"revocation on another replica ends a query":  revocationEndsQuery,
		"expiry ends a query":                         expiryEndsQuery,
		"a query does not outlive its client":         queryEndsWithClient,
		"a connection is one use and one slot":        oneUseAndOneSlot,
		"shutdown lets a transaction finish":          shutdownDrains,
		"a brokered token is the password":            tokenAsPassword,
		"TLS is verified on both sides":               tlsOnBothSides,
		"no password is sent to an unverified server": noDowngrade,
		"a service can require the session token":     sessionRequired,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(&fixture{T: t, db: db})
		})
	}
}

func queriesRunAsTheRole(f *fixture) {
	f.startUsual()
	conn := f.connect("max_protocol_version=3.2&TimeZone=Asia/Tokyo&application_name=" + f.handle.Lease.ID)
	const who = `select concat_ws(' ', session_user, current_database(), ssl, current_setting('timezone'), '<' || current_setting('application_name') || '>', $1::text)
		from pg_stat_ssl where pid = pg_backend_pid()`
	for _, mode := range []pgx.QueryExecMode{pgx.QueryExecModeCacheStatement, pgx.QueryExecModeSimpleProtocol} {
		same(f, mode.String(), f.text(conn, who, mode, "private-sql"), "agent work t Asia/Tokyo <> private-sql")
	}
	_, err := conn.Exec(f.Context(), "select 1/0")
	f.told(err, "22012", "division by zero")
	f.must(conn.Close(f.Context()))

	outcome, opened := f.outcome(1), f.records(audit.Request)[0]
	if opened.Via != "postgres" || opened.Service != "db" || outcome.Of != opened.Seq || outcome.Bytes == 0 || outcome.Reason != "" {
		f.Errorf("audited %+v and %+v", opened, outcome)
	}
	same(f, "SQL is recorded", strings.Contains(fmt.Sprintf("%+v %s", f.gateway.Audit(f), f.gateway.Log()), "private-sql"), false)
}

func copyAndListen(f *fixture) {
	f.startUsual()
	conn, listening := f.connect(""), f.connect("")
	rows := strings.Repeat("a row\n", 100_000) + strings.Repeat("wide", 100_000) + "\n"
	f.exec(conn, "create temporary table lines (line text)")
	_, err := conn.PgConn().CopyFrom(f.Context(), strings.NewReader(rows), "copy lines from stdin")
	f.must(err)
	var out bytes.Buffer
	_, err = conn.PgConn().CopyTo(f.Context(), &out, "copy lines to stdout")
	f.must(err)
	same(f, "the rows", out.String(), rows)

	f.exec(listening, "listen news")
	f.exec(conn, "notify news, 'hello'")
	news, err := listening.WaitForNotification(f.Context())
	f.must(err)
	same(f, "the notification", fmt.Sprint(news.Payload, news.PID), fmt.Sprint("hello", conn.PgConn().PID()))
}

func psqlAndPgbench(f *fixture) {
	f.start(listener+byConnectionString(), f.db.URL()+"?sslmode=disable")
	run := func(want, program string, args ...string) {
		output, err := exec.CommandContext(f.Context(), pgtest.Program(f, program), append(args, f.url(f.handle.Lease.ID, ""))...).CombinedOutput()
		if !strings.Contains(string(output), want) {
			f.Errorf("%s %v: %v\n%s", program, args, err, output)
		}
	}
	run("agent|work", "psql", "-XAtc", "select user, current_database()")
	run("done in", "pgbench", "-i", "-I", "dtgp")
	for _, mode := range []string{"simple", "extended", "prepared"} {
		run("processed: 40/40", "pgbench", "-n", "-c2", "-t20", "-M", mode)
	}
	f.revoke()
	run("FATAL:  leasegate: the lease has been revoked", "psql", "-Xc", "select 1")
}

func passwordIsScrubbed(f *fixture) {
	f.startUsual()
	conn, stars := f.connect(""), strings.Repeat("*", len(pgtest.Password))
	same(f, "in a row", f.text(conn, "select $1::text", pgtest.Password), stars)
	// Back to back, some copies lie across every edge between two reads.
	same(f, "in a large row", f.text(conn, "select repeat($1, 9000)", pgtest.Password), strings.Repeat(stars, 9000))
	rows, _ := conn.Query(f.Context(), "select $1::text from generate_series(1, 9000)", pgtest.Password)
	values, err := pgx.CollectRows(rows, pgx.RowTo[string])
	f.must(err)
	same(f, "in many rows", strings.Join(values, ""), strings.Repeat(stars, 9000))
	_, err = conn.Exec(f.Context(), "select $1::text::int", pgtest.Password)
	f.told(err, "22P02", stars)
	f.must(conn.Close(f.Context()))
	same(f, "audited", f.outcome(1).Scrubbed, 18002)
}

func clientCancels(f *fixture) {
	f.startUsual()
	conn := f.connect("")
	pid, key := conn.PgConn().PID(), conn.PgConn().SecretKey()
	ended := f.sleep(conn)
	cancel := func(addr string, key []byte) {
		request, _ := (&pgproto3.CancelRequest{ProcessID: pid, SecretKey: key}).Encode(nil)
		side, err := net.Dial("tcp", addr)
		f.must(err)
		defer side.Close()
		_, _ = side.Write(request)
		_, _ = io.Copy(io.Discard, side)
	}
	cancel(f.gateway.Addr("postgres"), []byte{key[0] + 1, key[1], key[2], key[3]})
	cancel(f.db.Addr, key)
	same(f, "running after a wrong key, and after the gateway's key at the database", f.isAsleep(pid), true)
	cancel(f.gateway.Addr("postgres"), key)
	f.told(<-ended, "57014", "canceling statement")
	same(f, "the next query", f.text(conn, "select 'on'"), "on")
}

func revocationEndsQuery(f *fixture) {
	fleet := gatewaytest.WithRedis(redistest.Start(f).URL())
	other := &fixture{T: f.T}
	other.start(byConnectionString("ca_file: "+f.db.CA.File), f.db.URL(), fleet)
	f.start(listener+byConnectionString("ca_file: "+f.db.CA.File), f.db.URL(), fleet)
	other.handle = f.handle

	idle, busy := f.connect(""), f.connect("").PgConn()
	for range 5 { // those sent ahead must not begin either
		busy.Frontend().Send(&pgproto3.Query{String: "select pg_sleep(3600)"})
	}
	f.must(busy.Frontend().Flush())
	f.awaitSleep(busy.PID())
	other.revoke()
	_, err := busy.ReceiveMessage(f.Context())
	f.told(err, "57P01", "lease_ended")
	_, err = idle.WaitForNotification(f.Context())
	f.told(err, "57P01", "lease_ended")
	f.awaitGone(busy.PID())
	same(f, "audited", f.outcome(2).Reason, "lease_revoked")
	f.refuses(f.handle.Lease.ID, "", "28000", "lease_revoked")
}

func expiryEndsQuery(f *fixture) {
	world := gatewaytest.NewWorld(f)
	f.start(listener+byConnectionString(), f.db.URL()+"?sslmode=disable", world.Options()...)
	conn := f.connect("")
	pid, ended := conn.PgConn().PID(), f.sleep(conn)
	world.Clock.Advance(time.Hour)
	f.told(<-ended, "57P01", "lease_ended")
	f.awaitGone(pid)
	same(f, "audited", f.outcome(1).Reason, "lease_expired")
}

func queryEndsWithClient(f *fixture) {
	f.startUsual()
	conn := f.connect("").PgConn()
	conn.Frontend().Send(&pgproto3.Query{String: "select pg_sleep(3600)"})
	f.must(conn.Frontend().Flush())
	f.awaitSleep(conn.PID())
	conn.Conn().Close()
	f.awaitGone(conn.PID())
}

func oneUseAndOneSlot(f *fixture) {
	f.startUsual("limits: {uses: 2, concurrency: 1}")
	for n := 1; n <= 2; n++ {
		conn := f.connect("")
		for range 3 {
			f.exec(conn, "select 1")
		}
		if n == 1 {
			f.refuses(f.handle.Lease.ID, "", "53300", "concurrency_limited")
		}
		f.must(conn.Close(f.Context()))
		f.outcome(n)
	}
	f.refuses(f.handle.Lease.ID, "", "28000", "lease_used_up")
}

func shutdownDrains(f *fixture) {
	f.start("drain_timeout: 10m\n"+listener+byConnectionString(), f.db.URL())
	idle, busy := f.connect(""), f.connect("")
	f.exec(busy, "begin")
	stopped := make(chan error, 1)
	go func() { stopped <- f.gateway.Shutdown(f.Context()) }()
	_, err := idle.WaitForNotification(f.Context())
	f.told(err, "57P01", "shutdown")
	f.exec(busy, "select 1")
	f.exec(busy, "commit")
	_, err = busy.WaitForNotification(f.Context())
	f.told(err, "57P01", "shutdown")
	f.must(<-stopped)
}

func sessionRequired(f *fixture) {
	f.startUsual("require_session: true")
	other := f.gateway.Use(f, crp.UseParams{Service: "db"})
	f.refuses(f.handle.Lease.ID, "", "28000", "session_required")
	f.refuses(f.handle.Lease.ID+","+other.SessionToken, "", "28000", "session_required")
	_, err := f.dial(f.handle.Lease.ID+","+f.handle.SessionToken, "")
	f.must(err)
	testenv.Eventually(f, "only that one is admitted", func() bool { return len(f.records(audit.Request)) == 1 })
}

package postgres_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/leasegate/leasegate/crp"
	"github.com/leasegate/leasegate/internal/authn/authntest"
	"github.com/leasegate/leasegate/internal/config"
	"github.com/leasegate/leasegate/internal/gatewaytest"
	"github.com/leasegate/leasegate/internal/pgtest"
	"github.com/leasegate/leasegate/internal/testenv"
	"github.com/leasegate/leasegate/lease"
	"github.com/leasegate/leasegate/proxy/postgres"
)

func tokenAsPassword(f *fixture) {
	var minted atomic.Int64
	provider := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"access_token": "canary-token-%d", "token_type": "Bearer", "expires_in": 3600}`, minted.Add(1))
	}))
	defer provider.Close()
	f.db.Exec(f, "create role entra login password 'canary-token-1'")
	f.start(listener+fmt.Sprintf(`services:
  - {name: db, any_sql: true, upstream: "postgres://entra@%[1]s/work", ca_file: %[2]s,
     credential: {type: client_credentials, token_url: %[3]q, client_id: agent, client_secret: "file:db.url"}}
  - {name: each, any_sql: true, upstream: "postgres://%[1]s/work",
     credential: {type: basic_auth, username: "${identity}", password: "file:db.url"}}
`, f.db.Addr, f.db.CA.File, provider.URL), pgtest.Password)
	same(f, "the role", f.text(f.connect(""), "select user::text"), "entra")

	f.db.Exec(f, "alter role entra password 'canary-token-2'")
	same(f, "both tokens", f.text(f.connect(""), "select 'canary-token-1 canary-token-2'"), "************** **************")
	same(f, "mints", minted.Load(), 2)

	conn, err := f.dial(f.gateway.Use(f, crp.UseParams{Service: "each", IdentityScope: pgtest.Role}).Lease.ID, "")
	f.must(err)
	same(f, "an identity's own role", f.text(conn, "select user::text"), pgtest.Role)
}

func tlsOnBothSides(f *fixture) {
	pair := f.db.CA.Server()
	secured := fmt.Sprintf("postgres: {listen: \"127.0.0.1:0\", tls: {cert_file: %s, key: \"file:%s\"}}\n", pair.CertFile, pair.KeyFile)
	f.start(secured+byConnectionString("limits: {uses: 1}", "ca_file: "+authntest.NewCA(f).File), f.db.URL()+"?sslmode=disable")
	same(f, "the handle's URL", f.handle.PostgresURL, "postgres://"+f.gateway.Addr("postgres")+"?sslmode=verify-full")
	verified := "sslmode=verify-full&sslrootcert=" + f.db.CA.File
	f.refuses(f.handle.Lease.ID, "sslmode=disable", "28000", "tls_required")
	f.refuses(f.handle.Lease.ID, verified, "08001", "upstream_untrusted")
	f.outcome(1)

	f.gateway.Reconfigure(f, secured+byConnectionString("limits: {uses: 1}", "ca_file: "+f.db.CA.File))
	conn := f.connect(verified) // with the use that was given back
	cancelled := f.sleep(conn)
	f.must(conn.PgConn().CancelRequest(f.Context()))
	f.told(<-cancelled, "57014", "canceling statement")
}

// noDowngrade gives the database a name that is not loopback's, and resolves that to loopback.
func noDowngrade(f *fixture) {
	asker, passwords := askForPassword(f.T)
	logIn := func(addr string, service config.Service) error {
		_, port, _ := net.SplitHostPort(addr)
		target, err := postgres.Target(strings.Replace(f.db.URL(), f.db.Addr, "db.example.test:"+port, 1)+"?sslmode=disable", &service)
		f.must(err)
		target.LookupFunc = func(context.Context, string) ([]string, error) { return []string{"127.0.0.1"}, nil }
		conn, err := pgconn.ConnectConfig(f.Context(), target)
		if err == nil {
			conn.Close(f.Context())
		}
		return err
	}
	f.must(logIn(f.db.Addr, config.Service{RootCAs: f.db.CA.Pool}))
	f.must(logIn(f.db.Addr, config.Service{AllowPlaintext: true}))
	for want, err := range map[string]error{
		"unknown authority":                 logIn(f.db.Addr, config.Service{}),
		"refused TLS":                       logIn(asker, config.Service{}),
		"requested password authentication": logIn(asker, config.Service{AllowPlaintext: true}),
	} {
		if !strings.Contains(fmt.Sprint(err), want) {
			f.Errorf("got %v, want %q", err, want)
		}
	}
	same(f, "passwords sent", passwords.Load(), 0)
}

// askForPassword starts a server without TLS that asks for the password in clear, and quotes it in its refusal.
func askForPassword(t *testing.T) (addr string, received *atomic.Int64) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { l.Close() })
	received = new(atomic.Int64)
	serve := func(conn net.Conn) {
		defer conn.Close()
		backend := pgproto3.NewBackend(conn, conn)
		first, _ := backend.ReceiveStartupMessage()
		if _, ok := first.(*pgproto3.StartupMessage); !ok {
			_, _ = io.WriteString(conn, "N")
			return
		}
		backend.Send(&pgproto3.AuthenticationCleartextPassword{})
		backend.Flush()
		if message, err := backend.Receive(); err == nil {
			received.Add(1)
			backend.Send(&pgproto3.ErrorResponse{Severity: "FATAL", Code: "28P01", Message: "not " + message.(*pgproto3.PasswordMessage).Password})
			backend.Flush()
		}
	}
	go func() {
		for conn, err := l.Accept(); err == nil; conn, err = l.Accept() {
			go serve(conn)
		}
	}()
	return l.Addr().String(), received
}

func TestFailedLoginsQuoteNoSecret(t *testing.T) {
	addr, _ := askForPassword(t)
	for text, code := range map[string]string{
		"postgres://u:canary-password@" + addr:                     "28P01",
		"postgres://u:canary-password@" + testenv.FreeAddr(t):      "upstream_unreachable",
		"postgres://u:canary-password@" + addr + "?sslmode=canary": "credential_unavailable",
		"postgres://u:canary/password@" + addr:                     "credential_unavailable",
		"user=u password=the canary-password":                      "credential_unavailable",
	} {
		f := &fixture{T: t}
		f.start(listener+byConnectionString(), text)
		_, err := f.dial(f.handle.Lease.ID, "sslmode=disable")
		f.outcome(1)
		said := fmt.Sprintf("%v\n%s\n%+v", err, f.gateway.Log(), f.gateway.Audit(t))
		if !strings.Contains(answerIn(err).Message, code) || strings.Contains(said, "canary") {
			t.Errorf("%s: want %s and no secret in\n%s", text, code, said)
		}
	}
}

func TestConnectionStringsOweNothingToTheirSurroundings(t *testing.T) {
	home := t.TempDir()
	if err := os.WriteFile(filepath.Join(home, ".pgpass"), []byte("*:*:*:*:leaked\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Setenv("HOME", home)
	t.Setenv("PGPASSFILE", filepath.Join(home, ".pgpass"))
	for name := range strings.FieldsSeq(`HOST PORT DATABASE USER PASSWORD APPNAME CONNECT_TIMEOUT SSLMODE SSLKEY SSLCERT SSLCERTMODE SSLSNI SSLROOTCERT
		SSLPASSWORD SSLNEGOTIATION TARGETSESSIONATTRS SERVICE SERVICEFILE TZ OPTIONS MINPROTOCOLVERSION MAXPROTOCOLVERSION CHANNELBINDING REQUIREAUTH`) {
		t.Setenv("PG"+name, "leaked")
	}
	postgres.New(nil, nil, nil)
	for text, want := range map[string]string{
		`host=localhost user=u`: `localhost 5432 u "" "" map[] 1`,
		`host = ::1 port=6 user=u password='a \' b\\' dbname=d\ e keepalives=1 sslmode=disable`: `::1 6 u "a ' b\\" "d e" map[] 0`,
		`postgresql://u:p%40+ss@[::1]:6,localhost/d?options=-c%20role%3Dr&ssl=true`:             `::1 6 u "p@+ss" "d" map[options:-c role=r] 1`,
		`postgres://u:p@ss@db.example.test?sslmode=allow`:                                       `db.example.test 5432 u "p@ss" "" map[] 0`,
		`postgres:///d?host=/run/postgresql&user=u`:                                             `/run/postgresql 5432 u "" "d" map[] 0`,
		`user=u`: "", `host=localhost`: "", `host=localhost user=u service=s`: "", `host=localhost user='u`: "", `postgres://u@localhost?a'b=c`: "",
	} {
		got := ""
		if c, err := postgres.Target(text, &config.Service{}); err == nil {
			got = fmt.Sprintf("%s %d %s %q %q %v %d", c.Host, c.Port, c.User, c.Password, c.Database, c.RuntimeParams, len(c.Fallbacks))
		}
		same(t, text, got, want)
	}
}

// startWithoutDatabase is for clients that get no further than the gateway.
func startWithoutDatabase(t *testing.T) *fixture {
	f, world := &fixture{T: t}, gatewaytest.NewWorld(t)
	f.gateway = gatewaytest.Start(t, listener+world.Services(), world.Options()...)
	return f
}

// send writes raw bytes, and returns a function that reads the whole answer.
func (f *fixture) send(wire string) func() string {
	conn, err := net.Dial("tcp", f.gateway.Addr("postgres"))
	f.must(err)
	f.Cleanup(func() { conn.Close() })
	_, _ = io.WriteString(conn, wire)
	return func() string {
		_ = conn.SetDeadline(time.Now().Add(time.Minute))
		answer, _ := io.ReadAll(conn)
		return string(answer)
	}
}

func TestBadHandshakesAreRefused(t *testing.T) {
	postgres.SetLobby(t, 1024, time.Hour)
	f := startWithoutDatabase(t)
	const (
		ssl, gss = "\x00\x00\x00\x08\x04\xd2\x16\x2f", "\x00\x00\x00\x08\x04\xd2\x16\x30"
		startup  = "\x00\x00\x00\x10\x00\x03\x00\x00user\x00u\x00\x00"
	)
	for _, c := range []struct{ wire, opening, code string }{
		{"GET / HTTP/1.1\r\n\r\n", "E", "malformed_handshake"},
		{"\x00\x00\x27\x11", "E", "malformed_handshake"},
		{"\x00\x00\x00\x00", "E", "malformed_handshake"},
		{"\x00\x00\x00\x04", "E", "malformed_handshake"},
		{"\x00\x00\x00\x0c\x00\x03\x00\x00user", "E", "malformed_handshake"},
		{"\x00\x00\x00\x08\x04\xd2\x16\x2e", "E", "malformed_handshake"},
		{"\x00\x00\x00\x08\x00\x02\x00\x00", "E", "unsupported_protocol"},
		{gss + ssl + ssl, "NNE", "unsupported_protocol"},
		{startup + "Q\x00\x00\x00\x05\x00", "R", "malformed_handshake"},
		{startup + "p\x7f\xff\xff\xff", "R", "malformed_handshake"},
		{gss + ssl + startup + "p\x00\x00\x00\x05\x00", "NNR", "lease_unknown"},
		{"\x00\x00\x00\x12\x00\x03\x27\x0f_pq_.x\x001\x00\x00p\x00\x00\x00\x05\x00", "v", "lease_unknown"},
	} {
		if answer := f.send(c.wire)(); !strings.HasPrefix(answer, c.opening) || !strings.Contains(answer, c.code) {
			t.Errorf("%q got %q, want %s and %s", c.wire, answer, c.opening, c.code)
		}
	}
	for _, query := range []string{"replication=true", "options=-crole%3Dadmin", "role=admin", "Session_Authorization=admin"} {
		f.refuses("any", query, "0A000", "parameter_not_allowed")
	}
	f.refuses(string(lease.NewID()), "replication=false", "28000", "lease_unknown")
	f.refuses(f.gateway.Use(t, crp.UseParams{Service: "models"}).Lease.ID, "", "28000", "wrong_protocol")
}

func TestSilentClientsAreSentAway(t *testing.T) {
	t.Run("after a while", func(t *testing.T) {
		postgres.SetLobby(t, 1024, 50*time.Millisecond)
		same(t, "told", strings.Contains(startWithoutDatabase(t).send("\x00\x00")(), "login_timeout"), true)
	})
	t.Run("to make room", func(t *testing.T) {
		postgres.SetLobby(t, 2, time.Hour)
		f, answers := startWithoutDatabase(t), make(chan string, 3)
		for range cap(answers) {
			read := f.send("")
			go func() { answers <- read() }()
		}
		same(t, "told", strings.Contains(<-answers, "login_timeout"), true)
		f.refuses("any", "", "28000", "lease_unknown")
	})
}

package postgres

import (
	"context"
	"crypto/tls"
	"maps"
	"net"
	"slices"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/leasegate/leasegate/broker"
	"github.com/leasegate/leasegate/proxy/internal/scrub"
	"github.com/leasegate/leasegate/secret"
)

const (
	cancelPatience = 5 * time.Second
	// cancelAgainAfter covers a query that had been sent, but had not begun when the first request came.
	cancelAgainAfter = 250 * time.Millisecond
)

// database is a connection that has logged in upstream.
type database struct {
	*pgconn.HijackedConn
	// origin no longer owns the connection, but knows how to cancel its queries.
	origin   *pgconn.PgConn
	scrubber *scrub.Set
}

// logIn connects with the pass's credential, and once more if that is a token which the database rejects.
func logIn(ctx context.Context, pass *broker.Pass, parameters map[string]string) (*database, error) {
	db, err := tryLogIn(ctx, pass, parameters)
	if isRejection(err) && pass.Rejected(ctx, "", true) {
		return tryLogIn(ctx, pass, parameters)
	}
	return db, err
}

func tryLogIn(ctx context.Context, pass *broker.Pass, parameters map[string]string) (*database, error) {
	s, err := settingsOf(pass.Service(), pass.Credential())
	if err != nil {
		return nil, err
	}
	target, err := configure(s, pass.Service(), pass.Config().Secrets)
	if err != nil {
		return nil, err
	}
	merged := maps.Clone(parameters)
	maps.Copy(merged, target.RuntimeParams) // the operator's come last
	target.RuntimeParams = merged

	secrets := slices.Concat(pass.Credential().Secrets, []secret.Value{secret.New(target.Password)})
	if previous := pass.Previous(); previous != nil {
		secrets = append(secrets, previous.Secrets...)
	}
	db := &database{scrubber: scrub.New(secrets...)}
	if err := db.connect(ctx, target); err != nil {
		return nil, scrubbedError{err, db.scrubber}
	}
	return db, nil
}

func (db *database) connect(ctx context.Context, target *pgconn.Config) (err error) {
	if db.origin, err = pgconn.ConnectConfig(ctx, target); err != nil {
		return err
	}
	if err = db.origin.SyncConn(ctx); err == nil {
		db.HijackedConn, err = db.origin.Hijack()
	}
	if err != nil {
		_ = db.origin.Close(ctx) // the first failure is the one to report
	}
	return err
}

// scrubbedError keeps a database that quotes its password out of the log.
type scrubbedError struct {
	cause    error
	scrubber *scrub.Set
}

func (e scrubbedError) Unwrap() error { return e.cause }

func (e scrubbedError) Error() string {
	text, _ := e.scrubber.String(e.cause.Error())
	return text
}

func (db *database) cancelQuery() {
	ctx, stop := context.WithTimeout(context.Background(), cancelPatience)
	defer stop()
	_ = db.origin.CancelRequest(ctx) // the protocol promises no result either
}

// abandon ends a session that may be at work. The reset comes first: it fails the
// database's next reply, so that it begins none of the queries that it has been sent ahead.
func (db *database) abandon() {
	conn := db.Conn
	if secured, ok := conn.(*tls.Conn); ok {
		conn = secured.NetConn()
	}
	if tcp, ok := conn.(*net.TCPConn); ok {
		_ = tcp.SetLinger(0) // or it is already closed
	}
	_ = conn.Close()
	db.cancelQuery()
	time.AfterFunc(cancelAgainAfter, db.cancelQuery)
}

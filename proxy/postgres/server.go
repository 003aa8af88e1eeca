// Package postgres lets a PostgreSQL client log in with a lease's ID as its password.
//
// A connection is one call: the broker admits it, the gateway logs in upstream
// with the service's credential, and bytes are relayed until either side or the
// lease ends. Nothing that the client sends chooses the server, the role or the
// database. The credential is scrubbed from what comes back. SQL is neither
// read nor recorded.
package postgres

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"os"
	"sync"
	"time"

	"github.com/leasegate/leasegate/broker"
)

const acceptPause = 50 * time.Millisecond

// Server serves PostgreSQL clients.
type Server struct {
	broker *broker.Broker
	tls    *tls.Config
	log    *slog.Logger

	lobby lobby
	// sessions holds each *session by its cancelKey.
	sessions sync.Map

	// draining ends at Shutdown, and alive at Close.
	draining, alive context.Context
	drain, kill     context.CancelFunc
}

// New returns a server whose connections b admits. With security set, clients
// must use TLS. It takes PGSERVICE out of the process's environment, as the one
// setting there that a connection string cannot override.
func New(b *broker.Broker, security *tls.Config, log *slog.Logger) *Server {
	_ = os.Unsetenv("PGSERVICE") // fails only for a malformed name
	s := &Server{broker: b, tls: security, log: log, lobby: lobby{size: lobbySize, patience: loginPatience}}
	s.alive, s.kill = context.WithCancel(context.Background())
	s.draining, s.drain = context.WithCancel(s.alive)
	return s
}

// Serve accepts clients until l or the server is closed, and returns [net.ErrClosed].
func (s *Server) Serve(l net.Listener) error {
	defer context.AfterFunc(s.draining, func() { _ = l.Close() })()
	for {
		switch conn, err := l.Accept(); {
		case err == nil:
			go s.handle(conn)
		case errors.Is(err, net.ErrClosed):
			return err
		default: // such as a lack of descriptors, which passes
			s.log.Warn("cannot accept a PostgreSQL client", "error", err)
			time.Sleep(acceptPause)
		}
	}
}

// Shutdown stops accepting, and has each session end once it is outside a
// transaction. It does not wait: the broker counts the sessions that are left.
func (s *Server) Shutdown(context.Context) error {
	s.drain()
	return nil
}

// Close ends every session, and cancels its query.
func (s *Server) Close() error {
	s.kill()
	return nil
}

func (s *Server) handle(conn net.Conn) {
	ctx, end := context.WithCancel(s.alive)
	defer end()
	c := &client{conn: conn}
	defer c.close()
	interrupted := make(chan struct{})
	spare := context.AfterFunc(ctx, func() {
		interrupt(conn)
		close(interrupted)
	})

	var outcome broker.Outcome
	pass, f := s.admit(ctx, c, end)
	if pass != nil {
		defer func() { pass.Finish(outcome) }()
		f = s.run(ctx, c, pass, &outcome)
	}
	if !spare() {
		<-interrupted // or it could cut off the refusal
	}
	if f != nil {
		outcome.Failure = f.code
		c.refuse(f)
	}
}

// admit takes a client through its handshake. It returns neither result for one
// that came only to cancel a query.
func (s *Server) admit(ctx context.Context, c *client, end func()) (*broker.Pass, *failure) {
	defer s.lobby.enter(end)()
	limit := time.AfterFunc(s.lobby.patience, end)
	cancel, f := c.handshake(s.tls)
	limit.Stop()
	switch {
	case ctx.Err() != nil:
		return nil, loginTimeout
	case f != nil:
		return nil, f
	case cancel != nil:
		if target, known := s.sessions.Load(*cancel); known {
			target.(*session).database.cancelQuery()
		}
		return nil, nil
	}
	pass, refusal := s.broker.Admit(ctx, &broker.Call{Via: broker.ViaPostgres, Lease: c.lease, Request: c, Abort: end})
	if refusal != nil {
		return nil, refused(refusal)
	}
	return pass, nil
}

// run serves an admitted client, and returns what it should be told at the end, if anything.
func (s *Server) run(ctx context.Context, c *client, pass *broker.Pass, outcome *broker.Outcome) *failure {
	db, err := logIn(ctx, pass, c.parameters)
	if err != nil {
		f, reached := loginFailure(err)
		if outcome.Unsent = !reached; ctx.Err() != nil {
			return s.whyEnded()
		}
		s.log.Warn("cannot log in to a database", "service", pass.Service().Name, "error", err.Error())
		return f
	}
	session := &session{client: c, database: db}
	key := s.register(session)
	defer s.sessions.Delete(key)
	defer context.AfterFunc(s.draining, session.drain)()

	session.relay(ctx, key)
	outcome.Bytes, outcome.Scrubbed = session.relayed, session.scrubbed
	if ctx.Err() != nil || session.draining.Load() {
		return s.whyEnded()
	}
	return session.failure
}

func (s *Server) whyEnded() *failure {
	if s.draining.Err() != nil {
		return shuttingDown
	}
	return leaseEnded
}

// register draws the key with which a session's client may cancel its queries.
func (s *Server) register(session *session) cancelKey {
	for {
		key := newCancelKey(session.database.PID)
		if _, taken := s.sessions.LoadOrStore(key, session); !taken {
			return key
		}
	}
}

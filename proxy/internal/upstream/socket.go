package upstream

import (
	"context"
	"errors"
	"net"
	"os"
	"syscall"
	"time"
)

// patience is how long a request runs before anything watches for its caller to go.
const patience = 100 * time.Millisecond

// errNothingToRead counts as a timeout, which leaves a TLS connection usable.
var errNothingToRead error = &net.OpError{Op: "probe", Err: os.ErrDeadlineExceeded}

// socket is a TCP connection that enforces the header timeout and notices a
// caller that has gone. A quick request pays for both with one short deadline:
// only when that passes is the caller watched and the real deadline set.
type socket struct {
	net.Conn
	prober
	// probing makes Read return errNothingToRead rather than wait.
	probing bool

	trip *Trip
	// headersDue is zero once the headers have come, and expired says that they did not.
	headersDue time.Time
	expired    bool
	unwatch    func() bool
}

func (s *socket) open(tcp net.Conn) error {
	s.Conn = tcp
	raw, err := tcp.(syscall.Conn).SyscallConn()
	s.prober.open(raw)
	return err
}

func (s *socket) begin(trip *Trip, headerTimeout time.Duration) {
	now := time.Now()
	s.trip, s.headersDue = trip, now.Add(headerTimeout)
	_ = s.SetDeadline(now.Add(min(patience, headerTimeout))) // a closed socket fails its next write too
}

// replied lifts the header timeout.
func (s *socket) replied() {
	s.headersDue = time.Time{}
	if s.unwatch != nil {
		_ = s.SetDeadline(s.headersDue)
	}
}

func (s *socket) end() {
	if s.unwatch != nil {
		s.unwatch()
	}
	s.trip, s.unwatch = nil, nil
}

func (s *socket) interrupt() { s.Close() }

func (s *socket) Read(p []byte) (int, error) {
	if s.probing {
		return s.readNow(p)
	}
	for {
		if n, err := s.Conn.Read(p); err == nil || !s.keepWaiting(err) {
			return n, err
		}
	}
}

func (s *socket) Write(p []byte) (written int, _ error) {
	for {
		n, err := s.Conn.Write(p[written:])
		if written += n; err == nil || !s.keepWaiting(err) {
			return written, err
		}
	}
}

// keepWaiting reports whether err is only the end of the socket's patience.
func (s *socket) keepWaiting(err error) bool {
	if s.trip == nil || !errors.Is(err, os.ErrDeadlineExceeded) {
		return false
	}
	if s.unwatch != nil {
		s.expired = true
		return false
	}
	s.unwatch = context.AfterFunc(s.trip.Caller.Context(), s.trip.Abort)
	return s.SetDeadline(s.headersDue) == nil
}

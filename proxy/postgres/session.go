package postgres

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/leasegate/leasegate/internal/netconn"
)

const (
	// headerSize is that of a message's type and length.
	headerSize = 1 + lengthSize
	bufferSize = 32 << 10
	// orphanPatience is how long a query may outlive its client.
	orphanPatience = time.Second
)

var (
	errClientGone = errors.New("the client has gone")
	errFraming    = errors.New("the database sent a message with an impossible length")

	// readyWhenIdle is ReadyForQuery outside a transaction.
	readyWhenIdle = []byte("Z\x00\x00\x00\x05I")
)

// session relays between a client and its database, with one read and one write
// for each burst in either direction.
type session struct {
	client   *client
	database *database

	// idle says that the database is outside a transaction, and the client has said nothing since.
	idle     atomic.Bool
	draining atomic.Bool
	orphaned atomic.Bool

	relayed  int64
	scrubbed int
	failure  *failure
}

// relay returns once the database's side has ended, and nothing is left running there.
func (s *session) relay(ctx context.Context, key cancelKey) {
	defer context.AfterFunc(ctx, func() { interrupt(s.database.Conn) })()
	requestsDone := make(chan struct{})
	go func() {
		defer close(requestsDone)
		s.relayRequests()
	}()
	err := s.greet(key)
	if err == nil {
		err = s.relayReplies()
	}
	if errors.Is(err, io.EOF) {
		_ = s.database.Conn.Close()
	} else {
		s.database.abandon()
		if !s.orphaned.Load() && !errors.Is(err, errClientGone) {
			s.failure = broken
		}
	}
	s.stopRequests()
	<-requestsDone
}

// greet ends the client's login as the database ended the gateway's.
func (s *session) greet(key cancelKey) error {
	greeting := []pgproto3.BackendMessage{&pgproto3.AuthenticationOk{}}
	for name, value := range s.database.ParameterStatuses {
		value, count := s.database.scrubber.String(value)
		s.scrubbed += count
		greeting = append(greeting, &pgproto3.ParameterStatus{Name: name, Value: value})
	}
	greeting = append(greeting, &pgproto3.BackendKeyData{ProcessID: key.pid, SecretKey: key.secret[:]}, &pgproto3.ReadyForQuery{TxStatus: s.database.TxStatus})
	if s.becomeIdle(); s.client.send(greeting...) != nil {
		return errClientGone
	}
	return nil
}

// relayRequests passes on what the client sends, unread. Afterwards the session
// lasts until the database hangs up, so that no query runs outside a lease.
func (s *session) relayRequests() {
	buffer := make([]byte, bufferSize)
	for {
		n, err := s.client.conn.Read(buffer)
		if n > 0 {
			s.idle.Store(false)
			if _, err := s.database.Conn.Write(buffer[:n]); err != nil {
				return
			}
		}
		if err != nil {
			break
		}
	}
	if !s.draining.Load() {
		s.orphaned.Store(true)
		time.AfterFunc(orphanPatience, func() { interrupt(s.database.Conn) })
	}
	_ = netconn.CloseWrite(s.database.Conn) // if it fails, so does reading
}

func (s *session) stopRequests() { _ = s.client.conn.SetReadDeadline(netconn.LongAgo) }

// drain ends the session as soon as that interrupts no transaction.
func (s *session) drain() {
	if s.draining.Store(true); s.idle.Load() {
		s.stopRequests()
	}
}

func (s *session) becomeIdle() {
	if s.idle.Store(true); s.draining.Load() {
		s.stopRequests()
	}
}

// relayReplies passes on whole messages, scrubbed where they lie. A scrubber that
// knew no boundaries would hold back any last byte that could begin a secret.
func (s *session) relayReplies() error {
	replies := bufio.NewReaderSize(s.database.Conn, bufferSize)
	for {
		header, err := replies.Peek(headerSize)
		if err != nil {
			return err
		}
		switch size := messageSize(header); {
		case size < headerSize:
			return errFraming
		case size > bufferSize:
			err = s.relayLarge(replies, size)
		default:
			if _, err = replies.Peek(int(size)); err == nil {
				err = s.relayBuffered(replies)
			}
		}
		if err != nil {
			return err
		}
	}
}

func messageSize(header []byte) int64 { return 1 + int64(binary.BigEndian.Uint32(header[1:])) }

// relayBuffered relays all the whole messages that have been read.
func (s *session) relayBuffered(replies *bufio.Reader) error {
	buffered, _ := replies.Peek(replies.Buffered())
	last, end := 0, 0
	for len(buffered)-end >= headerSize {
		size := messageSize(buffered[end:])
		if size < headerSize || size > int64(len(buffered)-end) {
			break
		}
		last, end = end, end+int(size)
	}
	if bytes.Equal(buffered[last:end], readyWhenIdle) {
		s.becomeIdle()
	}
	s.scrubbed += s.database.scrubber.Bytes(buffered[:end])
	_, err := s.Write(buffered[:end])
	_, _ = replies.Discard(end) // they are in the buffer
	return err
}

// relayLarge streams one message that the buffer cannot hold.
func (s *session) relayLarge(replies io.Reader, size int64) error {
	message := s.database.scrubber.Reader(io.LimitReader(replies, size))
	n, err := io.Copy(s, message)
	s.scrubbed += message.Count()
	if s.client.midMessage = n < size; err == nil && n < size {
		return io.ErrUnexpectedEOF
	}
	return err
}

// Write sends scrubbed bytes to the client.
func (s *session) Write(p []byte) (int, error) {
	n, err := s.client.conn.Write(p)
	if s.relayed += int64(n); err != nil {
		s.client.midMessage = n > 0
		return n, errClientGone
	}
	return n, nil
}

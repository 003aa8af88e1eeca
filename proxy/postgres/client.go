package postgres

import (
	"crypto/rand"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"io"
	"maps"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/leasegate/leasegate/internal/config"
	"github.com/leasegate/leasegate/internal/netconn"
	"github.com/leasegate/leasegate/lease"
)

const (
	// The codes that stand where a startup packet has its version.
	cancelCode = 1234<<16 | 5678
	sslCode    = 1234<<16 | 5679
	gssCode    = 1234<<16 | 5680

	lengthSize = 4
	// maxStartup is PostgreSQL's own limit.
	maxStartup  = 10_000
	maxPassword = 1024

	// farewellPatience is how long a client gets to hear why its connection ends.
	farewellPatience = 500 * time.Millisecond
)

// sessionSettings are the startup parameters that go upstream. SET could change each of them anyway.
var sessionSettings = []string{
	"application_name", "bytea_output", "client_encoding", "client_min_messages", "datestyle",
	"default_transaction_isolation", "default_transaction_read_only", "extra_float_digits", "geqo",
	"idle_in_transaction_session_timeout", "intervalstyle", "jit", "lock_timeout", "search_path",
	"standard_conforming_strings", "statement_timeout", "timezone",
}

// interrupt fails the reads and writes of a connection, including those under way.
func interrupt(conn net.Conn) { _ = conn.SetDeadline(netconn.LongAgo) }

// cancelKey names a session to a cancel request. The process ID is the database's,
// because clients compare it with the sender of a notification. The secret is the gateway's.
type cancelKey struct {
	pid    uint32
	secret [4]byte
}

func newCancelKey(pid uint32) cancelKey {
	key := cancelKey{pid: pid}
	_, _ = rand.Read(key.secret[:]) // never fails
	return key
}

// client is the side that holds a lease. It is never read ahead, so no byte sent
// before TLS began can pass for one sent after.
type client struct {
	conn net.Conn
	// midMessage says that it has been sent part of a message, and so can be sent no other.
	midMessage bool
	refused    bool

	lease      lease.ID
	session    string
	parameters map[string]string
}

// handshake runs up to the client's password, or returns the key of the session that it wants cancelled.
func (c *client) handshake(security *tls.Config) (*cancelKey, *failure) {
	var askedSSL, askedGSS bool
	for {
		packet, err := c.readPacket(maxStartup)
		if err != nil || len(packet) < 4 {
			return nil, malformed
		}
		switch code := binary.BigEndian.Uint32(packet); {
		case code == cancelCode:
			var request pgproto3.CancelRequest
			if request.Decode(packet) != nil || len(request.SecretKey) != len(cancelKey{}.secret) {
				return nil, malformed
			}
			return &cancelKey{request.ProcessID, [4]byte(request.SecretKey)}, nil
		case code == sslCode && !askedSSL:
			askedSSL, err = true, c.answerEncryption(security)
		case code == gssCode && !askedGSS:
			askedGSS, err = true, c.answerEncryption(nil)
		case code>>16 != pgproto3.ProtocolVersion30>>16:
			return nil, unknownProtocol
		case security != nil && !askedSSL:
			return nil, tlsRequired
		default:
			return nil, c.start(packet)
		}
		if err != nil {
			return nil, malformed
		}
	}
}

// readPacket reads a length, and returns what it measures.
func (c *client) readPacket(limit uint32) ([]byte, error) {
	var length uint32
	if err := binary.Read(c.conn, binary.BigEndian, &length); err != nil {
		return nil, err
	}
	if length < lengthSize || length > limit {
		return nil, errors.New("the length is out of bounds")
	}
	packet := make([]byte, length-lengthSize)
	_, err := io.ReadFull(c.conn, packet)
	return packet, err
}

func (c *client) answerEncryption(security *tls.Config) error {
	if security == nil {
		_, err := io.WriteString(c.conn, "N")
		return err
	}
	_, err := io.WriteString(c.conn, "S")
	secured := tls.Server(c.conn, security)
	if c.conn = secured; err != nil {
		return err
	}
	return secured.Handshake()
}

// start reads the startup packet, and then asks for the password.
func (c *client) start(packet []byte) *failure {
	newer := binary.BigEndian.Uint32(packet) != pgproto3.ProtocolVersion30
	binary.BigEndian.PutUint32(packet, pgproto3.ProtocolVersion30) // every 3.x has the same layout
	var startup pgproto3.StartupMessage
	if startup.Decode(packet) != nil {
		return malformed
	}
	extensions, f := c.takeParameters(startup.Parameters)
	if f != nil {
		return f
	}
	var replies []pgproto3.BackendMessage
	if newer || extensions != nil {
		replies = append(replies, &pgproto3.NegotiateProtocolVersion{NewestMinorProtocol: pgproto3.ProtocolVersion30, UnrecognizedOptions: extensions})
	}
	if c.send(append(replies, &pgproto3.AuthenticationCleartextPassword{})...) != nil {
		return malformed
	}
	return c.readPassword()
}

// takeParameters keeps the parameters that may go upstream, and returns the protocol extensions that were asked for.
func (c *client) takeParameters(asked map[string]string) (extensions []string, _ *failure) {
	c.parameters = map[string]string{}
	for written, value := range asked {
		switch name := strings.ToLower(written); {
		case slices.Contains(sessionSettings, name):
			c.parameters[name] = value
		case strings.HasPrefix(name, "_pq_."):
			extensions = append(extensions, written)
		case name == "user", name == "database", value == "":
		case name == "replication" && slices.Contains([]string{"false", "off", "no", "0"}, value):
		default:
			return nil, parameterRefused(written)
		}
	}
	return extensions, nil
}

// readPassword reads a lease's ID, which a comma and its session token may follow.
func (c *client) readPassword() *failure {
	var kind [1]byte
	if _, err := io.ReadFull(c.conn, kind[:]); err != nil || kind[0] != 'p' {
		return malformed
	}
	var message pgproto3.PasswordMessage
	if packet, err := c.readPacket(maxPassword); err != nil || message.Decode(packet) != nil {
		return malformed
	}
	id, session, _ := strings.Cut(message.Password, ",")
	c.lease, c.session = lease.ID(id), session
	maps.DeleteFunc(c.parameters, func(_, value string) bool { return strings.Contains(value, id) })
	return nil
}

// SessionToken returns the one that came with the password.
func (c *client) SessionToken(*config.Service) string { return c.session }

// TransactionValue fails, since SQL is not read.
func (c *client) TransactionValue(*config.Service) (float64, error) {
	return 0, errors.New("a database connection states no value")
}

// send writes messages all at once.
func (c *client) send(messages ...pgproto3.BackendMessage) (err error) {
	var wire []byte
	for _, message := range messages {
		if wire, err = message.Encode(wire); err != nil {
			return err
		}
	}
	_, err = c.conn.Write(wire)
	return err
}

// refuse says why the connection ends.
func (c *client) refuse(f *failure) {
	_ = c.conn.SetDeadline(time.Now().Add(farewellPatience))
	c.refused = !c.midMessage && c.send(f.message()) == nil
}

// close lets a refused client hang up first, since closing with input unread
// would reset the connection and could lose the refusal.
func (c *client) close() {
	if c.refused && netconn.CloseWrite(c.conn) == nil {
		_, _ = io.CopyN(io.Discard, c.conn, maxStartup)
	}
	_ = c.conn.Close()
}

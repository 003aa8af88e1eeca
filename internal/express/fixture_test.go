package express

import (
	"bufio"
	"io"
	"log"
	"net"
	"net/http"
	"testing"
	"time"
)

// server is an express server or, for comparison, net/http's alone.
type server interface {
	Serve(net.Listener) error
	Close() error
}

func newGeneral(handler http.HandlerFunc) *http.Server {
	return &http.Server{
		Handler: handler, ErrorLog: log.New(io.Discard, "", 0),
		ReadHeaderTimeout: time.Minute, IdleTimeout: time.Hour, MaxHeaderBytes: 128 << 10,
	}
}

func listen(t testing.TB) net.Listener {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	ok(t, err)
	return l
}

func serve(t testing.TB, s server, l net.Listener) (addr string) {
	go func() { _ = s.Serve(l) }()
	t.Cleanup(func() { s.Close() })
	return l.Addr().String()
}

// patient returns a server to which no test's bytes come late, however busy the machine.
func patient(general *http.Server) *Server {
	s := New(general)
	s.patience = time.Minute
	return s
}

func start(t testing.TB, handler http.HandlerFunc) (addr string) {
	return serve(t, patient(newGeneral(handler)), listen(t))
}

// client writes bytes, and reads replies.
type client struct {
	testing.TB
	net.Conn
	replies *bufio.Reader
}

func dial(t testing.TB, addr string) *client {
	conn, err := net.Dial("tcp", addr)
	ok(t, err)
	return newClient(t, conn)
}

// adopted returns a client that no buffer parts from its server: each write is read by itself.
func adopted(t testing.TB, s *Server) *client {
	t.Cleanup(func() { s.Close() })
	near, far := net.Pipe()
	s.Adopt(far)
	return newClient(t, near)
}

func newClient(t testing.TB, conn net.Conn) *client {
	t.Cleanup(func() { conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(30 * time.Second)) // fails on a pipe that the server has closed
	return &client{t, conn, bufio.NewReader(conn)}
}

func (c *client) send(text string) *client {
	_, err := io.WriteString(c.Conn, text)
	ok(c.TB, err)
	return c
}

func (c *client) reply() (*http.Response, string) {
	c.Helper()
	reply, err := http.ReadResponse(c.replies, nil)
	ok(c.TB, err)
	body, err := io.ReadAll(reply.Body)
	ok(c.TB, err)
	return reply, string(body)
}

func (c *client) expect(want string) {
	c.Helper()
	if _, body := c.reply(); body != want {
		c.Errorf("got %.200q, want %.200q", body, want)
	}
}

func (c *client) expectEnd() {
	c.Helper()
	if rest, err := io.ReadAll(c.replies); len(rest) > 0 || err != nil {
		c.Errorf("got %q and %v, want the connection closed", rest, err)
	}
}

const get = "GET / HTTP/1.1\r\nHost: h\r\n\r\n"

func serverOf(w http.ResponseWriter) string {
	if _, isOurs := w.(*response); isOurs {
		return "express"
	}
	return "general"
}

// echo answers with the server that took the request, and the request's body.
func echo(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	_, _ = io.WriteString(w, serverOf(w)+string(body))
}

// lines is a log that can be waited on.
type lines chan string

func (l lines) Write(p []byte) (int, error) {
	l <- string(p)
	return len(p), nil
}

func ok(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

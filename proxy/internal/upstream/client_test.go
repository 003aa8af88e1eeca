//go:build unix

package upstream

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"
)

type quietCaller struct{ ctx context.Context }

func (c quietCaller) Context() context.Context { return c.ctx }
func (quietCaller) Inform(int, http.Header)    {}

func clientOf(t *testing.T, server *httptest.Server, adjust ...func(*Options)) *Client {
	t.Helper()
	t.Cleanup(server.Close)
	address, _ := url.Parse(server.URL)
	options := Options{URL: address, TLS: &tls.Config{}, ConnectTimeout: time.Minute, HeaderTimeout: time.Minute, MaxWaiting: 100}
	if server.TLS != nil {
		options.TLS.RootCAs = server.Client().Transport.(*http.Transport).TLSClientConfig.RootCAs
	}
	for _, f := range adjust {
		f(&options)
	}
	client := New(options)
	t.Cleanup(client.Close)
	return client
}

func call(t *testing.T, client *Client, method string) (body string, _ error) {
	req := &http.Request{Method: method, URL: client.options.URL, Header: http.Header{"Idempotency-Key": {"1"}}}
	reply, err := client.Do(&Trip{Caller: quietCaller{t.Context()}, Idempotent: method == http.MethodGet}, req)
	if err != nil {
		return "", err
	}
	defer reply.Body.Close()
	text, err := io.ReadAll(reply.Body)
	return string(text), err
}

func mustCall(t *testing.T, client *Client, method, want string) {
	t.Helper()
	if got, err := call(t, client, method); got != want || err != nil {
		t.Fatalf("%s: got %q, %v; want %q", method, got, err, want)
	}
}

func ok(body string) string {
	return "HTTP/1.1 200 OK\r\nContent-Length: " + string(rune('0'+len(body))) + "\r\n\r\n" + body
}

// scripted runs a test with and without TLS. The first connection follows the
// script, once its first request has come, and any other is answered "fresh".
func scripted(t *testing.T, script func(net.Conn, *bufio.Reader), test func(*testing.T, *Client)) {
	for name, start := range map[string]func(http.Handler) *httptest.Server{"plain": httptest.NewServer, "tls": httptest.NewTLSServer} {
		t.Run(name, func(t *testing.T) {
			var begun atomic.Bool
			test(t, clientOf(t, start(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				if begun.Swap(true) {
					_, _ = io.WriteString(w, "fresh")
					return
				}
				conn, buffered, _ := http.NewResponseController(w).Hijack()
				defer conn.Close()
				script(conn, buffered.Reader)
			}))))
		})
	}
}

func TestConnectionIsKept(t *testing.T) {
	scripted(t, func(conn net.Conn, requests *bufio.Reader) {
		for err := error(nil); err == nil; _, err = http.ReadRequest(requests) {
			_, _ = io.WriteString(conn, ok("kept"))
		}
	}, func(t *testing.T, client *Client) {
		mustCall(t, client, http.MethodPost, "kept")
		_ = client.pool.idle[0].socket.SetDeadline(time.Unix(1, 0)) // as after any pause
		mustCall(t, client, http.MethodPost, "kept")
		client.pool.sweep()
		mustCall(t, client, http.MethodPost, "kept")
		client.pool.sweep()
		client.pool.sweep()
		mustCall(t, client, http.MethodPost, "fresh")
	})
}

func TestSurplusReplyGoesToNoOne(t *testing.T) {
	scripted(t, func(conn net.Conn, requests *bufio.Reader) {
		_, _ = io.WriteString(conn, ok("first")+ok("surplus"))
		_, _ = io.Copy(io.Discard, requests)
	}, func(t *testing.T, client *Client) {
		mustCall(t, client, http.MethodGet, "first")
		mustCall(t, client, http.MethodGet, "fresh")
	})
}

func TestConnectionSpoiledWhileIdleIsNotUsed(t *testing.T) {
	for name, spoil := range map[string]func(net.Conn){
		"closed": func(conn net.Conn) { conn.Close() },
		"dirty":  func(conn net.Conn) { _, _ = io.WriteString(conn, ok("late")) },
	} {
		t.Run(name, func(t *testing.T) {
			conns := make(chan net.Conn)
			scripted(t, func(conn net.Conn, requests *bufio.Reader) {
				_, _ = io.WriteString(conn, ok("first"))
				conns <- conn
				_, _ = io.Copy(io.Discard, requests)
			}, func(t *testing.T, client *Client) {
				mustCall(t, client, http.MethodPost, "first")
				spoil(<-conns)
				awaitReadable(t, client.pool.idle[0])
				mustCall(t, client, http.MethodPost, "fresh")
			})
		})
	}
}

func TestOnlyAnIdempotentRequestIsResent(t *testing.T) {
	dieUnderSecond := func(conn net.Conn, requests *bufio.Reader) {
		_, _ = io.WriteString(conn, ok("first"))
		_, _ = http.ReadRequest(requests)
	}
	for _, throughTransport := range []bool{false, true} {
		for method, want := range map[string]string{http.MethodGet: "fresh", http.MethodPost: ""} {
			scripted(t, dieUnderSecond, func(t *testing.T, client *Client) {
				client.prefersHTTP2.Store(throughTransport)
				mustCall(t, client, method, "first")
				if got, err := call(t, client, method); got != want || (err == nil) != (want != "") {
					t.Errorf("%s: got %q, %v; want %q", method, got, err, want)
				}
			})
		}
	}
}

func TestBadHeadsAreRefused(t *testing.T) {
	for _, head := range []string{
		"HTTP/1.1 200 OK\r\nX: " + strings.Repeat("x", 2*maxHeaderBytes) + "\r\n\r\n",
		strings.Repeat("HTTP/1.1 102 Processing\r\n\r\n", maxHeaderBytes/20) + ok("late"),
		"HTTP/1.1 099 Odd\r\nContent-Length: 0\r\n\r\n",
		"HTTP/1.1 200 OK\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\nab",
	} {
		for _, throughTransport := range []bool{false, true} {
			scripted(t, func(conn net.Conn, _ *bufio.Reader) { _, _ = io.WriteString(conn, head) }, func(t *testing.T, client *Client) {
				client.prefersHTTP2.Store(throughTransport)
				if _, err := call(t, client, http.MethodGet); err == nil {
					t.Errorf("%.40q was accepted", head)
				}
			})
		}
	}
}

func TestWaitingIsCapped(t *testing.T) {
	arrived, release := make(chan bool, 2), make(chan bool)
	client := clientOf(t, httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		arrived <- true
		<-release
	})), func(o *Options) { o.MaxWaiting = 1 })
	first := make(chan error)
	go func() {
		_, err := call(t, client, http.MethodGet)
		first <- err
	}()
	<-arrived
	if _, err := call(t, client, http.MethodGet); !errors.Is(err, ErrBusy) {
		t.Errorf("over the cap: %v", err)
	}
	close(release)
	if err := <-first; err != nil {
		t.Error(err)
	}
	mustCall(t, client, http.MethodGet, "")
}

// droppable is a connection that can go silent, like one that a load balancer has forgotten.
type droppable struct {
	net.Conn
	dropped *atomic.Bool
}

func (c droppable) Write(p []byte) (int, error) {
	if c.dropped.Load() {
		return len(p), nil
	}
	return c.Conn.Write(p)
}

type balancer struct {
	net.Listener
	latest atomic.Pointer[atomic.Bool]
}

func (b *balancer) Accept() (net.Conn, error) {
	conn, err := b.Listener.Accept()
	b.latest.Store(new(atomic.Bool))
	return droppable{conn, b.latest.Load()}, err
}

func TestSilentHTTP2ConnectionIsReplaced(t *testing.T) {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { _, _ = io.WriteString(w, r.Proto) }))
	front := &balancer{Listener: server.Listener}
	server.Listener, server.EnableHTTP2 = front, true
	server.StartTLS()
	client := clientOf(t, server, func(o *Options) { o.PingAfter = time.Second })
	client.prefersHTTP2.Store(true)
	mustCall(t, client, http.MethodGet, "HTTP/2.0")

	front.latest.Load().Store(true)
	if _, err := call(t, client, http.MethodGet); errors.Is(err, ErrTimeout) {
		t.Fatal("only the header timeout noticed the dead connection")
	}
	mustCall(t, client, http.MethodGet, "HTTP/2.0")
}

// awaitReadable waits until bytes or a close have reached a connection, and leaves them there.
func awaitReadable(t *testing.T, c *conn) {
	t.Helper()
	_ = c.socket.SetDeadline(time.Now().Add(time.Minute))
	err := c.socket.raw.Read(func(fd uintptr) bool {
		_, _, err := syscall.Recvfrom(int(fd), make([]byte, 1), syscall.MSG_PEEK)
		return !errors.Is(err, syscall.EAGAIN)
	})
	if err != nil {
		t.Fatal(err)
	}
}

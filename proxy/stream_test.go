package proxy_test

import (
	"bufio"
	"context"
	"fmt"
	"hash/crc32"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/coder/websocket"

	"github.com/leasegate/leasegate/crp"
	"github.com/leasegate/leasegate/internal/testenv"
	"github.com/leasegate/leasegate/proxy"
)

func (f *fixture) expect(stream io.Reader, want string) {
	f.Helper()
	got := make([]byte, len(want))
	_, err := io.ReadFull(stream, got)
	f.must(err)
	same(f, "from the stream", string(got), want)
}

// eventSource returns an upstream that streams whatever is sent on the channel.
func eventSource() (http.HandlerFunc, chan<- string) {
	events := make(chan string)
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		for {
			flush(w)
			select {
			case event := <-events:
				if event == "" {
					return
				}
				_, _ = io.WriteString(w, event)
			case <-r.Context().Done():
				return
			}
		}
	}, events
}

func TestEachEventArrivesAtOnce(t *testing.T) {
	source, events := eventSource()
	onEveryWire(t, setup{upstream: source}, func(f *fixture) {
		stream := f.open(f.request(http.MethodGet, "/sse", nil)).Body
		for _, event := range []string{": ping\n", "event: endpoint\ndata: /v2/messages?s=1\n\n", "data: 1\n\n", "data: half"} {
			events <- event
			f.expect(stream, strings.Replace(event, "/v2", f.handle.ProxyBaseURL, 1))
		}
		events <- ""
		_, err := io.ReadAll(stream)
		f.must(err)
	})
}

func TestStreamOutlivesTimeoutsAndIsRenewed(t *testing.T) {
	t.Parallel()
	for _, w := range []wire{direct, general, bothH2} {
		t.Run(w.name, func(t *testing.T) {
			t.Parallel()
			source, events := eventSource()
			f := start(t, w, setup{upstream: source, service: "timeouts: {headers: 3s, connect: 3s}"})
			f.handle = f.gateway.Use(t, crp.UseParams{Service: "api", TTL: new(int64(4))})
			expiry := f.handle.Lease.ExpiresAt
			stream := f.open(f.request(http.MethodGet, "/", nil)).Body
			_, err := f.gateway.Client().Renew(t.Context(), crp.LeaseParams{LeaseID: f.handle.Lease.ID, TTL: new(int64(600))})
			f.must(err)
			time.Sleep(time.Until(expiry) + 1500*time.Millisecond)
			events <- "data: late\n\n"
			f.expect(stream, "data: late\n\n")
		})
	}
}

// echo sends each line of a request back as it comes.
func echo(w http.ResponseWriter, r *http.Request) {
	_ = http.NewResponseController(w).EnableFullDuplex()
	w.Header().Set("Content-Type", r.Header.Get("Content-Type"))
	flush(w)
	for lines := bufio.NewScanner(r.Body); lines.Scan(); flush(w) {
		fmt.Fprintln(w, lines.Text())
	}
}

func TestFullDuplex(t *testing.T) {
	onEveryWire(t, setup{upstream: echo}, func(f *fixture) {
		for _, method := range []string{http.MethodPost, http.MethodPut} {
			body, say := io.Pipe()
			stream := f.open(f.request(method, "/", body)).Body
			for _, line := range []string{"one\n", "two\n"} {
				_, _ = io.WriteString(say, line)
				f.expect(stream, line)
			}
			say.Close()
			_, err := io.ReadAll(stream)
			f.must(err)
		}
	})
}

func TestGRPC(t *testing.T) {
	const message = "\x00\x00\x00\x00\x03hi\n"
	server := setup{routes: []string{"POST /chat.Chat/*"}, upstream: func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.ProtoMajor != 2 || r.Header.Get("Te") != "trailers" || r.Header.Get(proxy.LeaseHeader) != "":
			w.WriteHeader(http.StatusBadRequest)
		case r.URL.Path == "/v2/chat.Chat/Talk":
			echo(w, r)
			w.Header().Set(http.TrailerPrefix+"Grpc-Status", "0")
		case r.URL.Path == "/v2/chat.Chat/Crash":
			panic(http.ErrAbortHandler)
		default:
			w.Header().Set("Content-Type", "application/grpc")
			w.Header().Set("Grpc-Status", "12")
			w.Header()["Content-Length"] = nil
		}
	}}
	for _, w := range []wire{{name: "h2c", callerH2: true}, bothH2} {
		f := start(t, w, server)
		call := func(method string) (*http.Response, io.WriteCloser) {
			body, say := io.Pipe()
			t.Cleanup(func() { say.Close() })
			req := f.request(http.MethodPost, "", body, "Content-Type: application/grpc", "Te: trailers", "leasegate-lease: "+f.handle.Lease.ID)
			req.URL = &url.URL{Scheme: "http", Host: req.URL.Host, Path: method}
			return f.open(req), say
		}
		reply, say := call("/chat.Chat/Talk")
		_, _ = io.WriteString(say, message)
		f.expect(reply.Body, message)
		say.Close()
		same(f, "status", f.read(reply).Trailer.Get("Grpc-Status"), "0")

		// A length of zero that no header states is a stream that ended with its headers.
		reply, _ = call("/chat.Chat/Unknown")
		same(f, "trailers only", fmt.Sprint(reply.Header["Grpc-Status"], reply.Header["Content-Length"], reply.ContentLength), "[12] [] 0")
		reply, _ = call("/chat.Chat/Crash")
		f.refused(f.read(reply), http.StatusBadGateway, "upstream_broken")
		reply, _ = call("/admin.Admin/Drop")
		f.refused(f.read(reply), http.StatusForbidden, "")
	}
}

// chat answers each WebSocket message with itself and the request's credential.
func chat(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Set-Cookie", "a=b")
	conn, err := websocket.Accept(w, r, &websocket.AcceptOptions{Subprotocols: []string{"chat"}, CompressionMode: websocket.CompressionContextTakeover})
	if err != nil {
		return
	}
	defer func() { _ = conn.CloseNow() }()
	for {
		kind, text, err := conn.Read(context.Background())
		if err != nil || conn.Write(context.Background(), kind, append(text, r.Header.Get("Authorization")...)) != nil {
			return
		}
	}
}

func (f *fixture) dialWebSocket() *websocket.Conn {
	conn, reply, err := websocket.Dial(f.Context(), f.handle.ProxyBaseURL+"/chat",
		&websocket.DialOptions{Subprotocols: []string{"chat"}, CompressionMode: websocket.CompressionContextTakeover})
	f.must(err)
	f.Cleanup(func() { _ = conn.CloseNow() })
	same(f, "handshake", fmt.Sprint(conn.Subprotocol(), reply.Header["Set-Cookie"]), "chat[]")
	return conn
}

func TestWebSocket(t *testing.T) {
	onEveryWire(t, setup{upstream: chat}, func(f *fixture) {
		conn := f.dialWebSocket()
		for _, text := range []string{"hello", strings.Repeat("long", 5000)} {
			f.must(conn.Write(f.Context(), websocket.MessageText, []byte(text)))
			_, got, err := conn.Read(f.Context())
			f.must(err)
			same(f, "message", string(got), text+"Bearer "+masked(token(1)))
		}
		f.must(conn.Close(websocket.StatusNormalClosure, ""))
		same(f, "scrubbed", f.outcome(1).Scrubbed, 2)

		conn = f.dialWebSocket()
		f.revoke()
		if _, _, err := conn.Read(f.Context()); err == nil {
			f.Error("the socket outlived its lease")
		}
	})
}

func TestWebSocketFrameSentWithTheHandshake(t *testing.T) {
	f := start(t, direct, setup{upstream: chat})
	conn, replies := f.dial("GET $P/ HTTP/1.1\r\nHost: gateway\r\nConnection: keep-alive, Upgrade\r\nUpgrade: WebSocket\r\n" +
		"Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\n\r\n\x81\x82\x00\x00\x00\x00hi")
	reply, err := http.ReadResponse(replies, nil)
	f.must(err)
	same(f, "status", reply.StatusCode, http.StatusSwitchingProtocols)
	f.must(conn.(interface{ CloseWrite() error }).CloseWrite())
	_, _ = replies.Discard(2)
	f.expect(replies, "hiBearer ")
}

func TestUnaskedUpgradeIsRefused(t *testing.T) {
	for _, w := range []wire{direct, general, {tls: true, egress: true}} {
		f := start(t, w, setup{upstream: func(w http.ResponseWriter, _ *http.Request) {
			conn, _, _ := http.NewResponseController(w).Hijack()
			defer conn.Close()
			_, _ = io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: upgrade\r\nUpgrade: h2c\r\n\r\n")
		}})
		for _, asked := range []string{"h2c", "websocket"} {
			f.refused(f.get("/", "Connection: upgrade", "Upgrade: "+asked), http.StatusBadGateway, "")
		}
	}
}

func flood(w http.ResponseWriter, _ *http.Request) {
	for err := error(nil); err == nil; {
		_, err = w.Write(make([]byte, 64<<10))
	}
}

func TestRevocationEndsWhateverIsWaiting(t *testing.T) {
	arrived, ended := make(chan bool, 3), make(chan bool, 3)
	onEveryWire(t, setup{upstream: func(w http.ResponseWriter, r *http.Request) {
		defer func() { ended <- true }()
		switch r.URL.Path {
		case "/v2/flood":
			flood(w, r)
		case "/v2/idle":
			flush(w)
		default:
			arrived <- true
		}
		<-r.Context().Done()
	}}, func(f *fixture) {
		idle := f.open(f.request(http.MethodGet, "/idle", nil))
		unread := f.open(f.request(http.MethodGet, "/flood", nil))
		time.Sleep(200 * time.Millisecond) // lets the flood fill every buffer; the test holds either way
		go func() {
			<-arrived
			f.revoke()
		}()
		f.refused(f.get("/thinking"), http.StatusForbidden, "lease_ended")
		for range 3 {
			<-ended
		}
		f.outcome(3) // while the flood is still unread
		for _, reply := range []*http.Response{idle, unread} {
			if _, err := io.Copy(io.Discard, reply.Body); err == nil {
				f.Error("a stream that was cut off looks complete")
			}
		}
	})
}

func TestRevocationEndsAWaitForANewToken(t *testing.T) {
	t.Parallel()
	onBothServers(t, func(t *testing.T, on wire) {
		var minted, givenUp atomic.Bool
		stuck := make(chan bool, 1)
		provider := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if _, _ = io.Copy(io.Discard, r.Body); minted.Swap(true) {
				stuck <- true
				select {
				case <-r.Context().Done():
					givenUp.Store(true)
				case <-t.Context().Done():
				}
			}
			w.Header().Set("Content-Type", "application/json")
			fmt.Fprintf(w, `{"access_token": %q, "token_type": "Bearer", "expires_in": 3600}`, token(1))
		}))
		t.Cleanup(provider.Close)
		f := start(t, on, setup{upstream: rejectFirstToken, credential: fmt.Sprintf(
			"{type: client_credentials, token_url: %q, client_id: agent, client_secret: %s}", provider.URL, secretFile(t, "root-secret"))})
		_, replies := f.dial("GET $P/ HTTP/1.1\r\nHost: gateway\r\n\r\n")
		<-stuck
		f.revoke()
		_, err := io.ReadAll(replies)
		f.must(err)
		same(f, "the outcome", f.outcome(1).Reason, "lease_revoked")
		same(f, "the call lasted as long as the mint", givenUp.Load(), false)
	})
}

func TestCallerThatLeavesEndsItsRequest(t *testing.T) {
	arrived, ended := make(chan bool), make(chan bool)
	onEveryWire(t, setup{upstream: func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/v2/stream" {
			flush(w)
		}
		arrived <- true
		<-r.Context().Done()
		ended <- true
	}}, func(f *fixture) {
		for _, target := range []string{"/thinking", "/stream"} {
			ctx, leave := context.WithCancel(f.Context())
			go func() { _, _ = f.client.Do(f.request(http.MethodGet, target, nil).WithContext(ctx)) }()
			<-arrived
			leave()
			<-ended
		}
	})
}

func TestBrokenReplyLooksBroken(t *testing.T) {
	onEveryWire(t, setup{upstream: func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/v2/sized" {
			w.Header().Set("Content-Length", "100")
		}
		_, _ = io.WriteString(w, "partial")
		flush(w)
		panic(http.ErrAbortHandler)
	}}, func(f *fixture) {
		for _, target := range []string{"/sized", "/chunked"} {
			reply, err := f.client.Do(f.request(http.MethodGet, target, nil))
			if err == nil {
				_, err = io.ReadAll(reply.Body)
			}
			if err == nil && reply.StatusCode == http.StatusOK {
				f.Errorf("%s looks complete", target)
			}
		}
	})
}

func TestBrokenUploadLooksBroken(t *testing.T) {
	arrived, results := make(chan bool), make(chan error)
	onEveryWire(t, setup{upstream: func(_ http.ResponseWriter, r *http.Request) {
		arrived <- true
		_, err := io.ReadAll(r.Body)
		results <- err
	}}, func(f *fixture) {
		conn, _ := f.dial("PUT $P/ HTTP/1.1\r\nHost: gateway\r\nTransfer-Encoding: chunked\r\n\r\n4\r\nhalf\r\n")
		<-arrived
		conn.Close()
		if <-results == nil {
			f.Error("the upload looks complete")
		}
	})
}

func noise(size int64) io.Reader { return io.LimitReader(rand.NewChaCha8([32]byte{}), size) }

func checksum(r io.Reader) string {
	sum := crc32.NewIEEE()
	n, err := io.Copy(sum, r)
	return fmt.Sprint(n, sum.Sum32(), err)
}

func TestLargeTransfersStream(t *testing.T) {
	down, up := int64(15<<20), int64(8<<20)
	if testenv.IsSlow() {
		down, up = 150<<20, 80<<20
	}
	for _, w := range []wire{direct, general, bothH2} {
		f := start(t, w, setup{upstream: func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("X-Sum", checksum(r.Body))
			_, _ = io.Copy(w, noise(down))
		}})
		reply := f.open(f.request(http.MethodPut, "/", noise(up)))
		same(f, "up", reply.Header.Get("X-Sum"), checksum(noise(up)))
		same(f, "down", checksum(reply.Body), checksum(noise(down)))
	}
}

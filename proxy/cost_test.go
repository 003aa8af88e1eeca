package proxy_test

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/gorilla/mux"

	"github.com/leasegate/leasegate/crp"
	"github.com/leasegate/leasegate/internal/testenv"
)

// cannedUpstream answers each request with the same bytes. It allocates nothing
// for a request and little for a connection, so what is measured is the gateway.
func cannedUpstream(t testing.TB, reply string) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	wire := []byte(reply)
	serve := func(conn net.Conn) {
		defer conn.Close()
		for buffer := make([]byte, 2048); ; {
			n, err := conn.Read(buffer)
			if err != nil {
				return
			}
			if bytes.HasSuffix(buffer[:n], []byte("\r\n\r\n")) {
				_, _ = conn.Write(wire)
			}
		}
	}
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go serve(conn)
		}
	}()
	return "http://" + listener.Addr().String()
}

func leaseOn(t testing.TB, upstream string) string {
	credential := "credential: {type: oauth_bearer, secret: " + secretFile(t, strings.Repeat("eyJhbGciOi", 79)+"JSUzI1NiJ9") + "}"
	gateway := startGateway(t, service("api", upstream, credential))
	return gateway.Use(t, crp.UseParams{Service: "api", Limits: &crp.Limits{Routes: []string{"GET /items/**"}}}).ProxyBaseURL
}

// ask opens a connection, and returns it with the request that it has sent.
func ask(t testing.TB, base string) (net.Conn, []byte) {
	address, _ := url.Parse(base)
	conn, err := net.Dial("tcp", address.Host)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	request := fmt.Appendf(nil, "GET %s/items/7 HTTP/1.1\r\nHost: %s\r\n\r\n", address.Path, address.Host)
	_, _ = conn.Write(request)
	return conn, request
}

func memoryInUse() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int(stats.HeapInuse + stats.StackInuse)
}

func TestIdleStreamsAreSmall(t *testing.T) {
	streams := 200
	if testenv.IsSlow() {
		streams = 4000 // each takes four of this process's descriptors
	}
	base := leaseOn(t, cannedUpstream(t, "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n9\r\ndata: 1\n\n\r\n"))
	before := memoryInUse()
	for range streams {
		conn, _ := ask(t, base)
		reply, err := http.ReadResponse(bufio.NewReader(conn), nil)
		if err != nil || reply.StatusCode != http.StatusOK {
			t.Fatal(reply, err)
		}
		_, _ = reply.Body.Read(make([]byte, 9))
	}
	each := (memoryInUse() - before) / streams
	t.Logf("%d bytes for each of %d streams", each, streams)
	if each > 100_000 {
		t.Error("that is over 100 kB")
	}
}

type bufferPool struct{ sync.Pool }

func (p *bufferPool) Put(buffer []byte) { p.Pool.Put(&buffer) }

func (p *bufferPool) Get() []byte {
	if buffer, ok := p.Pool.Get().(*[]byte); ok {
		return *buffer
	}
	return make([]byte, 32<<10)
}

// bareProxy sets one header and checks nothing.
func bareProxy(t testing.TB, upstream string) string {
	address, _ := url.Parse(upstream)
	authorization := "Bearer " + strings.Repeat("x", 800)
	router := mux.NewRouter()
	router.PathPrefix("/").Handler(&httputil.ReverseProxy{
		BufferPool: new(bufferPool),
		Transport:  &http.Transport{MaxIdleConnsPerHost: 512},
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(address)
			r.Out.Header.Set("Authorization", authorization)
		},
	})
	server := httptest.NewServer(router)
	t.Cleanup(server.Close)
	return server.URL
}

// BenchmarkWarmRequest sends one request at a time, with routes, scrubbing and the audit log on.
func BenchmarkWarmRequest(b *testing.B) {
	body := strings.Repeat(`{"id":7,"name":"an item"}`, 41)[:1023] + "\x00"
	upstream := cannedUpstream(b, "HTTP/1.1 200 OK\r\nServer: canned\r\nDate: Sat, 02 Jan 2027 09:00:00 GMT\r\n"+
		"Content-Type: application/json\r\nContent-Length: 1024\r\nConnection: keep-alive\r\n\r\n"+body)
	for _, proxy := range []struct {
		name  string
		start func(testing.TB, string) string
	}{{"leasegate", leaseOn}, {"bare", bareProxy}} {
		b.Run(proxy.name, func(b *testing.B) {
			conn, request := ask(b, proxy.start(b, upstream))
			first, _ := bufio.NewReader(conn).ReadBytes(0)
			b.ReportAllocs()
			for b.Loop() {
				_, _ = conn.Write(request)
				if _, err := io.ReadFull(conn, first); err != nil || !bytes.HasPrefix(first, []byte("HTTP/1.1 200")) {
					b.Fatalf("%s: %v", first, err)
				}
			}
		})
	}
}

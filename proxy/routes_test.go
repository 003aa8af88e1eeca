package proxy_test

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/url"
	"path"
	"regexp"
	"strings"
	"testing"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
)

func TestDotSegmentsAndTraceAreRefused(t *testing.T) {
	record, _ := recorder()
	onEveryWire(t, setup{upstream: record}, func(f *fixture) {
		for _, target := range []string{"/ok/../admin", "/ok/%2e%2e/admin", "/ok/..%2fadmin", "/ok/..;/admin", `/ok/..\admin`, "//other.example/x", "/a#b", "/?a#b"} {
			f.refused(f.get(target), http.StatusBadRequest, "")
		}
		for _, method := range []string{http.MethodTrace, "TRACK"} {
			f.refused(f.send(f.request(method, "/", nil)), http.StatusMethodNotAllowed, "")
		}
		same(f, "requests upstream", f.reached.Load(), 0)
	})
}

var (
	matrixParameter = regexp.MustCompile(`;[^/]*`)
	lookalikes      = strings.NewReplacer(`\`, "/", "\uff0e", ".", "\uff0f", "/", "\xc0\xae", ".", "\xc0\xaf", "/")
)

// readings returns the places that servers of every known laxity resolve a path to.
func readings(escaped string) (resolved []string) {
	for range 4 {
		for _, p := range []string{escaped, lookalikes.Replace(escaped)} {
			cut := p[:strings.IndexAny(p+"?", "?#\x00")]
			resolved = append(resolved, path.Clean(p), path.Clean(cut), path.Clean(matrixParameter.ReplaceAllString(p, "")))
		}
		if decoded, err := url.PathUnescape(escaped); err == nil {
			escaped = decoded
		}
	}
	return resolved
}

func TestNoSpellingLeavesTheLease(t *testing.T) {
	record, requests := recorder()
	pieces := []string{
		"/", "/", "/", "/ok", "/ok/", "ok", "admin", "v2", ".", "..", "..", "%2e", "%2E%2e", "%252e", "%25252e", "%2f", "%252F", `\`, "%5c", ";", ";a=b", "%3b",
		"%00", "%09", "%20", "%0d%0a", "%23", "%3f", "%c0%ae", "%c0%af", "%ef%bc%8e", "%ef%bc%8f", "\uff0e", "@", ":", "//localhost", "%", "|", "%6fk",
	}
	onEveryWire(t, setup{upstream: record, routes: []string{"GET /ok/**"}}, func(f *fixture) {
		random := rand.New(rand.NewPCG(5, uint64(len(f.name))))
		admitted := 0
		for range 600 {
			target := []string{"", "/", "/ok", "/ok/", "/ok/"}[random.IntN(5)]
			for range 1 + random.IntN(5) {
				target += pieces[random.IntN(len(pieces))]
			}
			if _, err := url.ParseRequestURI("/" + target); err != nil && f.callerH2 {
				continue // the server resets the stream, and the client tries again without end
			}
			if f.get(target).body != "ok" {
				same(f, target+": requests upstream", f.reached.Load(), int64(admitted))
				continue
			}
			admitted++
			got := <-requests
			same(f, "what was sent", got.Host+got.Target, f.upstream.Listener.Addr().String()+"/v2"+target)
			for _, reading := range readings(strings.ReplaceAll(got.Target, "%6f", "o")) { // the same path, by RFC 3986
				if !strings.HasPrefix(reading+"/", "/v2/ok/") {
					f.Errorf("%q was admitted, and may be read as %q", target, reading)
				}
			}
		}
		if admitted < 50 || admitted > 550 {
			f.Errorf("%d spellings of 600 were admitted, so the test shows little", admitted)
		}
	})
}

func TestHTTP2CannotBreakTheRequestLine(t *testing.T) {
	record, _ := recorder()
	f := start(t, direct, setup{upstream: record})
	base, _ := url.Parse(f.handle.ProxyBaseURL)
	for _, c := range [][2]string{{"GET /admin?", "/"}, {"GET", "/a HTTP/1.0"}, {"GET", "/?a HTTP/1.0"}} {
		var block bytes.Buffer
		encoder := hpack.NewEncoder(&block)
		for _, field := range [][2]string{{":method", c[0]}, {":scheme", "http"}, {":authority", base.Host}, {":path", base.Path + c[1]}} {
			_ = encoder.WriteField(hpack.HeaderField{Name: field[0], Value: field[1]})
		}
		conn, replies := f.dial(http2.ClientPreface)
		framer := http2.NewFramer(conn, replies)
		f.must(framer.WriteSettings())
		f.must(framer.WriteHeaders(http2.HeadersFrameParam{StreamID: 1, BlockFragment: block.Bytes(), EndStream: true, EndHeaders: true}))
		for ended := false; !ended; {
			frame, err := framer.ReadFrame()
			f.must(err)
			if data, ok := frame.(*http2.DataFrame); ok && !bytes.Contains(data.Data(), []byte("malformed_request")) {
				t.Errorf("%q was answered %s", c, data.Data())
			}
			ended = frame.Header().Type == http2.FrameData || frame.Header().Type == http2.FrameRSTStream
		}
	}
	same(f, "requests upstream", f.reached.Load(), 0)
}

func TestMethodOverridesAreBoundByRoutes(t *testing.T) {
	record, requests := recorder()
	onEveryWire(t, setup{upstream: record, routes: []string{"POST /**", "PATCH /**"}}, func(f *fixture) {
		const form = "Content-Type: application/x-www-form-urlencoded"
		post := func(target string, body io.Reader, headers ...string) *http.Request {
			return f.request(http.MethodPost, target, body, headers...)
		}
		asking := func(method string) []*http.Request {
			part := "--b\r\nContent-Disposition: form-data; name=\"_method\"\r\n\r\n" + method + "\r\n--b--\r\n"
			return []*http.Request{
				post("/", nil, "X-HTTP-Method-Override: "+method),
				post("/?_method="+method, nil),
				post("/", strings.NewReader("_method="+method)),
				post("/", unsized("a=1&_method="+method), form),
				post("/", strings.NewReader(part), "Content-Type: multipart/form-data; boundary=b"),
			}
		}
		for _, req := range asking("delete") {
			f.refused(f.send(req), http.StatusForbidden, "")
		}
		f.refused(f.send(post("/", nil, "X-HTTP-Method: A,B,C,D,E,F,G,H,I")), http.StatusBadRequest, "method_override")
		same(f, "requests upstream", f.reached.Load(), 0)
		for _, req := range asking("PATCH") {
			same(f, "override sent", strings.Contains(fmt.Sprint(f.through(req, requests)), "PATCH"), true)
		}

		padding := "a=" + strings.Repeat("x", 100_000)
		for _, padded := range []io.Reader{strings.NewReader(padding + "&_method=DELETE"), unsized("_method=DELETE&" + padding)} {
			f.refused(f.send(post("/", padded, form)), http.StatusBadRequest, "method_override")
		}
		same(f, "the next whole body", f.through(post("/", unsized(padding), form), requests).Body, padding)
	})
}

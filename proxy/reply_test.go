package proxy_test

import (
	"compress/gzip"
	"encoding/base64"
	"fmt"
	"io"
	"maps"
	"mime"
	"mime/multipart"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"net/textproto"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestReplyHeaders(t *testing.T) {
	onEveryWire(t, setup{upstream: func(w http.ResponseWriter, r *http.Request) {
		maps.Copy(w.Header(), http.Header{
			"Content-Type": nil, "X-Two": {"a", "b"}, "Location": {"https://other.example/x?y"},
			"Set-Cookie": {"a=b"}, "Alt-Svc": {`h3=":443"`}, "Strict-Transport-Security": {"max-age=1"}, "Proxy-Authenticate": {"Basic"},
		})
		if r.ProtoMajor == 1 {
			maps.Copy(w.Header(), http.Header{"Connection": {"x-hop"}, "X-Hop": {"1"}, "Keep-Alive": {"timeout=5"}})
		}
		w.WriteHeader(http.StatusFound)
		_, _ = io.WriteString(w, "<html>moved")
	}}, func(f *fixture) {
		a := f.get("/")
		a.Header.Del("Date")
		same(f, "reply", fmt.Sprint(a.StatusCode, a.Header, a.body), "302 map[Content-Length:[11] Location:[https://other.example/x?y] X-Two:[a b]]<html>moved")
		outcome := f.outcome(1)
		same(f, "audited", fmt.Sprint(outcome.Status, outcome.Bytes), "302 11")
	})
}

func TestConnectionCloseMayNameHeadersToo(t *testing.T) {
	for _, w := range []wire{direct, general, {tls: true}, {egress: true}} {
		f := start(t, w, setup{upstream: func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			conn, _, _ := http.NewResponseController(w).Hijack()
			defer conn.Close()
			_, _ = io.WriteString(conn, "HTTP/1.1 103 Early Hints\r\n\r\nHTTP/1.1 200 OK\r\nConnection: close, x-hop\r\nX-Hop: 1\r\n\r\nuntil the end")
		}})
		for _, a := range []answer{f.get("/"), f.send(f.request(http.MethodPut, "/", unsized("streamed")))} {
			same(f, fmt.Sprintf("%+v", w), fmt.Sprint(a.Header["X-Hop"], a.Close, a.body), "[] falseuntil the end")
		}
	}
}

func TestCookiesPassWhenAsked(t *testing.T) {
	onBothServers(t, func(t *testing.T, on wire) {
		f := start(t, on, setup{service: "pass_cookies: true", upstream: func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Set-Cookie", r.Header.Get("Cookie"))
		}})
		same(f, "cookie", f.get("/", "Cookie: a=b").Header.Get("Set-Cookie"), "a=b")
	})
}

func TestRepliesWithoutABody(t *testing.T) {
	onEveryWire(t, setup{upstream: func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodDelete {
			w.WriteHeader(http.StatusNoContent)
			return
		}
		w.Header().Set("Etag", `"1"`)
		http.ServeContent(w, r, "", time.Time{}, strings.NewReader(strings.Repeat("x", 100_000)))
	}}, func(f *fixture) {
		same(f, "length for HEAD", f.send(f.request(http.MethodHead, "/", nil)).ContentLength, 100_000)
		same(f, "unchanged", f.get("/", `If-None-Match: "1"`).StatusCode, http.StatusNotModified)
		same(f, "deleted", f.send(f.request(http.MethodDelete, "/", nil)).StatusCode, http.StatusNoContent)
		same(f, "afterwards", len(f.get("/").body), 100_000)
	})
}

func masked(text string) string { return strings.Repeat("*", len(text)) }

func TestInformationalRepliesAndTrailers(t *testing.T) {
	onEveryWire(t, setup{upstream: func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Link", "</v2/style>")
		w.Header().Set("X-Echo", r.Header.Get("Authorization"))
		w.WriteHeader(http.StatusEarlyHints)
		clear(w.Header())
		if r.URL.Path == "/v2/announced" {
			w.Header().Set("Trailer", "X-Sum")
		}
		w.Header().Set("X-Sum", "early")
		_, _ = io.WriteString(w, "body")
		flush(w)
		w.Header().Del("X-Sum")
		w.Header().Set(http.TrailerPrefix+"X-Sum", r.Header.Get("Authorization"))
	}}, func(f *fixture) {
		for _, target := range []string{"/announced", "/unannounced"} {
			var hints string
			req := f.request(http.MethodGet, target, nil)
			a := f.send(req.WithContext(httptrace.WithClientTrace(req.Context(), &httptrace.ClientTrace{
				Got1xxResponse: func(status int, header textproto.MIMEHeader) error {
					hints = fmt.Sprint(status, header["Link"], header["X-Echo"])
					return nil
				},
			})))
			same(f, "hints", hints, fmt.Sprintf("103 [<%s/style>] [Bearer %s]", f.handle.ProxyBaseURL, masked(token(1))))
			same(f, "reply", fmt.Sprint(a.Header["Link"], a.Header["X-Sum"], a.body), "[] [early]body")
			same(f, "trailers", fmt.Sprint(a.Trailer), "map[X-Sum:[Bearer "+masked(token(1))+"]]")
		}
		same(f, "scrubbed", f.outcome(1).Scrubbed, 2)
	})
}

func originOf(r *http.Request) string {
	if r.TLS != nil {
		return "https://" + r.Host
	}
	return "http://" + r.Host
}

func linking(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Link", "<"+originOf(r)+`/v2/repositories/7?page=2>; rel="next"`)
	w.Header().Set("Location", "/v2/a%2Fb")
	w.Header().Set("Content-Location", "/mcp")
	w.Header().Set("Content-Type", "application/json; odata.metadata=minimal")
	w.Header().Set("Content-Encoding", "gzip")
	zipped := gzip.NewWriter(w)
	defer zipped.Close()
	fmt.Fprintf(zipped, `{"@odata.nextLink":"%s/v2/users?skip=1"}`, originOf(r))
}

func TestLinksStayUnderTheLease(t *testing.T) {
	onEveryWire(t, setup{upstream: linking, service: "rewrite_json_links: true", routes: []string{"GET /repos/**"}}, func(f *fixture) {
		a, base := f.get("/repos/o/r"), f.handle.ProxyBaseURL
		same(f, "Link", a.Header.Get("Link"), "<"+base+`/repositories/7?page=2>; rel="next"`)
		same(f, "Location", a.Header.Get("Location"), base+"/a%2Fb")
		same(f, "outside the base path", a.Header.Get("Content-Location"), f.upstream.URL+"/mcp")
		same(f, "body", a.body, `{"@odata.nextLink":"`+base+`/users?skip=1"}`)

		next := f.get("/repositories/7?page=2")
		f.refused(next, http.StatusForbidden, "")
		same(f, "the refusal names the route", strings.Contains(next.body, "GET /repositories/7"), true)
	})
}

func TestJSONIsLeftAloneByDefault(t *testing.T) {
	onBothServers(t, func(t *testing.T, on wire) {
		f := start(t, on, setup{upstream: linking})
		same(f, "body", f.get("/").body, `{"@odata.nextLink":"`+f.upstream.URL+`/v2/users?skip=1"}`)
	})
}

func TestReflectedCredentialIsScrubbed(t *testing.T) {
	onEveryWire(t, setup{upstream: func(w http.ResponseWriter, r *http.Request) {
		sent := strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
		switch r.URL.Path {
		case "/v2/escaped":
			w.Header().Set("Location", "/v2/?token="+url.QueryEscape(sent))
			_, _ = io.WriteString(w, strings.ReplaceAll(sent, "/", `\/`))
		case "/v2/split":
			for _, c := range sent {
				fmt.Fprintf(w, "%c", c)
				flush(w)
			}
		case "/v2/gzip":
			w.Header().Set("Content-Encoding", "gzip")
			zipped := gzip.NewWriter(w)
			_, _ = io.WriteString(zipped, sent)
			zipped.Close()
		case "/v2/unknown":
			w.Header().Set("Content-Encoding", "rot13")
			_, _ = io.WriteString(w, sent)
		}
	}}, func(f *fixture) {
		escaped := f.get("/escaped")
		same(f, "JSON", escaped.body, masked(token(1))+"*")
		same(f, "URL", escaped.Header.Get("Location"), f.handle.ProxyBaseURL+"/?token="+masked(url.QueryEscape(token(1))))
		same(f, "audited", f.outcome(1).Scrubbed, 2)
		same(f, "split", f.get("/split").body, masked(token(1)))
		same(f, "gzip", f.get("/gzip", "Accept-Encoding: gzip").body, masked(token(1)))
		f.refused(f.get("/unknown"), http.StatusBadGateway, "reply_uninspectable")
	})
}

func TestReflectedBasicStringIsScrubbed(t *testing.T) {
	onBothServers(t, func(t *testing.T, on wire) {
		f := start(t, on, setup{
			credential: "{type: basic_auth, username: agent, password: " + secretFile(t, staticKey) + "}",
			upstream:   func(w http.ResponseWriter, r *http.Request) { _, _ = io.WriteString(w, r.Header.Get("Authorization")) },
		})
		encoded := base64.StdEncoding.EncodeToString([]byte("agent:" + staticKey))
		same(f, "reply", f.get("/").body, "Basic "+masked(encoded))
	})
}

func TestRanges(t *testing.T) {
	var content strings.Builder
	for i := range 2000 {
		fmt.Fprintf(&content, "%05d", i)
	}
	serve := func(w http.ResponseWriter, r *http.Request) {
		http.ServeContent(w, r, "a.txt", time.Time{}, strings.NewReader(content.String()))
	}
	onEveryWire(t, setup{upstream: serve}, func(f *fixture) {
		for _, spans := range []string{
			"0-0", "0-", "10-19", "5000-5009", "9990-", "9990-20000", "-10", "-9990", "-20000", "0-4, 5000-5004,9998-", "10-19,20000-", "10000-", "20000-",
		} {
			req := httptest.NewRequest(http.MethodGet, "/", nil)
			req.Header.Set("Range", "bytes="+spans)
			unproxied := httptest.NewRecorder()
			serve(unproxied, req)
			same(f, spans, f.parts(f.get("/", "Range: bytes="+spans)), f.parts(f.read(unproxied.Result())))
		}
		for _, header := range [][]string{{"Range: bytes=50-59,0-9"}, {"Range: bytes=+1-5"}, {"Range: bytes=0-9", `If-Range: "stale"`}} {
			same(f, header[0], f.get("/", header...).body, content.String())
		}
	})
}

// parts describes a reply to a range request without its multipart boundary.
func (f *fixture) parts(a answer) string {
	kind, params, _ := mime.ParseMediaType(a.Header.Get("Content-Type"))
	described := []string{a.Status[:3], a.Header.Get("Content-Range")}
	if a.StatusCode != http.StatusPartialContent {
		return fmt.Sprint(described)
	}
	same(f, "length", a.ContentLength, int64(len(a.body)))
	if kind != "multipart/byteranges" {
		return fmt.Sprint(described, kind, a.body)
	}
	for parts := multipart.NewReader(strings.NewReader(a.body), params["boundary"]); ; {
		part, err := parts.NextPart()
		if err == io.EOF {
			return fmt.Sprint(described)
		}
		f.must(err)
		body, _ := io.ReadAll(part)
		described = slices.Concat(described, []string{fmt.Sprint(part.Header), string(body)})
	}
}

func TestSecretCannotBeReadByRanges(t *testing.T) {
	padding := strings.Repeat("-", 5000)
	onEveryWire(t, setup{upstream: func(w http.ResponseWriter, r *http.Request) {
		http.ServeContent(w, r, "a.txt", time.Time{}, strings.NewReader(padding+r.Header.Get("Authorization")+padding))
	}}, func(f *fixture) {
		want, got := "Bearer "+masked(token(1)), ""
		for at := len(padding); len(got) < len(want); at += 4 {
			got += f.get("/", fmt.Sprintf("Range: bytes=%d-%d", at, at+3)).body
		}
		same(f, "pieced together", strings.TrimRight(got, "-"), want)
		f.refused(f.send(f.request(http.MethodPost, "/", nil, "Range: bytes=5010-5013")), http.StatusBadGateway, "reply_uninspectable")
	})
}

func TestUpstreamThatCapsItsRanges(t *testing.T) {
	onBothServers(t, func(t *testing.T, on wire) {
		const most = 2000
		padding := strings.Repeat("-", 5000)
		f := start(t, on, setup{upstream: func(w http.ResponseWriter, r *http.Request) {
			content := padding + r.Header.Get("Authorization") + padding
			var first int
			_, _ = fmt.Sscanf(r.Header.Get("Range"), "bytes=%d-", &first)
			r.Header.Set("Range", fmt.Sprintf("bytes=%d-%d", first, first+most-1))
			http.ServeContent(w, r, "a.txt", time.Time{}, strings.NewReader(content))
		}})
		for at := 3000; at < 5000; at += 20 {
			if body := f.get("/", fmt.Sprintf("Range: bytes=%d-", at)).body; strings.Contains(body, token(1)[:4]) {
				t.Fatalf("the range from %d ends in %s", at, strings.Trim(body, "-"))
			}
		}
		want, got := padding+"Bearer "+masked(token(1))+padding, ""
		for len(got) < len(want) {
			got += f.get("/", fmt.Sprintf("Range: bytes=%d-", len(got))).body
		}
		same(f, "pieced together", got, want)
	})
}

func TestChangedBodyLosesItsChecksum(t *testing.T) {
	onBothServers(t, func(t *testing.T, on wire) {
		f := start(t, on, setup{upstream: func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("X-Amz-Checksum-Crc32", "AAAAAA==")
			w.Header().Set("Cache-Control", "max-age=60")
			if r.URL.Path == "/v2/zipped" {
				linking(w, r)
				return
			}
			http.ServeContent(w, r, "a.txt", time.Time{}, strings.NewReader("0123456789"))
		}})
		checksum := func(a answer) string { return a.Header.Get("X-Amz-Checksum-Crc32") }
		same(f, "all of it", checksum(f.get("/", "Range: bytes=0-9")), "AAAAAA==")
		same(f, "a part", checksum(f.get("/", "Range: bytes=2-3")), "")
		same(f, "decoded", checksum(f.get("/zipped")), "")
		past := f.get("/", "Range: bytes=10-")
		same(f, "past the end", fmt.Sprint(past.StatusCode, past.Header["Cache-Control"]), "416 []")
	})
}

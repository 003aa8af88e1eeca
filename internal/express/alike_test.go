package express

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
)

// transcript sends text and then the end of its input, and describes all that comes back.
func transcript(t testing.TB, addr, text string) string {
	c := dial(t, addr)
	defer c.Close()
	ok(t, c.send(text).Conn.(*net.TCPConn).CloseWrite())
	var seen strings.Builder
	for {
		reply, err := http.ReadResponse(c.replies, nil)
		if err != nil {
			return seen.String()
		}
		body, err := io.ReadAll(reply.Body)
		dates := len(reply.Header["Date"])
		delete(reply.Header, "Date")
		fmt.Fprintf(&seen, "%d %v dates=%d %v close=%t broken=%t trailers=%v %q\n",
			reply.StatusCode, reply.Header, dates, reply.TransferEncoding, reply.Close, err != nil, reply.Trailer, body)
	}
}

// A step is one thing that a handler does.
type step func(http.ResponseWriter)

func set(name string, values ...string) step {
	return func(w http.ResponseWriter) { w.Header()[name] = values }
}

func status(code int) step { return func(w http.ResponseWriter) { w.WriteHeader(code) } }

func write(text string) step { return func(w http.ResponseWriter) { _, _ = io.WriteString(w, text) } }

func flush(w http.ResponseWriter) { w.(http.Flusher).Flush() }

func TestRepliesAreThoseOfNetHTTP(t *testing.T) {
	long, abort := strings.Repeat("long ", 5000), step(func(http.ResponseWriter) { panic(http.ErrAbortHandler) })
	for name, steps := range map[string][]step{
		"nothing":                {},
		"short":                  {write("<html>"), write("hello")},
		"long":                   {write("<html>"), write(long), write("end")},
		"as much as is held":     {write(long[:maxHeld])},
		"a byte more":            {write(long[:maxHeld+1])},
		"flushed":                {flush, write("a"), flush, write(""), write("b")},
		"stated length":          {set("Content-Length", "5"), set("Content-Type", "a/b"), write("hello")},
		"stated length, no type": {set("Content-Length", "6"), write("<html>")},
		"length of zero":         {set("Content-Length", "0")},
		"short of its length":    {set("Content-Length", "9"), write("hello")},
		"past its length":        {set("Content-Length", "6"), write("hello"), write("HTTP/1.1 200 OK\r\n\r\n")},
		"own date":               {set("Date", "today")},
		"no date, no type":       {set("Date"), set("Content-Type"), write("<html>")},
		"encoded":                {set("Content-Encoding", "gzip"), write("<html>")},
		"own transfer coding":    {set("Transfer-Encoding", "chunked"), set("Content-Type", "a/b"), write("a"), flush},
		"no content":             {set("Content-Length", "2"), set("Content-Type", "a/b"), status(204), write("no")},
		"not modified":           {set("Content-Length", "2"), set("Content-Type", "a/b"), set("Etag", "x"), status(304), write("no")},
		"unknown status":         {status(799), write("a")},
		"second status":          {status(404), status(200), set("Late", "x"), write("a")},
		"early hints":            {set("Link", "</a>"), set("Content-Length", "1"), status(103), status(102), write("a")},
		"line break in a value":  {set("A", "b\r\nInjected: c"), set("Bad name", "x")},
		"closing":                {set("Connection", "close"), write("bye")},
		"trailers":               {write("a"), flush, set(http.TrailerPrefix+"Sum", "1", "2")},
		"announced trailers":     {set("Trailer", "Sum"), write("a"), set(http.TrailerPrefix+"Sum", "1")},
		"early trailers":         {set(http.TrailerPrefix+"Sum", "1"), write("a")},
		"aborted at once":        {write("a"), abort},
		"aborted midway":         {write("a"), flush, abort},
		"aborted when complete":  {set("Content-Length", "1"), set("Content-Type", "a/b"), write("a"), abort},
		"impossible status":      {status(42)},
	} {
		t.Run(name, func(t *testing.T) {
			handler := func(w http.ResponseWriter, r *http.Request) {
				if r.URL.Path == "/" {
					return // shows that the connection lives, and that nothing is left over
				}
				for _, step := range steps {
					step(w)
				}
			}
			const text = "GET /steps HTTP/1.1\r\nHost: h\r\n\r\n" + get
			got, want := transcript(t, start(t, handler), text), transcript(t, serve(t, newGeneral(handler), listen(t)), text)
			if got != want {
				t.Errorf("got\n%.600s\nwant\n%.600s", got, want)
			}
		})
	}
}

const post = "POST / HTTP/1.1\r\nHost: h\r\n"

// FuzzRequestsAreThoseOfNetHTTP holds that the two servers never disagree on
// where a request ends, what it says, or whether it is refused.
func FuzzRequestsAreThoseOfNetHTTP(f *testing.F) {
	for _, text := range []string{
		get,
		"GET /a%2Fb/../c?d=e#f HTTP/1.1\r\nHost: h:1\r\nA: 1\r\na: 2\r\nB:\r\nC: folded\r\n line\r\nPragma: no-cache\r\n\r\n",
		post + "Content-Length: 5\r\n\r\nhello",
		post + "Content-Length: 5\r\n\r\nhello\r\n",
		post + "\r\n" + "\r\n\r\n\r\n",
		post + "\r\n" + get + "\r\n",
		post + "Content-Length: 27\r\n\r\n" + get,
		post + "Content-Length: 9000\r\n\r\n" + strings.Repeat("a", 9000),
		post + "Content-Length: 70000\r\n\r\n" + strings.Repeat("a", 70000),
		post + "Content-Length: 9223372036854775807\r\n\r\n",
		post + "Content-Length: 1\r\nContent-Length: 1\r\n\r\na",
		post + "Content-Length: 1\r\nContent-Length: 2\r\n\r\nab",
		post + "Content-Length: +1\r\n\r\na",
		post + "Content-Length : 1\r\n\r\na",
		post + "Transfer-Encoding: chunked\r\n\r\n1\r\na\r\n0\r\n\r\n",
		post + "Transfer-Encoding: chunked\r\nContent-Length: 3\r\n\r\n1\r\na\r\n0\r\n\r\n",
		post + "Transfer-Encoding : chunked\r\n\r\n0\r\n\r\n",
		post + "Transfer-Encoding: identity\r\n\r\n",
		post + "Expect: 100-continue\r\nContent-Length: 1\r\n\r\na",
		post + "Expect: wonders\r\n\r\n",
		post + "Connection: close\r\n\r\n",
		post + "Host: other\r\n\r\n",
		post + "A: \x00\r\n\r\n",
		post + "A: " + strings.Repeat("a", 70000) + "\r\n\r\n",
		"GET / HTTP/1.1\nHost: h\n\n",
		"GET / HTTP/1.1\r\n\r\n",
		"GET / HTTP/1.1\r\nHost: a b\r\n\r\n",
		"GET / HTTP/1.0\r\nHost: h\r\nConnection: keep-alive\r\n\r\n",
		"GET / HTTP/2.0\r\nHost: h\r\n\r\n",
		"GET http://other/ HTTP/1.1\r\n\r\n",
		"OPTIONS * HTTP/1.1\r\nHost: h\r\n\r\n",
		"HEAD / HTTP/1.1\r\nHost: h\r\n\r\n",
		"\r\n" + get,
		get + "\r\n",
		"nonsense\r\n\r\n",
	} {
		f.Add(text)
	}
	describe := func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		fmt.Fprintf(w, "%s %q %v %s %s %q %d %t %q %t", r.Method, r.RequestURI, r.URL, r.Proto, r.Host, r.Header, r.ContentLength, r.Close, body, err != nil)
	}
	ours, theirs := start(f, describe), serve(f, newGeneral(describe), listen(f))
	f.Fuzz(func(t *testing.T, text string) {
		if got, want := transcript(t, ours, text+get), transcript(t, theirs, text+get); got != want {
			t.Errorf("got\n%.600s\nwant\n%.600s", got, want)
		}
	})
}

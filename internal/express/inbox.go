package express

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/net/http/httpguts"
)

const (
	// A plain request is no longer than maxRequestBytes, and its last byte comes
	// within patience of its first.
	maxRequestBytes = 64 << 10
	patience        = 100 * time.Millisecond

	usualBytes = 4 << 10
)

var (
	errNotPlain = errors.New("the request is not plain")
	errSilent   = errors.New("no request has begun")

	endOfHead = []byte("\r\n\r\n")
)

// inbox reads a connection, and keeps all that it has not made into a request.
type inbox struct {
	stream   net.Conn
	limit    int
	patience time.Duration
	unread   []byte
	// usual backs unread until that outgrows it.
	usual []byte
	// slack is how many bytes of empty lines may come before the next request.
	slack int
	// hurried says that the rest of the present request has its deadline.
	hurried bool
}

// next returns the next request if it begins in time and is plain.
func (in *inbox) next(wait time.Duration) (*http.Request, error) {
	if err := in.awaitStart(wait); err != nil {
		return nil, err
	}
	in.hurried, in.slack = false, 0
	end, whole := in.gatherHead()
	if !whole {
		return nil, errNotPlain
	}
	r := parsePlain(in.unread[:end])
	if r == nil || r.ContentLength > int64(in.limit) || !in.gather(end+int(r.ContentLength)) {
		return nil, errNotPlain
	}
	if r.Method == http.MethodPost {
		in.slack = len(endOfHead)
	}
	body, rest := in.unread[end:][:r.ContentLength], in.unread[end:][r.ContentLength:]
	if in.unread = rest; len(body) > 0 {
		r.Body = io.NopCloser(bytes.NewReader(bytes.Clone(body))) // a late reader must not see the next request
	}
	return r, nil
}

// awaitStart skips the empty lines that net/http forgives after a POST.
func (in *inbox) awaitStart(wait time.Duration) error {
	_ = in.stream.SetReadDeadline(time.Now().Add(wait)) // a closed connection fails its next read too
	for {
		for in.slack > 0 && len(in.unread) > 0 && (in.unread[0] == '\r' || in.unread[0] == '\n') {
			in.unread, in.slack = in.unread[1:], in.slack-1
		}
		if len(in.unread) > 0 {
			return nil
		}
		if err := in.read(); errors.Is(err, os.ErrDeadlineExceeded) {
			return errSilent
		} else if err != nil {
			return err
		}
	}
}

// gatherHead returns the length of the head, if it is within the limit and has come in time.
func (in *inbox) gatherHead() (size int, whole bool) {
	for searched := 0; ; {
		if at := bytes.Index(in.unread[searched:], endOfHead); at >= 0 {
			return searched + at + len(endOfHead), true
		}
		searched = max(0, len(in.unread)-len(endOfHead)+1)
		if !in.gather(len(in.unread) + 1) {
			return 0, false
		}
	}
}

// gather reports whether so many bytes are within the limit, and have come in time.
func (in *inbox) gather(size int) bool {
	if size > in.limit {
		return false
	}
	for len(in.unread) < size {
		if !in.hurried {
			in.hurried = true
			_ = in.stream.SetReadDeadline(time.Now().Add(in.patience))
		}
		if in.read() != nil {
			return false
		}
	}
	return true
}

// read adds to what is unread, or fails.
func (in *inbox) read() error {
	if in.usual == nil {
		in.usual = make([]byte, usualBytes)
	}
	if len(in.unread) == 0 {
		in.unread = in.usual[:0]
	} else if len(in.unread) == cap(in.unread) {
		in.unread = slices.Grow(in.unread, max(len(in.unread), usualBytes))
	}
	n, err := in.stream.Read(in.unread[len(in.unread):cap(in.unread)])
	if in.unread = in.unread[:len(in.unread)+n]; n > 0 {
		return nil
	}
	return err
}

type parser struct {
	source   bytes.Reader
	buffered bufio.Reader
}

var parsers = sync.Pool{New: func() any { return new(parser) }}

// parsePlain returns the request of a head, without its body, or nil if it is not plain.
func parsePlain(head []byte) *http.Request {
	p := parsers.Get().(*parser)
	defer parsers.Put(p)
	p.source.Reset(head)
	p.buffered.Reset(&p.source)
	r, err := http.ReadRequest(&p.buffered)
	if endedEarly := p.source.Len()+p.buffered.Buffered() > 0; err != nil || endedEarly || !isPlain(r) {
		return nil
	}
	r.Body = http.NoBody
	return r
}

// isPlain includes the checks that net/http's server makes beyond its parser's.
func isPlain(r *http.Request) bool {
	for name := range r.Header {
		if name == "Expect" || name == "Upgrade" || !httpguts.ValidHeaderFieldName(name) {
			return false
		}
	}
	return r.Proto == "HTTP/1.1" && !r.Close && r.TransferEncoding == nil &&
		r.Method != http.MethodHead && r.Method != http.MethodConnect && strings.HasPrefix(r.RequestURI, "/") &&
		r.Host != "" && httpguts.ValidHostHeader(r.Host)
}

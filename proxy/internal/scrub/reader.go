package scrub

import (
	"errors"
	"io"
	"slices"
	"sync/atomic"
)

// minRead is the least that is asked of a source when the caller's buffer cannot be used.
const minRead = 4 << 10

// Reader is a stream with its secrets overwritten.
type Reader struct {
	source io.Reader
	close  func() error
	count  atomic.Int64
}

// Reader scrubs source in constant memory. It holds back only a tail that could
// begin a secret, which the end of a line does not, and releases that tail at
// io.EOF but never after another error.
func (s *Set) Reader(source io.Reader) *Reader {
	r := new(Reader)
	r.source = &stream{masker: masker{s, &r.count}, source: source}
	return r
}

func (r *Reader) Read(p []byte) (int, error) { return r.source.Read(p) }

// Count returns how many secrets have been overwritten so far. It may be called during a Read.
func (r *Reader) Count() int { return int(r.count.Load()) }

// Close closes the body that [Set.Response] took over. Any other source is left open.
func (r *Reader) Close() error {
	if r.close == nil {
		return nil
	}
	return r.close()
}

// masker masks on behalf of one Reader.
type masker struct {
	set   *Set
	count *atomic.Int64
}

func (m masker) mask(b []byte, complete bool) (settled int) {
	count, settled := m.set.mask(b, complete)
	if count > 0 {
		m.count.Add(int64(count))
	}
	return settled
}

// stream scrubs one run of bytes.
type stream struct {
	masker
	source io.Reader
	held   []byte // could begin a secret
	ready  []byte // scrubbed, in spare
	spare  []byte
	err    error
}

func (s *stream) Read(p []byte) (int, error) {
	for len(s.ready) == 0 && s.err == nil && len(p) > 0 {
		// Usually the work is done in the caller's buffer, and a stream needs none of its own.
		if len(p) > 2*len(s.held) {
			if n := s.advance(p); n > 0 {
				return n, s.err
			}
			continue
		}
		s.spare = slices.Grow(s.spare[:0], len(s.held)+minRead)
		s.ready = s.spare[:s.advance(s.spare[:cap(s.spare)])]
	}
	n := copy(p, s.ready)
	if s.ready = s.ready[n:]; len(s.ready) > 0 {
		return n, nil
	}
	return n, s.err
}

// advance reads once, and returns how much of buffer can be released.
func (s *stream) advance(buffer []byte) int {
	held := copy(buffer, s.held)
	n, err := s.source.Read(buffer[held:])
	text := buffer[:held+n]
	settled := s.mask(text, err == io.EOF) //nolint:errorlint // an error that wraps EOF is not a clean end
	s.held, s.err = append(s.held[:0], text[settled:]...), err
	clear(text[settled:])
	return settled
}

// sized is a source of known length. It reports the end along with the last
// bytes, so that no tail waits for it.
type sized struct {
	source io.Reader
	left   int64
}

func (s *sized) Read(p []byte) (int, error) {
	if s.left == 0 {
		return 0, io.EOF
	}
	n, err := s.source.Read(p[:min(int64(len(p)), s.left)])
	if s.left -= int64(n); s.left == 0 {
		return n, io.EOF
	}
	return n, unexpectedEOF(err)
}

func unexpectedEOF(err error) error {
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}

// chain reads one part after another, until next fails.
type chain struct {
	next func() (io.Reader, error)
	part io.Reader
	err  error
}

func (c *chain) Read(p []byte) (n int, err error) {
	for n == 0 && c.err == nil && len(p) > 0 {
		if c.part == nil {
			c.part, c.err = c.next()
			continue
		}
		if n, c.err = c.part.Read(p); c.err == io.EOF { //nolint:errorlint // as above
			c.part, c.err = nil, nil
		}
	}
	return n, c.err
}

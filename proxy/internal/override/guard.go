package override

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"slices"
)

// ErrFound ends a guarded form that overrides its method.
var ErrFound = errors.New("the form overrides its method")

// Guard passes a POST form through while it reads it. If the form names another
// method, its last bytes are withheld, so that no server acts on it.
type Guard struct {
	source    io.Reader
	remaining int64 // negative if unknown
	copy      *io.PipeWriter
	found     chan Methods
}

// NewGuard guards the rest of a form whose start has been read already. The
// length is that of the whole, or negative. The guard must be closed.
func NewGuard(form Form, start []byte, rest io.Reader, length int64) *Guard {
	reader, writer := io.Pipe()
	g := &Guard{source: rest, remaining: length - int64(len(start)), copy: writer, found: make(chan Methods, 1)}
	go func() { g.found <- Methods(nil).inStream(form, io.MultiReader(bytes.NewReader(start), reader)) }()
	return g
}

// Read must not be called again after an error.
func (g *Guard) Read(p []byte) (int, error) {
	n, err := g.source.Read(p)
	_, _ = g.copy.Write(p[:n]) // the other end reads until Close
	if g.remaining -= int64(n); err != io.EOF && g.remaining != 0 {
		return n, err
	}
	g.Close()
	if slices.ContainsFunc(<-g.found, func(method string) bool { return method != http.MethodPost }) {
		return 0, ErrFound
	}
	return n, io.EOF
}

// Close stops the guard's goroutine.
func (g *Guard) Close() { g.copy.Close() }

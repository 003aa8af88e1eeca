package main

import (
	"bytes"
	"fmt"
	"io"
	"os/exec"
	"slices"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// wire records the bytes on a server's standard input and output, beneath any MCP library.
type wire struct {
	mu     sync.Mutex
	frames []string
}

// start runs a server, and returns the transport to it.
func (w *wire) start(server *exec.Cmd) (mcp.Transport, error) {
	stdin, err := server.StdinPipe()
	if err != nil {
		return nil, err
	}
	stdout, err := server.StdoutPipe()
	if err != nil {
		return nil, err
	}
	return &mcp.IOTransport{
		Reader: io.NopCloser(io.TeeReader(stdout, &tap{wire: w, from: "server"})),
		Writer: struct {
			io.Writer
			io.Closer
		}{io.MultiWriter(&tap{wire: w, from: "client"}, stdin), stdin},
	}, server.Start()
}

// recorded returns the frames so far, each as a line of JSON.
func (w *wire) recorded() []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.frames)
}

// tap cuts one direction of a wire into frames.
type tap struct {
	wire    *wire
	from    string
	partial []byte
}

func (t *tap) Write(p []byte) (int, error) {
	t.wire.mu.Lock()
	defer t.wire.mu.Unlock()
	t.partial = append(t.partial, p...)
	for {
		frame, rest, whole := bytes.Cut(t.partial, []byte("\n"))
		if !whole {
			return len(p), nil
		}
		t.wire.frames = append(t.wire.frames, fmt.Sprintf(`{"from":%q,"frame":%s}`+"\n", t.from, frame))
		t.partial = rest
	}
}

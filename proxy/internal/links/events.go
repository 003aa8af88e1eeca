package links

import (
	"bytes"
	"io"
	"regexp"
)

// maxFirstEvent is how much of a stream is held while its first event is incomplete.
const maxFirstEvent = 4096

var (
	// idleLines are comments and blank lines, which keep a stream alive.
	idleLines     = regexp.MustCompile(`^(?::[^\r\n]*[\r\n]|[\r\n])+`)
	eventEnd      = regexp.MustCompile(`\n\n|\r\r|\n\r`)
	endpointEvent = regexp.MustCompile(`(?:^|[\r\n])event: ?endpoint[\r\n]`)
	eventData     = regexp.MustCompile(`(?:^|[\r\n])data: ?([^\r\n]+)`)
)

// Events rewrites the endpoint that an MCP server announces in the first event
// of a stream. Every later event passes untouched.
func (r Rewriter) Events(body io.Reader) io.Reader { return &events{rewriter: r, source: body} }

type events struct {
	rewriter Rewriter
	source   io.Reader
	// ready may be passed on, and held is what follows it.
	ready, held []byte
	// settled says that the first event has been seen.
	settled bool
	err     error
}

func (e *events) Read(p []byte) (n int, _ error) {
	for len(e.ready) == 0 {
		switch {
		case e.err != nil:
			return 0, e.err
		case e.settled:
			return e.source.Read(p)
		}
		n, e.err = e.source.Read(p)
		e.held = append(e.held, p[:n]...)
		for e.release() {
		}
		if e.settled = e.settled || e.err != nil || len(e.held) > maxFirstEvent; e.settled {
			e.ready, e.held = append(e.ready, e.held...), nil
		}
	}
	n = copy(p, e.ready)
	if e.ready = e.ready[n:]; len(e.ready) == 0 {
		e.ready = nil
	}
	return n, nil
}

// release makes the next complete event ready, and reports whether to look for another.
func (e *events) release() bool {
	idle := idleLines.Find(e.held)
	e.ready, e.held = append(e.ready, idle...), e.held[len(idle):]
	end := eventEnd.FindIndex(e.held)
	if end == nil {
		return false
	}
	event := e.held[:end[1]]
	e.held = e.held[end[1]:]
	data := eventData.FindSubmatchIndex(event)
	if data != nil && endpointEvent.Match(event) {
		link := e.rewriter.Link(string(event[data[2]:data[3]]))
		event = bytes.Join([][]byte{event[:data[2]], event[data[3]:]}, []byte(link))
	}
	e.ready, e.settled = append(e.ready, event...), data != nil
	return !e.settled
}

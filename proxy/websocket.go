package proxy

import (
	"io"
	"net/http"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/leasegate/leasegate/broker"
	"github.com/leasegate/leasegate/internal/netconn"
)

// closeTimeout is how long an upstream may go on talking to a caller that has stopped.
const closeTimeout = 5 * time.Second

// wantsWebSocket reports whether the request asks for the one upgrade that is
// relayed. Any other, such as h2c, would carry requests that nothing admits.
func (x *exchange) wantsWebSocket() bool {
	r := x.r
	return httpguts.HeaderValuesContainsToken(r.Header["Upgrade"], "websocket") &&
		httpguts.HeaderValuesContainsToken(r.Header["Connection"], "upgrade") &&
		r.Method == http.MethodGet && r.ProtoMajor == 1 && r.ProtoMinor > 0 && x.upload == nil
}

func (x *exchange) relayWebSocket(reply *http.Response) *broker.Refusal {
	upstream, switched := reply.Body.(io.ReadWriter)
	if !switched || !x.wantsWebSocket() || !strings.EqualFold(firstValue(reply.Header, "Upgrade"), "websocket") ||
		reply.Header["Sec-Websocket-Extensions"] != nil {
		return uninspectable
	}
	header := http.Header{"Connection": justUpgrade, "Upgrade": {"websocket"}}
	x.copyReplyFields(header, reply.Header)
	conn, buffered, err := x.hijack()
	if err != nil {
		return x.explain(callerGone)
	}
	defer conn.Close()
	x.outcome.Status = reply.StatusCode

	// An error in any of these writes comes back from the flush.
	_, _ = buffered.WriteString("HTTP/1.1 101 Switching Protocols\r\n")
	_ = header.Write(buffered)
	_, _ = buffered.WriteString("\r\n")
	if err = buffered.Flush(); err == nil {
		// The server's own reader would take a half-close for the caller's going.
		early := io.LimitReader(buffered, int64(buffered.Reader.Buffered()))
		go x.relayFromCaller(upstream, io.MultiReader(early, conn))
		frames := x.scrubber.WebSocket(upstream)
		x.outcome.Bytes, err = pump(conn, frames, unbuffered)
		x.outcome.Scrubbed += frames.Count()
	}
	if err != nil || x.severed.Load() {
		x.outcome.Failure = x.explain(replyFailure(err)).Code
	}
	return nil
}

// relayFromCaller runs until either connection is closed.
func (x *exchange) relayFromCaller(upstream io.Writer, caller io.Reader) {
	_, err := pump(upstream, caller, unbuffered)
	if err == nil && netconn.CloseWrite(upstream) == nil {
		time.AfterFunc(closeTimeout, x.trip.Abort)
		return
	}
	x.trip.Abort()
}

func unbuffered() error { return nil }

package proxy

import (
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/leasegate/leasegate/broker"
	"github.com/leasegate/leasegate/proxy/internal/checksum"
	"github.com/leasegate/leasegate/proxy/internal/links"
)

// Inform relays a 1xx reply. 100 Continue is not relayed but repeated, when the body is first read.
func (x *exchange) Inform(status int, header http.Header) {
	x.writing.Lock()
	defer x.writing.Unlock()
	if status == http.StatusContinue || !x.mayInform() {
		return
	}
	own := x.w.Header().Clone()
	x.copyReplyFields(x.w.Header(), header)
	x.w.WriteHeader(status)
	clear(x.w.Header())
	maps.Copy(x.w.Header(), own)
}

// copyReplyFields copies the headers or trailers that may reach the caller, scrubbed and rewritten.
func (x *exchange) copyReplyFields(out, in http.Header) {
	x.outcome.Scrubbed += x.scrubber.Header(in)
	connection := in["Connection"]
	for name, values := range in {
		if isHopByHop(name, connection) || actsOnOrigin(name) || isCookie(name) && !x.service.PassCookies {
			continue
		}
		if x.to.rewriteLinks && links.IsHeader(name) {
			x.links().Header(in, name)
		}
		out[name] = values
	}
}

func (x *exchange) links() links.Rewriter {
	return links.Rewriter{Upstream: x.service.URL, BaseURL: x.baseURL, Path: x.upstreamPath()}
}

// relay passes the final reply on. It returns a refusal only if it has written nothing.
func (x *exchange) relay(reply *http.Response) *broker.Refusal {
	defer func() {
		x.trip.Abort() // or closing might wait for the rest of the request
		reply.Body.Close()
	}()
	x.beginAnswer()
	if reply.StatusCode == http.StatusSwitchingProtocols {
		return x.relayWebSocket(reply)
	}
	scrubbed, err := x.scrubber.Response(reply)
	if err != nil {
		return uninspectable
	}
	defer func() { x.outcome.Scrubbed += scrubbed.Count() }()
	body, refusal := x.reshape(reply)
	if refusal != nil {
		return refusal
	}

	x.writeHead(reply)
	// Flushing a gRPC error, which is all headers, would make it an empty stream without a status.
	if reply.ContentLength < 0 || reply.ContentLength > bulkBuffer {
		_ = x.flush() // the next write fails too
	}
	// The last piece is left for the server to flush, so that a small reply takes one write.
	if x.outcome.Bytes, err = pump(x.w, body, x.flush); err != nil {
		x.outcome.Failure, x.broken = x.explain(replyFailure(err)).Code, true
		_ = x.flush()
		return nil
	}
	x.writeTrailers(reply.Trailer)
	return nil
}

// reshape returns a reply's body as the caller should see it, and adjusts its headers to match.
func (x *exchange) reshape(reply *http.Response) (io.Reader, *broker.Refusal) {
	if reply.StatusCode == http.StatusPartialContent {
		if x.window == nil {
			return reply.Body, nil
		}
		body, err := x.window.Narrow(reply, reply.Body)
		if err != nil {
			return nil, uninspectable
		}
		return body, nil
	}
	if !x.to.rewriteLinks || reply.ContentLength == 0 {
		return reply.Body, nil
	}
	var body io.Reader
	switch kind := mediaType(reply.Header); {
	case kind == "text/event-stream" && x.r.Method == http.MethodGet:
		body = x.links().Events(reply.Body)
	case x.service.RewriteJSONLinks && isJSON(kind):
		body = x.links().JSON(reply.Body)
	default:
		return reply.Body, nil
	}
	reply.ContentLength = -1
	delete(reply.Header, "Content-Length")
	checksum.DropAll(reply.Header)
	return body, nil
}

func (x *exchange) writeHead(reply *http.Response) {
	header := x.w.Header()
	header["Content-Type"] = nil // or the server would guess one
	if reply.ProtoMajor == 2 && x.r.ProtoMajor == 2 {
		header["Content-Length"] = nil // or add one to a gRPC error
	}
	x.copyReplyFields(header, reply.Header)
	if len(reply.Trailer) > 0 {
		names, _ := x.scrubber.String(strings.Join(slices.Sorted(maps.Keys(reply.Trailer)), ", "))
		header["Trailer"] = []string{names}
		if x.r.ProtoMajor == 1 {
			delete(header, "Content-Length") // only a chunked body can have trailers
		}
	}
	if x.upload.isPending() {
		x.readBy(time.Time{})
	}
	x.writeStatus(reply.StatusCode)
}

func (x *exchange) writeStatus(status int) {
	// The rest of an unfinished body must not be read as the next request.
	if x.r.ProtoMajor == 1 && (x.upload.isPending() || x.severed.Load()) {
		x.w.Header().Set("Connection", "close")
	}
	x.w.WriteHeader(status)
	x.outcome.Status = status
}

func (x *exchange) writeTrailers(trailer http.Header) {
	if len(trailer) == 0 {
		return
	}
	_ = x.flush() // or the server would give a short body a length, and leave trailers out
	fields, header := http.Header{}, x.w.Header()
	x.copyReplyFields(fields, trailer)
	clear(header) // or a header would be repeated as the trailer of the same name
	for name, values := range fields {
		header[http.TrailerPrefix+name] = values
	}
}

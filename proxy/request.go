package proxy

import (
	"net/http"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/leasegate/leasegate/broker"
	"github.com/leasegate/leasegate/proxy/internal/override"
	"github.com/leasegate/leasegate/proxy/internal/ranges"
	"github.com/leasegate/leasegate/proxy/internal/scrub"
)

// maxExpansion is how many bytes one byte of a secret may become in a reply.
const maxExpansion = 16

// outbound builds the request for one send. The caller's own is left as it came,
// so that no credential shows up in it.
func (x *exchange) outbound() (*http.Request, *broker.Refusal) {
	if failure := x.upload.failed(); failure != nil {
		return nil, failure
	}
	req := &http.Request{
		Method:        x.r.Method,
		URL:           x.outboundURL(),
		Host:          x.service.URL.Host,
		Header:        x.outboundHeader(),
		ContentLength: x.r.ContentLength,
		// Without a version, a transport would not wait for 100 Continue.
		ProtoMajor: 1, ProtoMinor: 1,
	}
	x.attachBody(req)
	x.widenRange(req)

	switch injection := x.tokens.current; {
	case injection.Signer != nil:
		if err := injection.Signer.Sign(req); err != nil {
			return nil, signingFailure(err)
		}
	case injection.Place.Header != "":
		req.Header[injection.Place.Header] = []string{injection.Value.Reveal()}
	case injection.Place.Query != "":
		if req.URL.RawQuery != "" {
			req.URL.RawQuery += "&"
		}
		req.URL.RawQuery += url.QueryEscape(injection.Place.Query) + "=" + url.QueryEscape(injection.Value.Reveal())
	}
	return req, nil
}

// upstreamPath returns the whole path that is sent, escaped.
func (x *exchange) upstreamPath() string {
	if x.to.host != "" {
		return x.to.path
	}
	return wirePath(x.service.URL) + x.to.path
}

func (x *exchange) outboundURL() *url.URL {
	base, path := x.service.URL, x.upstreamPath()
	u := &url.URL{Scheme: base.Scheme, Host: base.Host, RawPath: path, RawQuery: x.outboundQuery(), ForceQuery: x.r.URL.ForceQuery}
	u.Path, _ = url.PathUnescape(path) // the broker admits no broken escape
	if u.EscapedPath() != path {
		u.Opaque = path
	}
	return u
}

// outboundQuery returns the query as it was written, less what must not reach the upstream.
func (x *exchange) outboundQuery() string {
	query, place := x.r.URL.RawQuery, x.place.Query
	if query == "" || place == "" && !x.isPrivate(query) {
		return query
	}
	params := strings.Split(x.withUpstreamURLs(query), "&")
	return strings.Join(slices.DeleteFunc(params, func(param string) bool {
		return x.isPrivate(param) || place != "" && strings.EqualFold(paramName(param), place)
	}), "&")
}

// paramName returns the decoded name of a name=value pair.
func paramName(param string) string {
	name, _, _ := strings.Cut(param, "=")
	if decoded, err := url.QueryUnescape(name); err == nil {
		return decoded
	}
	return name
}

// isPrivate reports whether text holds the lease's ID or a session token.
func (x *exchange) isPrivate(text string) bool {
	return strings.Contains(text, string(x.to.lease)) || findSessionToken(text) != ""
}

// withUpstreamURLs turns URLs under the lease into the upstream's own, as in a Referer.
func (x *exchange) withUpstreamURLs(text string) string {
	ours, theirs := x.baseURL, x.service.URL.String()
	text = strings.ReplaceAll(text, ours, theirs)
	return strings.ReplaceAll(text, url.QueryEscape(ours), url.QueryEscape(theirs))
}

var (
	justTrailers = []string{"trailers"}
	justUpgrade  = []string{"Upgrade"}
	justIdentity = []string{"identity"}
)

func (x *exchange) outboundHeader() http.Header {
	in := x.r.Header
	out := make(http.Header, len(in)+2)
	out["User-Agent"] = nil // or net/http would add its own
	x.copyRequestFields(out, in)
	if httpguts.HeaderValuesContainsToken(in["Te"], "trailers") {
		out["Te"] = justTrailers
	}
	if x.wantsWebSocket() {
		out["Connection"], out["Upgrade"] = justUpgrade, []string{"websocket"}
	}
	if accepted := out["Accept-Encoding"]; accepted != nil {
		out["Accept-Encoding"] = []string{scrub.AcceptEncoding(strings.Join(accepted, ", "))}
	}
	return out
}

// copyRequestFields copies the headers or trailers that may reach the upstream.
func (x *exchange) copyRequestFields(out, in http.Header) {
	for name, values := range in {
		if !x.forwards(name) {
			continue
		}
		if slices.ContainsFunc(values, x.isPrivate) {
			values = slices.Clone(values)
			for i, value := range values {
				values[i] = x.withUpstreamURLs(value)
			}
			if values = slices.DeleteFunc(values, x.isPrivate); len(values) == 0 {
				continue
			}
		}
		out[name] = slices.Clip(values)
	}
}

func (x *exchange) forwards(name string) bool {
	if isHopByHop(name, x.r.Header["Connection"]) {
		return false
	}
	plain := hyphenated(name)
	if plain == "Cookie" {
		return x.service.PassCookies
	}
	return plain != hyphenated(x.place.Header) && !isCallersCredential(plain) && !isForGateway(plain)
}

func (x *exchange) attachBody(req *http.Request) {
	if x.upload == nil {
		if x.r.Header["Content-Length"] != nil {
			req.TransferEncoding = justIdentity // keeps a stated length of zero
		}
		return
	}
	if len(x.r.Trailer) == 0 {
		x.upload.attach(req, nil)
		return
	}
	trailer := http.Header{}
	x.copyTrailers(trailer)
	req.Trailer, req.ContentLength = trailer, -1
	x.upload.attach(req, func() { x.copyTrailers(trailer) })
}

// copyTrailers copies the request's trailers: only their names until its body has ended.
func (x *exchange) copyTrailers(out http.Header) {
	x.copyRequestFields(out, x.r.Trailer)
	for name := range out {
		if override.IsHeader(name) { // it comes too late to be admitted
			delete(out, name)
		}
	}
}

// widenRange asks for enough around a byte range that a secret across its edge
// is seen whole. Otherwise one could be read out a few bytes at a time.
func (x *exchange) widenRange(req *http.Request) {
	if req.Header["Range"] == nil || req.Method == http.MethodHead {
		return
	}
	longest := 0
	for _, s := range x.tokens.secrets() {
		longest = max(longest, len(s.Reveal()))
	}
	x.window = ranges.Widen(req, int64(maxExpansion*longest))
}

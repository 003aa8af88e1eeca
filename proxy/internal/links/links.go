// Package links moves an upstream's links under a lease's base URL, so that a
// client which follows them stays with the gateway.
//
// Only a link that begins with the upstream's origin and base path is moved.
// The base URL is a capability, so it never ends up inside a link to anywhere else.
package links

import (
	"net/http"
	"net/url"
	"regexp"
	"strings"

	"github.com/leasegate/leasegate/internal/weburl"
)

// Rewriter rewrites the links in the reply to one request.
type Rewriter struct {
	// Upstream has no slash at the end of its path.
	Upstream *url.URL
	BaseURL  string
	// Path is the whole path of the request, escaped.
	Path string
}

// origins returns the ways to write the upstream's origin.
func (r Rewriter) origins() []string {
	origin, port := r.Upstream.Scheme+"://"+r.Upstream.Host, ":"+weburl.DefaultPort(r.Upstream.Scheme)
	if r.Upstream.Port() == "" {
		return []string{origin, origin + port}
	}
	return []string{origin, strings.TrimSuffix(origin, port)}
}

// cutPrefix cuts a prefix that ends where a part of a URL does.
func cutPrefix(link, prefix string, equal func(a, b string) bool) (rest string, ok bool) {
	if len(link) < len(prefix) || !equal(link[:len(prefix)], prefix) {
		return "", false
	}
	rest = link[len(prefix):]
	return rest, rest == "" || strings.ContainsAny(rest[:1], "/?#")
}

func identical(a, b string) bool { return a == b }

var hasScheme = regexp.MustCompile(`^[a-zA-Z][\w+.-]*:`)

// local returns a link as a path on the upstream's origin, if it leads there
// and would not also lead there from the gateway.
func (r Rewriter) local(link string) (path string, ok bool) {
	switch {
	case strings.HasPrefix(link, "//"):
		return r.local(r.Upstream.Scheme + ":" + link)
	case strings.HasPrefix(link, "/"):
		return link, true
	case hasScheme.MatchString(link):
		for _, origin := range r.origins() {
			if path, ok = cutPrefix(link, origin, strings.EqualFold); ok {
				return path, true
			}
		}
		return "", false
	case link == "" || link[0] == '?' || link[0] == '#':
		return "", false
	}
	directory := r.Path[:strings.LastIndexByte(r.Path, '/')+1]
	return "/" + strings.TrimPrefix(directory, "/") + link, strings.Contains(link, "..") || r.Path == r.Upstream.EscapedPath()
}

// Link returns a link as the caller should see it. One that leads outside the
// base path leads to the upstream itself, never to the gateway's own endpoints.
func (r Rewriter) Link(link string) string {
	path, ok := r.local(link)
	if !ok {
		return link
	}
	if strings.Contains(path, "/.") {
		parsed, err := url.Parse(r.origins()[0] + path)
		if err != nil {
			return r.origins()[0] + path
		}
		path = strings.TrimPrefix(parsed.ResolveReference(parsed).String(), r.origins()[0])
	}
	if rest, inside := cutPrefix(path, r.Upstream.EscapedPath(), identical); inside {
		return r.BaseURL + rest
	}
	return r.origins()[0] + path
}

// IsHeader reports whether a header of that name holds links.
func IsHeader(name string) bool {
	switch name {
	case "Location", "Content-Location", "Operation-Location", "Azure-Asyncoperation", "Link", "Refresh":
		return true
	}
	return false
}

var (
	// linkTarget also matches quoted parameters, so that what they hold is passed over.
	linkTarget    = regexp.MustCompile(`<[^>]*>|"(?:[^"\\]|\\.)*"`)
	refreshTarget = regexp.MustCompile(`(?i)^([\s\d.]*[;,]\s*(?:url\s*=\s*)?['"]?)(.*?)(['"]?\s*)$`)
)

// Header rewrites the values of one header, for which [IsHeader] holds.
func (r Rewriter) Header(header http.Header, name string) {
	for i, value := range header[name] {
		switch name {
		case "Link":
			value = linkTarget.ReplaceAllStringFunc(value, func(match string) string {
				if match[0] == '"' {
					return match
				}
				return "<" + r.Link(match[1:len(match)-1]) + ">"
			})
		case "Refresh":
			if match := refreshTarget.FindStringSubmatch(value); match != nil {
				value = match[1] + r.Link(match[2]) + match[3]
			}
		default:
			value = r.Link(value)
		}
		header[name][i] = value
	}
}

package proxy

import (
	"net/http"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// isHopByHop reports whether a header is about one connection, given the
// Connection header that came with it.
func isHopByHop(name string, connection []string) bool {
	switch name {
	case "Connection", "Keep-Alive", "Proxy-Connection", "Proxy-Authenticate", "Proxy-Authentication-Info",
		"Proxy-Authorization", "Te", "Trailer", "Transfer-Encoding", "Upgrade", "Http2-Settings":
		return true
	}
	return httpguts.HeaderValuesContainsToken(connection, name)
}

// hyphenated returns a header's name as a server that cannot tell _ from - reads it.
func hyphenated(name string) string {
	if !strings.Contains(name, "_") {
		return name
	}
	return http.CanonicalHeaderKey(strings.ReplaceAll(name, "_", "-"))
}

// isCallersCredential reports whether SDKs put a key in a request header. With
// it, the upstream might act as someone other than the lease's identity.
func isCallersCredential(name string) bool {
	switch name {
	case "Authorization", "Dpop", "X-Api-Key", "Api-Key", "Apikey", "X-Api-Token", "X-Auth-Token", "X-Access-Token",
		"X-Goog-Api-Key", "X-Amz-Security-Token", "Ocp-Apim-Subscription-Key", "X-Functions-Key",
		"Private-Token", "Job-Token", "X-Vault-Token":
		return true
	}
	return false
}

// isForGateway reports whether a request header stops here for another reason.
func isForGateway(name string) bool {
	switch name {
	case LeaseHeader, "Content-Length":
		return true
	case "Sec-Websocket-Extensions": // compressed messages could not be scrubbed
		return true
	case "Forwarded", "X-Real-Ip", "X-Original-Url", "X-Original-Uri", "X-Original-Method", "X-Original-Host",
		"X-Rewrite-Url", "X-Host", "X-Http-Host-Override", "X-Envoy-Original-Path", "Proxy":
		// These describe the way to the gateway, and some servers route by them.
		return true
	}
	return strings.HasPrefix(name, "X-Forwarded-")
}

// actsOnOrigin reports whether a client would apply a reply header to the
// gateway's whole origin, and so to other leases and other services.
func actsOnOrigin(name string) bool {
	switch name {
	case "Alt-Svc", "Strict-Transport-Security", "Public-Key-Pins", "Public-Key-Pins-Report-Only", "Expect-Ct",
		"Clear-Site-Data", "Nel", "Report-To", "Reporting-Endpoints", "Service-Worker-Allowed", "Accept-Ch":
		return true
	}
	return false
}

func isCookie(name string) bool { return name == "Set-Cookie" || name == "Set-Cookie2" }

// firstValue is [http.Header.Get] for a name that is known to be canonical.
func firstValue(header http.Header, name string) string {
	if values := header[name]; len(values) > 0 {
		return values[0]
	}
	return ""
}

// mediaType returns the Content-Type in lower case, without its parameters.
func mediaType(header http.Header) string {
	value := firstValue(header, "Content-Type")
	if end := strings.IndexAny(value, ";, \t"); end >= 0 {
		value = value[:end]
	}
	return strings.ToLower(value)
}

func isJSON(mediaType string) bool {
	return mediaType == "application/json" || strings.HasSuffix(mediaType, "+json")
}

func isGRPC(header http.Header) bool {
	kind := mediaType(header)
	return kind == "application/grpc" || strings.HasPrefix(kind, "application/grpc+")
}

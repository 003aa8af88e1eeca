package audit

import (
	"net/http"
	"strings"
)

// TraceID returns the trace that a request's W3C traceparent header names, if any.
func TraceID(header http.Header) string {
	values := header["Traceparent"]
	if len(values) == 0 {
		return ""
	}
	_, rest, _ := strings.Cut(values[0], "-")
	if id, _, _ := strings.Cut(rest, "-"); len(id) == 32 && strings.Trim(id, "0123456789abcdef") == "" {
		return id
	}
	return ""
}

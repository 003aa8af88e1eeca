package audit

import "strings"

// Trace notes the W3C traceparent header of the call that a record is about, if it is one.
func (r *Record) Trace(traceParent string) {
	_, rest, _ := strings.Cut(traceParent, "-")
	if id, _, _ := strings.Cut(rest, "-"); len(id) == 32 && strings.Trim(id, "0123456789abcdef") == "" {
		r.TraceID, r.TraceParent = id, traceParent
	}
}

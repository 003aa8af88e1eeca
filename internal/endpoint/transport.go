package endpoint

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"mime"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/leasegate/leasegate/broker"
	"github.com/leasegate/leasegate/credat"
	"github.com/leasegate/leasegate/crp"
	"github.com/leasegate/leasegate/internal/httpjson"
	"github.com/leasegate/leasegate/internal/weburl"
)

// JSON-RPC's errors for a message that never reaches a method.
var (
	errNotJSON  = &crp.Error{Code: -32700, Data: crp.ErrorData{Name: "parse_error"}, Message: "the body is not JSON"}
	errNotOne   = &crp.Error{Code: -32600, Data: crp.ErrorData{Name: "invalid_request"}, Message: "the body must be one JSON-RPC 2.0 message; batches are not accepted"}
	errNoMethod = &crp.Error{Code: -32601, Data: crp.ErrorData{Name: "method_not_found"}, Message: "the methods are crp/use, crp/list, crp/lease and crp/revoke"}
)

// message is as much of a JSON-RPC request as routing needs.
type message struct {
	Version string          `json:"jsonrpc"`
	ID      json.RawMessage `json:"id"`
	Method  string          `json:"method"`
	Params  json.RawMessage `json:"params"`
}

func (e *Endpoint) serveMCP(w http.ResponseWriter, r *http.Request) {
	if err := e.checkOrigin(r); err != nil {
		httpjson.Problem(w, err)
		return
	}
	if r.Method == http.MethodDelete && r.Header.Get(credat.SessionHeader) != "" && e.mayLogIn(r) {
		e.endSession(w, r)
		return
	}
	p, err := e.identify(r)
	if err != nil && e.mayLogIn(r) {
		e.serveAnonymous(w, r, err)
		return
	}
	if err != nil {
		e.turnAway(w, r, err)
		return
	}
	m, body, ok := readMessage(w, r)
	switch {
	case !ok:
	case m.isPlain(r):
		e.servePlain(w, r, p, m)
	default:
		e.serveSDK(w, r, &visit{principal: p}, body)
	}
}

// readMessage reads the one message of a POST, or answers for it and returns false.
func readMessage(w http.ResponseWriter, r *http.Request) (m *message, body []byte, ok bool) {
	if r.Method != http.MethodPost {
		w.Header().Set("Allow", http.MethodPost)
		httpjson.Problem(w, &broker.Refusal{Status: http.StatusMethodNotAllowed, Code: "method_not_allowed", Detail: "this endpoint takes POST only"})
		return nil, nil, false
	}
	if mediaType, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); mediaType != "application/json" {
		httpjson.Problem(w, &broker.Refusal{Status: http.StatusUnsupportedMediaType, Code: "not_json", Detail: "send Content-Type: application/json, as curl --json does"})
		return nil, nil, false
	}
	body, err := httpjson.Body(w, r)
	if err != nil {
		httpjson.Problem(w, err)
		return nil, nil, false
	}
	m = new(message)
	switch err := json.Unmarshal(body, m); {
	case err != nil && !json.Valid(body):
		answer(w, http.StatusBadRequest, nil, errNotJSON)
	case err != nil || m.Version != "" && m.Version != "2.0":
		answer(w, http.StatusBadRequest, nil, errNotOne)
	default:
		return m, body, true
	}
	return nil, nil, false
}

// metaRevision is the first revision of MCP in which every call carries _meta.
const metaRevision = "2026-07-28"

// earlierRevisions add nothing to a JSON-RPC call but the header that names them.
var earlierRevisions = slices.DeleteFunc(mcp.SupportedProtocolVersions(), func(revision string) bool { return revision >= metaRevision })

// isPlain reports whether a message is a CRP call in which there is nothing of MCP to
// act on: a Credat session's header has been read by then. The SDK would only add to its
// cost, and would refuse the specification's examples, which lack jsonrpc and id.
func (m *message) isPlain(r *http.Request) bool {
	revision := r.Header.Get("Mcp-Protocol-Version")
	isCall := m.Version != "" && m.ID != nil
	return strings.HasPrefix(m.Method, "crp/") && !bytes.Contains(m.Params, []byte(`"_meta"`)) &&
		(revision == "" || isCall && slices.Contains(earlierRevisions, revision))
}

func (e *Endpoint) servePlain(w http.ResponseWriter, r *http.Request, p broker.Principal, m *message) {
	call, known := e.methods[m.Method]
	if !known {
		answer(w, http.StatusOK, m.ID, errNoMethod)
		return
	}
	switch result, refusal := call(r.Context(), p, m.Params); {
	case refusal == nil:
		if m.ID == nil {
			m.ID = json.RawMessage("null")
		}
		// Both parts are valid JSON, which an encoder would only scan again.
		httpjson.WriteEncoded(w, fmt.Appendf(nil, `{"jsonrpc":"2.0","id":%s,"result":%s}`+"\n", []byte(m.ID), []byte(result)))
	case isOutage(refusal.Code):
		answer(w, http.StatusServiceUnavailable, m.ID, refusal)
	default:
		answer(w, http.StatusOK, m.ID, refusal)
	}
}

func answer(w http.ResponseWriter, status int, id json.RawMessage, refusal *crp.Error) {
	httpjson.Write(w, status, struct {
		Version string          `json:"jsonrpc"`
		ID      json.RawMessage `json:"id"`
		Error   *crp.Error      `json:"error"`
	}{"2.0", id, refusal})
}

func (e *Endpoint) serveSDK(w http.ResponseWriter, r *http.Request, v *visit, body []byte) {
	r = r.WithContext(context.WithValue(r.Context(), visitKey{}, v))
	r.Body = io.NopCloser(bytes.NewReader(body))
	// The SDK wants both accepted, though it only ever answers with JSON here.
	r.Header.Set("Accept", "application/json, text/event-stream")
	e.mcp.ServeHTTP(&visitWriter{ResponseWriter: w, visit: v}, r)
}

// visitWriter gives an outage its HTTP status, which the SDK has no way to do.
type visitWriter struct {
	http.ResponseWriter
	visit *visit
	begun bool
}

func (w *visitWriter) WriteHeader(status int) {
	if w.begun = true; w.visit.unavailable.Load() {
		status = http.StatusServiceUnavailable
	}
	w.ResponseWriter.WriteHeader(status)
}

func (w *visitWriter) Write(p []byte) (int, error) {
	if !w.begun {
		w.WriteHeader(http.StatusOK)
	}
	return w.ResponseWriter.Write(p)
}

func (w *visitWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

var crossOrigin = http.NewCrossOriginProtection()

// checkOrigin keeps web pages out: those of another origin, and those whose name
// has been pointed at this machine's loopback.
func (e *Endpoint) checkOrigin(r *http.Request) error {
	if crossOrigin.Check(r) != nil {
		return &broker.Refusal{Status: http.StatusForbidden, Code: "cross_origin", Detail: "requests from another origin are refused"}
	}
	host := (&url.URL{Host: r.Host}).Hostname()
	if local, _ := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr); local == nil || !local.IP.IsLoopback() || weburl.IsLoopback(host) {
		return nil
	}
	if public, err := url.Parse(e.current.Load().config.PublicURL); err == nil && strings.EqualFold(public.Hostname(), host) {
		return nil
	}
	return &broker.Refusal{Status: http.StatusForbidden, Code: "unknown_host", Detail: "the Host header is neither loopback nor that of public_url"}
}

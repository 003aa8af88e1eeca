package conformance

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/leasegate/leasegate/crp"
)

// The revisions of MCP. The first opens with initialize, and the second repeats itself in every request.
const (
	legacyRevision = "2025-11-25"
	modernRevision = "2026-07-28"
)

const (
	callTimeout   = 30 * time.Second
	maxReplyBytes = 4 << 20
	suiteName     = "crp-conformance"
)

// object is a JSON object. Requests are built loosely, since some are meant to be wrong.
type object = map[string]any

// refusal is a JSON-RPC error, or with Code zero a bare HTTP status.
type refusal struct {
	Code    crp.Code        `json:"code"`
	Message string          `json:"message"`
	Data    json.RawMessage `json:"data"`
	status  int
}

func (r *refusal) Error() string {
	if r.Code == 0 {
		return fmt.Sprintf("HTTP %d", r.status)
	}
	return fmt.Sprintf("error %d (%s)", int(r.Code), r.Message)
}

func (r *refusal) Unwrap() error { return r.Code }

func isRefusal(err error) bool {
	_, ok := errors.AsType[*refusal](err)
	return ok
}

// session is a client of MCP's streamable HTTP transport. Unlike [crp.Client]
// it assumes nothing of Leasegate, and shows every reply to observe.
type session struct {
	ctx             context.Context
	client          http.Client
	endpoint, token string
	version         string // of CRP, as offered
	observe         func(method string, reply []byte)

	revision, id string
	calls        int
}

// open negotiates, and returns the value of experimental.crp, if there is one.
func (s *session) open() (json.RawMessage, error) {
	s.revision, s.id = "", ""
	result, err := s.call("initialize", object{
		"protocolVersion": legacyRevision, "capabilities": s.capabilities(), "clientInfo": object{"name": suiteName, "version": crp.Version},
	})
	if isRefusal(err) && !errors.Is(err, crp.VersionMismatch) {
		s.revision = modernRevision
		if discovered, modernErr := s.call("server/discover", nil); modernErr == nil || errors.Is(modernErr, crp.VersionMismatch) {
			result, err = discovered, modernErr
		}
	}
	if err != nil {
		return nil, err
	}
	var opening struct {
		ProtocolVersion string
		Capabilities    struct{ Experimental struct{ CRP json.RawMessage } }
	}
	if json.Unmarshal(result, &opening) != nil {
		return nil, errors.New("the reply is not an MCP server's opening")
	}
	if s.revision == "" {
		s.revision = cmp.Or(opening.ProtocolVersion, legacyRevision)
		_, _ = s.post(object{"method": "notifications/initialized"}) // a provider that minds will refuse the next call
	}
	return opening.Capabilities.Experimental.CRP, nil
}

func (s *session) capabilities() object {
	return object{"experimental": object{"crp": crp.Capability{Version: s.version}}}
}

func (s *session) call(method string, params object) (json.RawMessage, error) {
	all := object{}
	maps.Copy(all, params)
	if s.revision == modernRevision {
		all["_meta"] = object{
			"io.modelcontextprotocol/protocolVersion":    modernRevision,
			"io.modelcontextprotocol/clientCapabilities": s.capabilities(),
		}
	}
	s.calls++
	return s.post(object{"id": s.calls, "method": method, "params": all})
}

func (s *session) post(message object) (json.RawMessage, error) {
	message["jsonrpc"] = "2.0"
	method := fmt.Sprint(message["method"])
	body, err := json.Marshal(message)
	if err != nil {
		return nil, err
	}
	header := http.Header{"Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"}, "Mcp-Method": {method}}
	for name, value := range map[string]string{"Mcp-Protocol-Version": s.revision, "Mcp-Session-Id": s.id} {
		if value != "" {
			header.Set(name, value)
		}
	}
	var answer envelope
	err = s.exchange(method, http.MethodPost, s.endpoint, s.token, header, body, func(reply *http.Response, body io.Reader) error {
		s.id = cmp.Or(s.id, reply.Header.Get("Mcp-Session-Id"))
		answer = readEnvelope(reply.Header.Get("Content-Type"), body)
		switch {
		case answer.Error != nil:
			answer.Error.status = reply.StatusCode
			return answer.Error
		case reply.StatusCode != http.StatusOK:
			return &refusal{status: reply.StatusCode}
		case answer.Result == nil:
			return errors.New("the reply is not a JSON-RPC response")
		}
		return nil
	})
	return answer.Result, err
}

// exchange makes one HTTP request, and shows observe as much of the reply as read has read.
func (s *session) exchange(label, method, target, bearer string, header http.Header, body []byte, read func(*http.Response, io.Reader) error) error {
	ctx, cancel := context.WithTimeout(s.ctx, callTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, target, bytes.NewReader(body))
	if err != nil {
		return errors.New("the URL is malformed")
	}
	maps.Copy(request.Header, header)
	if bearer != "" {
		request.Header.Set("Authorization", "Bearer "+bearer)
	}
	reply, err := s.client.Do(request)
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return failed.Err // without the URL, which can be a capability
	}
	defer reply.Body.Close()
	var seen bytes.Buffer
	_ = reply.Header.Write(&seen) // a Buffer takes everything
	err = read(reply, io.TeeReader(io.LimitReader(reply.Body, maxReplyBytes), &seen))
	_ = reply.Trailer.Write(&seen)
	s.observe(label, seen.Bytes())
	return err
}

type envelope struct {
	Result json.RawMessage
	Error  *refusal
}

// readEnvelope finds the response in a JSON body or an event stream. It is empty if there is none.
func readEnvelope(contentType string, body io.Reader) envelope {
	parse := func(data []byte) (e envelope) {
		if json.Unmarshal(data, &e) != nil {
			return envelope{}
		}
		return e
	}
	if !strings.HasPrefix(contentType, "text/event-stream") {
		data, _ := io.ReadAll(body) // what is cut short will not parse
		return parse(data)
	}
	lines := bufio.NewScanner(body)
	lines.Buffer(nil, maxReplyBytes)
	for data := []byte(nil); lines.Scan(); {
		if part, ok := bytes.CutPrefix(lines.Bytes(), []byte("data:")); ok {
			data = append(append(data, part...), '\n')
		} else if len(lines.Bytes()) == 0 {
			if e := parse(data); e.Result != nil || e.Error != nil {
				return e
			}
			data = nil
		}
	}
	return envelope{}
}

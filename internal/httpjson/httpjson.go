// Package httpjson reads and writes the JSON of the gateway's own HTTP APIs.
// Its errors name the field at fault and never quote a value.
package httpjson

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"reflect"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/leasegate/leasegate/broker"
)

const (
	// MaxBody is the largest body of a call to the gateway itself.
	MaxBody      = 1 << 20
	bodyPatience = 30 * time.Second
)

// Write answers with a JSON value.
func Write[T any](w http.ResponseWriter, status int, value T) {
	label(w.Header(), "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(value) // fails only when the caller has gone
}

// WriteEncoded answers with JSON that is encoded already.
func WriteEncoded(w http.ResponseWriter, encoded []byte) {
	label(w.Header(), "application/json")
	_, _ = w.Write(encoded) // fails only when the caller has gone
}

func label(h http.Header, contentType string) {
	h["Content-Type"], h["Cache-Control"], h["X-Content-Type-Options"] = []string{contentType}, []string{"no-store"}, []string{"nosniff"}
}

// Problem answers with the RFC 9457 problem that an error amounts to.
func Problem(w http.ResponseWriter, err error) {
	refusal := broker.Refuse(err)
	body := Describe(w.Header(), refusal)
	w.WriteHeader(refusal.Status)
	_, _ = w.Write(body) // fails only when the caller has gone
}

// Describe sets the headers of a refusal's problem document, and returns its body.
func Describe(header http.Header, refusal *broker.Refusal) []byte {
	body, _ := json.Marshal(struct { // strings always encode
		Title  string `json:"title,omitempty"`
		Status int    `json:"status"`
		Code   string `json:"code"`
		Detail string `json:"detail"`
	}{http.StatusText(refusal.Status), refusal.Status, refusal.Code, refusal.Detail})
	body = append(body, '\n')
	label(header, "application/problem+json")
	header.Set("Content-Length", strconv.Itoa(len(body)))
	if refusal.RetryAfter > 0 {
		header.Set("Retry-After", strconv.Itoa(int(math.Ceil(refusal.RetryAfter.Seconds()))))
	}
	return body
}

// Respond answers with the value, or with the problem if there is one.
func Respond[T any](w http.ResponseWriter, value T, err error) {
	if err != nil {
		Problem(w, err)
		return
	}
	Write(w, http.StatusOK, value)
}

// Invalid is the refusal of a malformed request.
func Invalid(detail string) error {
	return &broker.Refusal{Status: http.StatusBadRequest, Code: "invalid_request", Detail: detail}
}

var errTooLarge = &broker.Refusal{Status: http.StatusRequestEntityTooLarge, Code: "too_large", Detail: "the body is larger than 1 MiB"}

// Body reads a request's body, within a size and a time.
func Body(w http.ResponseWriter, r *http.Request) ([]byte, error) {
	if r.ContentLength > MaxBody {
		return nil, errTooLarge
	}
	control := http.NewResponseController(w)
	_ = control.SetReadDeadline(time.Now().Add(bodyPatience)) // only a test's recorder lacks deadlines
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, MaxBody))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return nil, errTooLarge
	} else if err != nil {
		return nil, Invalid("the body did not arrive whole")
	}
	_ = control.SetReadDeadline(time.Time{})
	return bytes.TrimPrefix(body, []byte("\ufeff")), nil
}

// Read decodes a request's body with [Decode]. An empty one is the zero value.
func Read[T any](w http.ResponseWriter, r *http.Request) (value T, err error) {
	body, err := Body(w, r)
	if err != nil {
		return value, err
	}
	if wrong := Decode(body, &value, "body"); wrong != nil {
		return value, Invalid(wrong.Error())
	}
	return value, nil
}

// FieldError is a fault in one member of a JSON object.
type FieldError struct{ Field, Problem string }

func (e *FieldError) Error() string { return e.Field + ": " + e.Problem }

// Decode reads one JSON object, called whole in errors. It refuses unknown
// members, since a misspelt limit would otherwise be no limit.
func Decode[T any](data []byte, value *T, whole string) *FieldError {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(value)
	if err == nil && !decoder.More() || errors.Is(err, io.EOF) {
		return nil
	}
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return &FieldError{fieldPath(mismatch.Field, whole), "must be " + describe(mismatch.Type)}
	}
	if _, ok := errors.AsType[*time.ParseError](err); ok || err != nil && strings.HasPrefix(err.Error(), "Time.UnmarshalJSON") {
		return &FieldError{"expiresAt", "must be a time such as 2030-01-31T12:00:00Z"}
	}
	if name, unknown := strings.CutPrefix(fmt.Sprint(err), `json: unknown field "`); unknown {
		return &FieldError{fmt.Sprintf("%.64s", strings.TrimSuffix(name, `"`)), "is not a known field"}
	}
	return &FieldError{whole, "is not one JSON object"}
}

// fieldPath drops the Go names of embedded structs from the decoder's path.
func fieldPath(path, whole string) string {
	for path != "" && unicode.IsUpper(rune(path[0])) {
		_, path, _ = strings.Cut(path, ".")
	}
	if path == "" {
		return whole
	}
	return path
}

func describe(t reflect.Type) string {
	switch t.Kind() {
	case reflect.String:
		return "a string"
	case reflect.Int, reflect.Int64:
		return "a whole number"
	case reflect.Bool:
		return "true or false"
	case reflect.Slice:
		return "a list"
	default:
		return "an object"
	}
}

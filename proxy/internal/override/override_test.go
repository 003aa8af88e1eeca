package override_test

import (
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/leasegate/leasegate/proxy/internal/override"
)

func TestInHead(t *testing.T) {
	for _, name := range []string{"X-Http-Method-Override", "X-Http-Method", "X-Method-Override", "X_http_method_override"} {
		if got := override.InHead(http.Header{name: {"get, delete", "GET"}}, ""); !slices.Equal(got, override.Methods{"GET", "DELETE"}) {
			t.Errorf("%s: got %q", name, got)
		}
	}
	for _, query := range []string{
		"_method=delete", "a=1&%5Fmethod=%44ELETE", "a=1;_method=DELETE", ".method=DELETE", "+_method=DELETE",
		"_method[]=DELETE", "_HttpMethod=DELETE", "%24httpMethod=DELETE", "x-http-method-override=DELETE",
	} {
		if got := override.InHead(nil, query); !slices.Equal(got, override.Methods{"DELETE"}) {
			t.Errorf("%s: got %q", query, got)
		}
	}
	if got := override.InHead(http.Header{"X-Http-Methods": {"PUT"}}, "payment_method=card&method=a&q=_method%3DPUT&_method="); got != nil {
		t.Errorf("found %q where there is none", got)
	}
}

func part(disposition, value string) string {
	return "--b\r\nContent-Disposition: form-data; " + disposition + "\r\nContent-Type: text/plain\r\n\r\n" + value + "\r\n"
}

func TestForms(t *testing.T) {
	padding := strings.Repeat("x", 100_000)
	for _, c := range []struct {
		kind, body string
		overrides  bool
	}{
		{"", "_method=DELETE", true},
		{"application/x-www-form-urlencoded", "a=" + padding + "&_method=delete", true},
		{"application/x-www-form-urlencoded", "a=" + padding + "_method=DELETE&payment_method=card", false},
		{"multipart/form-data", part(`name="file"`, padding) + part(`name="_method"`, "DELETE") + "--b--", true},
		{"multipart/form-data", part("\r\n NAME=_method", "DELETE"), true},
		{"multipart/form-data", part(`name*=utf-8''%5Fmethod`, "DELETE"), true},
		{"multipart/form-data", part(`a="`+padding+`"; name="_method"`, "DELETE"), true},
		{"multipart/form-data", part(`name="page"; filename="_method"`, "<input name=\"_method\">\r\n\r\nDELETE"), false},
	} {
		form, _ := override.FormOf(c.kind)
		if got := override.Methods(nil).InBody(form, []byte(c.body)); slices.Contains(got, "DELETE") != c.overrides {
			t.Errorf("%.60q: found %q", c.body, got)
		}
		// A stated length ends a body before its source says so.
		guard := override.NewGuard(form, []byte(c.body[:4]), iotest.HalfReader(strings.NewReader(c.body[4:])), int64(len(c.body)))
		rest, err := io.ReadAll(guard)
		if whole := string(rest) == c.body[4:]; whole == c.overrides || errors.Is(err, override.ErrFound) != c.overrides {
			t.Errorf("%.60q: the guard passed %d of %d bytes: %v", c.body, len(rest)+4, len(c.body), err)
		}
	}
}

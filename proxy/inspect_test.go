package proxy

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/leasegate/leasegate/internal/config"
)

func TestTransactionValue(t *testing.T) {
	const (
		json    = "Content-Type: application/json"
		form    = "Content-Type: application/x-www-form-urlencoded"
		refused = -1
	)
	inJSON, inForm := config.TransactionValue{JSON: "amount"}, config.TransactionValue{Form: "amount"}
	inQuery, inHeader := config.TransactionValue{Query: "amount"}, config.TransactionValue{Header: "x-amount"}
	for _, c := range []struct {
		where                config.TransactionValue
		query, headers, body string
		want                 float64
	}{
		{inJSON, "", json, `{"amount": 5}`, 5},
		{inJSON, "", json, `{"amount": 5}` + strings.Repeat(" ", 200_000), 5},
		{inJSON, "", json, `{"amount": 5}` + strings.Repeat(" ", maxValuedBody), refused},
		{inJSON, "amount=900", json, `{"amount": 5}`, refused},
		{inJSON, "", form, `{"amount": 5, "x": "&amount=900&"}`, refused},
		{inJSON, "", json + "\n" + form, `{"amount": 5}`, refused},
		{inJSON, "", json + "\nConnection: content-type", `{"amount": 5}`, refused},
		{inJSON, "", json + "\nContent-Encoding: gzip", `{"amount": 5}`, refused},
		{inForm, "", form, "amount=5", 5},
		{inForm, "amount=900", form, "amount=5", refused},
		{inQuery, "amount=5", "", "", 5},
		{inQuery, "amount=5", json, `{"to": "x"}`, 5},
		{inQuery, "amount=5", json, `{"amount": 900}`, refused},
		{inQuery, "amount=5", form, "amount=900", refused},
		{inQuery, "amount=5", "Content-Type: multipart/form-data", "--b", refused},
		{inHeader, "", "X-Amount: 5", "", 5},
		{inHeader, "", "X-Amount: 5\nX_Amount: 900", "", refused},
		{inHeader, "", "X-Amount: 5\nConnection: x-amount", "", refused},
		{inHeader, "", "", "", refused},
	} {
		r := httptest.NewRequest(http.MethodPost, "/?"+c.query, strings.NewReader(c.body))
		for line := range strings.Lines(c.headers) {
			name, value, _ := strings.Cut(strings.TrimSpace(line), ": ")
			r.Header.Add(name, value)
		}
		x := &exchange{caller: caller{w: httptest.NewRecorder(), r: r}}
		x.upload = newUpload(&x.caller)
		got, err := x.TransactionValue(&config.Service{TransactionValue: &c.where})
		if err != nil {
			got = refused
		}
		if got != c.want {
			t.Errorf("%+v ?%s %q %.40s: got %v, %v", c.where, c.query, c.headers, c.body, got, err)
		}
		if c.body != "" {
			sent := &http.Request{}
			x.upload.attach(sent, nil)
			if body, _ := io.ReadAll(sent.Body); string(body) != c.body {
				t.Errorf("%.40s: reading the value changed the body", c.body)
			}
		}
	}
}

package mcpserver

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/leasegate/leasegate/crp"
)

func TestRelayDropsOnlyWhatBelongsToOneHop(t *testing.T) {
	gateway := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if body, _ := io.ReadAll(r.Body); !strings.Contains(string(body), `"params":{"context":{"_meta":2},"misspelt":9007199254740993}`) {
			t.Errorf("the gateway got %s", body)
		}
		_, _ = io.WriteString(w, `{"result":{"_meta":{},"resultType":"complete","service":"crm"}}`)
	}))
	defer gateway.Close()
	params := json.RawMessage(`{"_meta":1,"context":{"_meta":2},"misspelt":9007199254740993}`)
	if result, refusal := Relay(&crp.Client{URL: gateway.URL})(t.Context(), crp.MethodUse, params); string(result) != `{"service":"crm"}` {
		t.Errorf("got %s, %v", result, refusal)
	}
}

package sdktest

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"testing"

	"github.com/anthropics/anthropic-sdk-go"
	"github.com/anthropics/anthropic-sdk-go/option"
)

func TestAnthropic(t *testing.T) {
	t.Parallel()
	received := make(chan bool, 1)
	api := http.NewServeMux()
	api.HandleFunc("POST /v1/messages", func(w http.ResponseWriter, r *http.Request) {
		same(t, "the SDK's version header", r.Header.Get("Anthropic-Version"), "2023-06-01")
		inStep(w, r, received, "event: content_block_delta\n"+`data: {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": %q}}`)
		if r.Header.Get("X-Break") != "" {
			panic(http.ErrAbortHandler)
		}
		_, _ = io.WriteString(w, "event: message_stop\n"+`data: {"type": "message_stop"}`+"\n\n")
	})
	api.HandleFunc("GET /v1/models", func(w http.ResponseWriter, r *http.Request) {
		id := r.FormValue("after_id") + "m"
		replyJSON(w, http.StatusOK, `{"data": [{"id": %[1]q}], "first_id": %[1]q, "last_id": %[1]q, "has_more": %t}`, id, len(id) < 3)
	})
	api.HandleFunc("GET /v1/models/{id}", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Request-Id", "req_1")
		replyJSON(w, http.StatusNotFound, `{"type": "error", "error": {"type": "not_found_error", "message": "not for %s"}}`, apiKey)
	})
	lease := serveOne(t, upstream(t, "X-Api-Key", apiKey, api), "type: api_key, header: x-api-key").useRoutes(t, "POST /v1/messages", "GET /v1/models", "GET /v1/models/*")
	client := anthropic.NewClient(option.WithBaseURL(lease.ProxyBaseURL), option.WithAPIKey(placeholder))
	converse := func(t *testing.T, options ...option.RequestOption) error {
		stream := client.Messages.NewStreaming(t.Context(), anthropic.MessageNewParams{
			Model: "m", MaxTokens: 10, Messages: []anthropic.MessageParam{anthropic.NewUserMessage(anthropic.NewTextBlock("hello"))},
		}, options...)
		var said []string
		for stream.Next() {
			if event := stream.Current(); event.Type == "content_block_delta" {
				said = append(said, event.Delta.Text)
				received <- true
			}
		}
		same(t, "said", fmt.Sprint(said), fmt.Sprint(words))
		return stream.Err()
	}

	t.Run("streaming", func(t *testing.T) { must(t, converse(t)) })
	t.Run("a stream that breaks", func(t *testing.T) {
		if converse(t, option.WithHeader("X-Break", "1")) == nil {
			t.Error("it looks complete")
		}
	})
	t.Run("paging", func(t *testing.T) {
		var ids []string
		models := client.Models.ListAutoPaging(t.Context(), anthropic.ModelListParams{})
		for models.Next() {
			ids = append(ids, models.Current().ID)
		}
		must(t, models.Err())
		same(t, "models", fmt.Sprint(ids), "[m mm mmm]")
	})
	t.Run("errors", func(t *testing.T) {
		_, err := client.Models.Get(t.Context(), "m", anthropic.ModelGetParams{})
		if failure, ok := errors.AsType[*anthropic.Error](err); !ok || failure.StatusCode != http.StatusNotFound || failure.RequestID != "req_1" {
			t.Fatalf("the upstream's error came as %v", err)
		}
		mentions(t, "the upstream's error", err.Error(), "not for "+maskedKey)
		_, err = client.Messages.Batches.List(t.Context(), anthropic.MessageBatchListParams{})
		mentions(t, "the gateway's refusal", fmt.Sprint(err), "route_not_allowed")
	})
}

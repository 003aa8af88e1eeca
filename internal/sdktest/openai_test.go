package sdktest

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
)

func TestOpenAI(t *testing.T) {
	t.Parallel()
	received := make(chan bool, 1)
	var throttled atomic.Bool
	api := http.NewServeMux()
	api.HandleFunc("POST /v1/chat/completions", func(w http.ResponseWriter, r *http.Request) {
		if !throttled.Swap(true) {
			w.Header().Set("Retry-After-Ms", "1")
			replyJSON(w, http.StatusTooManyRequests, `{"error": {"code": "rate_limit_exceeded"}}`)
			return
		}
		inStep(w, r, received, `data: {"object": "chat.completion.chunk", "choices": [{"index": 0, "delta": {"content": %q}}]}`)
		_, _ = io.WriteString(w, "data: [DONE]\n\n")
	})
	api.HandleFunc("GET /v1/files", func(w http.ResponseWriter, r *http.Request) {
		id := r.FormValue("after") + "f"
		replyJSON(w, http.StatusOK, `{"object": "list", "data": [{"id": %q}], "has_more": %t}`, id, len(id) < 3)
	})
	api.HandleFunc("POST /v1/files", func(w http.ResponseWriter, r *http.Request) {
		if _, file, err := r.FormFile("file"); err == nil {
			replyJSON(w, http.StatusOK, `{"id": "f", "bytes": %d}`, file.Size)
		}
	})
	api.HandleFunc("GET /v1/models/{id}", func(w http.ResponseWriter, _ *http.Request) {
		replyJSON(w, http.StatusNotFound, `{"error": {"code": "model_not_found", "message": "not for %s"}}`, apiKey)
	})
	lease := serveOne(t, upstream(t, "Authorization", "Bearer "+apiKey, api)+"/v1", "type: oauth_bearer").
		useRoutes(t, "POST /chat/completions", "GET /files", "POST /files", "GET /models/*")
	client := openai.NewClient(option.WithBaseURL(lease.ProxyBaseURL), option.WithAPIKey(placeholder))

	t.Run("streaming, after the SDK's own retry", func(t *testing.T) {
		stream := client.Chat.Completions.NewStreaming(t.Context(), openai.ChatCompletionNewParams{
			Model: "m", Messages: []openai.ChatCompletionMessageParamUnion{openai.UserMessage("hello")},
		})
		var said []string
		for stream.Next() {
			said = append(said, stream.Current().Choices[0].Delta.Content)
			received <- true
		}
		must(t, stream.Err())
		same(t, "said", fmt.Sprint(said), fmt.Sprint(words))
	})
	t.Run("paging", func(t *testing.T) {
		var ids []string
		files := client.Files.ListAutoPaging(t.Context(), openai.FileListParams{})
		for files.Next() {
			ids = append(ids, files.Current().ID)
		}
		must(t, files.Err())
		same(t, "files", fmt.Sprint(ids), "[f ff fff]")
	})
	t.Run("upload", func(t *testing.T) {
		file, err := client.Files.New(t.Context(), openai.FileNewParams{File: strings.NewReader(strings.Repeat("line\n", 1<<20)), Purpose: openai.FilePurposeBatch})
		must(t, err)
		same(t, "size", file.Bytes, 5<<20)
	})
	t.Run("errors", func(t *testing.T) {
		_, err := client.Models.Get(t.Context(), "m")
		if failure, ok := errors.AsType[*openai.Error](err); !ok || failure.Code != "model_not_found" || failure.Message != "not for "+maskedKey {
			t.Errorf("the upstream's error came as %v", err)
		}
		_, err = client.Models.Delete(t.Context(), "m")
		failure, ok := errors.AsType[*openai.Error](err)
		if !ok || failure.StatusCode != http.StatusForbidden {
			t.Fatalf("the gateway's refusal came as %v", err)
		}
		mentions(t, "the refusal", string(failure.DumpResponse(true)), "route_not_allowed")
	})
}

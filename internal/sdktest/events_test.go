package sdktest

import (
	"fmt"
	"net/http"
)

// words is what a model says. Each ends like the start of the key, which must not hold it back.
var words = []string{"ask", " sk-", " s"}

// inStep sends one event for each word, and each only once the client has had the one before.
func inStep(w http.ResponseWriter, r *http.Request, received <-chan bool, format string) {
	w.Header().Set("Content-Type", "text/event-stream")
	for _, word := range words {
		fmt.Fprintf(w, format+"\n\n", word)
		http.NewResponseController(w).Flush()
		select {
		case <-received:
		case <-r.Context().Done():
		}
	}
}

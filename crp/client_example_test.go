package crp_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/leasegate/leasegate/crp"
)

func ExampleClient_Hold() {
	gateway := cannedGateway()
	defer gateway.Close()

	client := &crp.Client{URL: gateway.URL, Token: crp.StaticToken("the consumer's token")}
	held, err := client.Hold(context.Background(), crp.UseParams{Service: "crm.example.com/api", IdentityScope: "agent-1"})
	if err != nil {
		log.Fatal(err)
	}
	defer held.Close()

	response, err := held.HTTPClient().Get("/contacts")
	if err != nil {
		log.Fatal(err)
	}
	defer response.Body.Close()
	contacts, _ := io.ReadAll(response.Body)
	fmt.Println(string(contacts))
	// Output: []
}

// cannedGateway stands in for `leasegate serve`.
func cannedGateway() *httptest.Server {
	mux := http.NewServeMux()
	mux.HandleFunc("POST /mcp", func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, `{"result":{"lease":{"id":"L","ttl":900,"renewable":true},"proxyBaseUrl":"http://%s/t/L"}}`, r.Host)
	})
	mux.HandleFunc("GET /t/L/contacts", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "[]") })
	return httptest.NewServer(mux)
}

package proxy_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"

	"github.com/leasegate/leasegate/proxy"
)

// A server asks Handles before any router of its own, which might clean the path.
func ExampleHandles() {
	rest := httptest.NewRequest(http.MethodGet, proxy.Prefix+"lease-0123/contacts/7", nil)

	grpc := httptest.NewRequest(http.MethodPost, "/crm.Contacts/Get", nil)
	grpc.Header.Set("Content-Type", "application/grpc")
	grpc.Header.Set(proxy.LeaseHeader, "lease-0123")

	control := httptest.NewRequest(http.MethodPost, "/mcp", nil)

	fmt.Println(proxy.Handles(rest), proxy.Handles(grpc), proxy.Handles(control))
	// Output: true true false
}

package cmd_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/leasegate/leasegate/cmd"
	"github.com/leasegate/leasegate/exchangers/builtin"
)

// callThroughRelay runs `leasegate mcp`, calls crp_use, hangs up, and returns the tool's text.
func callThroughRelay(t *testing.T, args ...string) string {
	t.Helper()
	stdin, toRelay := io.Pipe()
	fromRelay, stdout := io.Pipe()
	exited := make(chan int, 1)
	go func() {
		defer stdout.Close()
		exited <- cmd.Run(t.Context(), builtin.Kinds(), append([]string{"mcp"}, args...), stdin, stdout, t.Output())
	}()
	session, err := mcp.NewClient(&mcp.Implementation{Name: "host"}, nil).Connect(t.Context(), &mcp.IOTransport{Reader: fromRelay, Writer: toRelay}, nil)
	if err != nil {
		t.Fatal(err)
	}
	result, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: "crp_use", Arguments: map[string]string{"service": "crm"}})
	if err != nil {
		t.Fatal(err)
	}
	session.Close()
	if status := <-exited; status != 0 {
		t.Errorf("exit status %d after the host hung up", status)
	}
	return result.Content[0].(*mcp.TextContent).Text
}

func TestMCPRelayExplainsFailures(t *testing.T) {
	g := startCRM(t, "")
	expect := func(text string, wanted ...string) {
		t.Helper()
		for _, want := range wanted {
			if !strings.Contains(text, want) {
				t.Errorf("no %q in %s", want, text)
			}
		}
	}
	expect(callThroughRelay(t), g.URL()+"/api/v1/proxy/t/")

	stranger := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, `{"result":{}}`) }))
	expect(callThroughRelay(t, "--url", stranger.URL), "provider_error", "not a CRP result")
	stranger.Close()
	expect(callThroughRelay(t, "--url", stranger.URL), "provider_error", "could not be asked")

	t.Setenv("LEASEGATE_TOKEN", "wrong")
	expect(callThroughRelay(t), "policy_denied", "does not accept")
	t.Setenv("LEASEGATE_TOKEN", "")
	runAsConsumer(t, "mcp").expect(1, "no consumer token")
}

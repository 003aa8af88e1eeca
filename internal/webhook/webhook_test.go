package webhook_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	standard "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/leasegate/leasegate/crp"
	"github.com/leasegate/leasegate/internal/gatewaytest"
	"github.com/leasegate/leasegate/internal/testenv"
)

const signingSecret = "whsec_c2lnbmluZy1rZXktb2YtdGhlLXRlc3Qtd2ViaG9vaw=="

func start(t *testing.T, receive http.HandlerFunc) *gatewaytest.Gateway {
	world, receiver := gatewaytest.NewWorld(t), httptest.NewServer(receive)
	t.Cleanup(receiver.Close)
	return gatewaytest.Start(t, world.Services()+`
approvals: {max_pending: 1000, webhook: {url: "`+receiver.URL+`/private-path", secret: "file:hook"}}
grants:
  - {consumer: test, services: ["*"], identities: ["*"]}
  - {services: [crm], effect: require_approval}
`, world.Options(gatewaytest.WithFile("hook", signingSecret))...)
}

func ask(t *testing.T, g *gatewaytest.Gateway, identity string) (approvalID string) {
	t.Helper()
	_, err := g.Client().Use(t.Context(), crp.UseParams{Service: "crm", IdentityScope: identity})
	waiting, ok := errors.AsType[*crp.Error](err)
	if !ok || waiting.Code != crp.RequireApproval {
		t.Fatalf("got %v", err)
	}
	return waiting.Data.ApprovalID
}

func awaitLog(t *testing.T, g *gatewaytest.Gateway, text string) {
	t.Helper()
	testenv.Eventually(t, "the log says "+text, func() bool { return strings.Contains(g.Log(), text) })
}

func TestTheReferenceLibraryAcceptsARetriedAnnouncement(t *testing.T) {
	verifier, err := standard.NewWebhook(signingSecret)
	if err != nil {
		t.Fatal(err)
	}
	var attempts atomic.Int32
	bodies := make(chan []byte, 4)
	g := start(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if err := verifier.Verify(body, r.Header); err != nil {
			t.Error(err)
		}
		if attempts.Add(1) == 1 {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		bodies <- body
	})
	leaseID := g.Use(t, crp.UseParams{Service: "models"}).Lease.ID
	id := ask(t, g, "holder of "+leaseID)

	testenv.Eventually(t, "it has been delivered", func() bool { return len(bodies) > 0 })
	body := <-bodies
	var event struct {
		Type string
		Data struct{ ID, Service string }
	}
	if json.Unmarshal(body, &event) != nil || event.Type != "approval.requested" || event.Data.ID != id || event.Data.Service != "crm" {
		t.Errorf("got %s", body)
	}
	if strings.Contains(string(body), leaseID) {
		t.Errorf("it holds a lease ID: %s", body)
	}
}

func TestARedirectIsNeitherFollowedNorRetried(t *testing.T) {
	var calls atomic.Int32
	g := start(t, func(w http.ResponseWriter, r *http.Request) {
		if calls.Add(1) == 1 {
			http.Redirect(w, r, "/elsewhere", http.StatusTemporaryRedirect)
		}
	})
	ask(t, g, "agent")
	testenv.Eventually(t, "it is settled", func() bool { return strings.Contains(g.Log(), "status 307") || calls.Load() > 1 })
	if calls.Load() != 1 {
		t.Errorf("%d calls", calls.Load())
	}
}

func TestAReceiverThatHangsHoldsUpNothing(t *testing.T) {
	g := start(t, func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		<-r.Context().Done()
	})
	for i := range 280 {
		ask(t, g, fmt.Sprint("agent-", i))
	}
	awaitLog(t, g, "queue is full")
	if g.Stop(t); !strings.Contains(g.Log(), "context canceled") || strings.Contains(g.Log(), "private-path") {
		t.Errorf("the log must tell of the abandoned calls without their URL:\n%s", g.Log())
	}
}

// This is a small agent platform, run as a test:
//
//	go test -v ./examples/platform
//
// Two gateway processes share a real Redis behind a balancer. Entra, the two APIs and
// the workloads' token issuer are fakes on loopback. docs/platform.md is its guide.
package platform_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/leasegate/leasegate/crp"
	"github.com/leasegate/leasegate/internal/audit"
	"github.com/leasegate/leasegate/internal/authn/authntest"
	"github.com/leasegate/leasegate/internal/testenv"
)

const (
	agents = 50
	user   = "user@example.com"

	orchestrator agent = 1
	helper       agent = 2
	// mailer needs an approval, and is then retired in the middle of a stream.
	mailer agent = 7
)

type agent int

func (a agent) name() string     { return fmt.Sprintf("agent-%d", a) }
func (a agent) subject() string  { return fmt.Sprintf("system:serviceaccount:agents:pod-%d", a) }
func (a agent) clientID() string { return fmt.Sprintf("11111111-0000-0000-0000-%012d", a) }

// pod is an agent's workload. It begins with its own token and nothing else.
type pod struct {
	*crp.Client
	graph  crp.Handle
	stream io.ReadCloser
}

type platform struct {
	*world
	pods [agents]pod
	// delegated is the lease that the orchestrator gives its helper.
	delegated crp.Handle
}

func TestPlatform(t *testing.T) {
	testenv.Program(t, "curl")
	p := &platform{world: startWorld(t)}
	for n := range agent(agents) {
		p.pods[n].Client = &crp.Client{URL: p.url, Token: crp.StaticToken(p.cluster.Token(n.subject()))}
	}
	_ = t.Run("the controller registers 50 agents", p.register) &&
		t.Run("each calls Graph as itself", p.callGraph) &&
		t.Run("one delegates to a helper", p.delegate) &&
		t.Run("one needs approval", p.sendMail) &&
		t.Run("one is retired mid-stream", p.retire) &&
		t.Run("one query accounts for it", p.account) &&
		t.Run("a helper's lease ends with its orchestrator", p.retireOrchestrator)
}

func TestTheGuideShowsThisConfiguration(t *testing.T) {
	if !strings.Contains(read(t, "../../docs/platform.md"), read(t, "leasegate.yaml")) {
		t.Error("docs/platform.md differs from leasegate.yaml")
	}
}

// each runs work for all agents side by side.
func each(work func(agent) error) error {
	var group errgroup.Group
	group.SetLimit(8)
	for n := range agent(agents) {
		group.Go(func() error {
			if err := work(n); err != nil {
				return fmt.Errorf("%s: %w", n.name(), err)
			}
			return nil
		})
	}
	return group.Wait()
}

// expect makes a request as an agent would: with a URL and no credential.
func expect(method, url string, status int, text string) error {
	request, err := http.NewRequest(method, url, nil)
	if err != nil {
		return err
	}
	reply, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	if err == nil && (reply.StatusCode != status || !strings.Contains(string(body), text)) {
		err = fmt.Errorf("got %d %s, want %d %s", reply.StatusCode, body, status, text)
	}
	return err
}

func (p *platform) mustRefuse(t *testing.T, n agent, params crp.UseParams) {
	t.Helper()
	if _, err := p.pods[n].Use(t.Context(), params); !errors.Is(err, crp.PolicyDenied) {
		t.Fatalf("%s asked for %s as %q, and got %v", n.name(), params.Service, params.IdentityScope, err)
	}
}

func (p *platform) register(t *testing.T) {
	p.mustRefuse(t, mailer, crp.UseParams{Service: "models"})

	controller := &crp.Client{URL: p.url, Token: crp.StaticToken(controllerToken)}
	must(t, each(func(n agent) error {
		_, err := controller.PutAgent(t.Context(), n.name(), crp.Registration{Subject: n.subject(), Attributes: map[string]string{"client_id": n.clientID()}})
		return err
	}))
	p.leasegate(t, 0, "agent", "put", helper.name(), "--subject", helper.subject(),
		"--attribute", "client_id="+helper.clientID(), "--attribute", "orchestrator="+orchestrator.name())
	if listed := p.leasegate(t, 0, "agent", "list"); strings.Count(listed, "client_id=") != agents {
		t.Fatal(listed)
	}
}

func (p *platform) askGraph(n agent) error {
	return expect("GET", p.pods[n].graph.ProxyBaseURL+"/v1.0/users", 200, n.clientID()+" for itself")
}

func (p *platform) callGraph(t *testing.T) {
	must(t, each(func(n agent) (err error) {
		if p.pods[n].graph, err = p.pods[n].Use(t.Context(), crp.UseParams{Service: "graph", IdentityScope: crp.Self}); err != nil {
			return err
		}
		return p.askGraph(n)
	}))
	for n := range agent(agents) { // one after another, so that both replicas serve each
		must(t, errors.Join(p.askGraph(n), p.askGraph(n)))
	}
	const curl = `curl -sS "$LEASEGATE_BASE_URL/v1.0/users"`
	if seen := p.inPod(t, mailer, "exec", "graph", "--identity", "self", "--", "sh", "-c", curl); seen != mailer.clientID()+" for itself" {
		t.Errorf("under exec, Graph saw %s", seen)
	}
	if asked := len(p.entra.Forms()); asked != 2*agents {
		t.Errorf("Entra was asked %d times, though a token takes two steps and replicas share it", asked)
	}
	p.mustRefuse(t, mailer, crp.UseParams{Service: "graph", IdentityScope: helper.name()})
}

func (p *platform) delegate(t *testing.T) {
	printed := p.inPod(t, orchestrator, "use", "graph", "--parent", p.pods[orchestrator].graph.Lease.ID,
		"--identity", helper.name(), "--route", "GET /v1.0/users/*", "--uses", "20", "--json")
	must(t, json.Unmarshal([]byte(printed), &p.delegated))
	must(t, expect("GET", p.delegated.ProxyBaseURL+"/v1.0/users/42", 200, helper.clientID()))
	must(t, expect("GET", p.delegated.ProxyBaseURL+"/v1.0/groups", 403, ""))

	p.mustRefuse(t, mailer, crp.UseParams{IdentityScope: helper.name(), Delegation: &crp.Delegation{ParentLeaseID: p.pods[mailer].graph.Lease.ID}})
	p.mustRefuse(t, orchestrator, crp.UseParams{Service: "graph", IdentityScope: helper.name()})
}

func (p *platform) sendMail(t *testing.T) {
	usersToken := p.users.Token(user, authntest.Claims{"aud": blueprint})
	p.entra.Recognize(usersToken, user, blueprint)

	client, approved := *p.pods[mailer].Client, false
	client.AwaitApproval = func(pending *crp.Error) {
		if waiting := p.leasegate(t, 0, "approval", "list"); !strings.Contains(waiting, pending.Data.ApprovalID) {
			t.Fatal(waiting)
		}
		t.Log("leasegate approval approve\n" + p.leasegate(t, 1, "approval", "approve", pending.Data.ApprovalID))
		approved = true
	}
	mail, err := client.Use(t.Context(), crp.UseParams{
		Service: "mail", IdentityScope: crp.Self, SubjectToken: usersToken, Context: json.RawMessage(`{"purpose":"send the weekly report"}`),
	})
	if must(t, err); !approved {
		t.Fatal("the lease needed no approval")
	}
	must(t, expect("POST", mail.ProxyBaseURL+"/v1.0/me/sendMail", 200, mailer.clientID()+" for "+user))
}

func (p *platform) openStream(t *testing.T, n agent) error {
	models, err := p.pods[n].Use(t.Context(), crp.UseParams{Service: "models"})
	if err != nil {
		return err
	}
	reply, err := http.Post(models.ProxyBaseURL+"/v1/messages", "application/json", nil) //nolint:bodyclose // the cleanup does
	if err != nil {
		return err
	}
	p.pods[n].stream = reply.Body
	t.Cleanup(func() { reply.Body.Close() })
	first := make([]byte, len(firstEvent))
	if _, err := io.ReadFull(reply.Body, first); err != nil || string(first) != firstEvent {
		return errors.Join(fmt.Errorf("the stream began with %d %q", reply.StatusCode, first), err)
	}
	return nil
}

func (p *platform) retire(t *testing.T) {
	must(t, each(func(n agent) error { return p.openStream(t, n) }))
	others := func(work func(agent) error) error {
		return each(func(n agent) error {
			if n == mailer {
				return nil
			}
			return work(n)
		})
	}

	// The others go on calling Graph all through the retirement.
	var traffic errgroup.Group
	busy, stop := context.WithCancel(t.Context())
	defer stop()
	traffic.Go(func() (err error) {
		for err == nil && busy.Err() == nil {
			err = others(p.askGraph)
		}
		return err
	})
	t.Log("leasegate agent retire\n" + p.leasegate(t, 0, "agent", "retire", mailer.name()))
	if rest, err := io.ReadAll(p.pods[mailer].stream); err == nil {
		t.Errorf("the retired agent's stream ended as if it were whole, with %q", rest)
	}
	stop()
	must(t, traffic.Wait())

	for _, replica := range p.replicas {
		direct := strings.Replace(p.pods[mailer].graph.ProxyBaseURL, p.url, replica.URL, 1)
		must(t, expect("GET", direct+"/v1.0/users", 403, ""))
	}
	p.mustRefuse(t, mailer, crp.UseParams{Service: "models"})

	close(p.finishStreams)
	must(t, others(func(n agent) error {
		if rest, err := io.ReadAll(p.pods[n].stream); err != nil || string(rest) != lastEvent {
			return errors.Join(fmt.Errorf("the stream ended with %q", rest), err)
		}
		return p.askGraph(n)
	}))
}

func (p *platform) account(t *testing.T) {
	exports := t.TempDir()
	for i := range p.replicas {
		p.leasegate(t, i, "audit", "export", "--output", filepath.Join(exports, fmt.Sprintf("replica-%d.jsonl", i)))
	}
	p.leasegate(t, 0, "audit", "verify", exports)
	t.Log("leasegate audit tail\n" + p.leasegate(t, 0, "audit", "tail", "--agent", mailer.name(), exports))

	var records []audit.Record
	must(t, json.Unmarshal([]byte(p.leasegate(t, 0, "audit", "tail", "--agent", mailer.name(), "--json", exports)), &records))
	var story []string
	replicas := map[string]bool{}
	for _, r := range records {
		replicas[r.Chain] = true
		story = append(story, strings.Join(strings.Fields(fmt.Sprintln(r.Event, r.Decision, r.Service, r.Path, r.User, r.ApprovedBy)), " "))
	}
	for _, want := range []string{
		"agent registered",
		"request allow graph /v1.0/users",
		"request allow mail /v1.0/me/sendMail " + user + " on-call",
		"request allow models /v1/messages",
		"agent retired",
	} {
		if !slices.Contains(story, want) {
			t.Errorf("the answer lacks %q", want)
		}
	}
	if len(replicas) != len(p.replicas) {
		t.Errorf("the answer draws on %d replicas", len(replicas))
	}
}

func (p *platform) retireOrchestrator(t *testing.T) {
	p.leasegate(t, 1, "agent", "retire", orchestrator.name())
	must(t, expect("GET", p.delegated.ProxyBaseURL+"/v1.0/users/42", 403, "lease_revoked"))
	must(t, p.askGraph(helper))
}

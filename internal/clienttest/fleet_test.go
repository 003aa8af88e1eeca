package clienttest_test

import (
	"crypto/ed25519"
	"encoding/base64"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/leasegate/leasegate/credat/credattest"
	"github.com/leasegate/leasegate/internal/gatewaytest"
	"github.com/leasegate/leasegate/internal/redistest"
)

const (
	legacy, modern = "2025-11-25", "2026-07-28"
	agentDID       = "did:web:agent.example.com"
)

const callers = `
public_url: %s
consumers:
  - {name: test, token: "file:token"}
  - {name: fleet, credat: {owner: %q, agent_keys: {%q: %q}}}
grants:
  - {consumer: test, services: ["*"], identities: ["*"]}
  - {consumer: fleet, services: [crm], identities: [self]}
  - {services: [models], effect: require_approval}
`

// fleet is two replicas on one Redis, with the services of a [gatewaytest.World].
type fleet struct {
	url      string
	owner    *credattest.Identity
	agentKey ed25519.PrivateKey
}

func startFleet(t *testing.T) *fleet {
	t.Parallel()
	world, redis, balancer := gatewaytest.NewWorld(t), redistest.Start(t), gatewaytest.NewBalancer(t)
	public, private, _ := ed25519.GenerateKey(nil) // never fails
	f := &fleet{url: balancer.URL, owner: credattest.New(credattest.ES256), agentKey: private}
	yaml := world.Services() + fmt.Sprintf(callers, f.url, f.owner.DID, agentDID, base64.RawURLEncoding.EncodeToString(public))
	for range 2 {
		replica := gatewaytest.Start(t, yaml, world.Options(gatewaytest.WithRedis(redis.URL()))...)
		balancer.Add(replica.Addr("main"))
	}
	return f
}

// command returns a program that knows of the fleet what a consumer would, and no more.
func (f *fleet) command(t *testing.T, program string, args ...string) *exec.Cmd {
	command := exec.CommandContext(t.Context(), program, args...)
	command.Env = []string{"PATH=" + os.Getenv("PATH"), "LEASEGATE_URL=" + f.url, "LEASEGATE_TOKEN=" + gatewaytest.Token}
	return command
}

func output(t *testing.T, command *exec.Cmd) string {
	t.Helper()
	var stderr strings.Builder
	command.Stderr = &stderr
	out, err := command.Output()
	if err != nil {
		t.Fatalf("%v\n%s%s", err, out, &stderr)
	}
	return string(out)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

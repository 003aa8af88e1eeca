package main

import (
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/leasegate/leasegate/credat/credattest"
	"github.com/leasegate/leasegate/crp"
	"github.com/leasegate/leasegate/exchangers/builtin"
	"github.com/leasegate/leasegate/internal/config"
	"github.com/leasegate/leasegate/lease"
	"github.com/leasegate/leasegate/secret"
)

const operatorToken = "the-benchmark-operator-token"

// sizes is how much of everything a site has. Each lease is also an audit record.
type sizes struct {
	leases, agents, retired, quarantines, approvals int
	// services is also the number of grants.
	services, consumers, secrets int
	// family is the leases of a large tree, of a busy agent, and of a service that is revoked.
	family int
	// request is the routes, attributes or scopes in a long request, and its text in hundreds of bytes.
	request int
}

var usual = sizes{leases: 5000, agents: 1000, retired: 200, quarantines: 100, approvals: 100, services: 100, consumers: 20, secrets: 20, family: 100, request: 6}

// site is a gateway that has been in use.
type site struct {
	*gateway
	lab                              *lab
	times                            int
	config, upstream, admin, forward string
	// signer is both the owner of Credat agents and the issuer of JWTs.
	signer  *credattest.Identity
	session http.Header
	// family and waiting name a tree and an approval that stay.
	family, waiting string
}

func (l *lab) site(upstream string, redis process, times int) *site {
	s := &site{lab: l, times: times, upstream: upstream, admin: freeAddr(), forward: freeAddr(), signer: credattest.New(credattest.ES256)}
	s.gateway = l.gateway(s.setup(redis))
	s.config = l.path("gateway-" + portOf(s.addr) + "/leasegate.yaml")

	many := func(count int, work func(n int)) {
		each(0, count*times, connections, func(n int) error { work(n); return nil })
	}
	many(usual.agents, func(n int) { check(s.register(asAgent(n).IdentityScope)) })
	many(usual.retired, func(int) { must(s.client.RetireAgent(ctx, s.supply("name"))) })
	many(usual.quarantines, func(int) { s.supply("quarantined") })
	many(usual.approvals, func(int) { s.supply("approval") })
	many(usual.family, func(int) { s.use(crp.UseParams{Service: "api", IdentityScope: "agent-busy"}) })
	s.fill(0, usual.leases*times)
	s.family, s.waiting, s.session = lease.ID(s.supply("tree")).String(), s.supply("approval"), s.newSession(operatorToken)
	vault := must(config.Load(s.config, builtin.Kinds())).Vault()
	many(usual.secrets, func(n int) { check(vault.Set(fmt.Sprint("key-", n), secret.New(rand.Text()))) })
	return s
}

func (s *site) setup(redis process) setup {
	l, keys := s.lab, s.lab.write("keys-"+portOf(s.admin), `{"keys":[`+string(s.signer.JWK())+`]}`)
	return setup{
		upstream: s.upstream, redis: redis,
		consumers: fmt.Sprintf(",\n  {name: fleet, credat: {owner: '%s'}},\n  {name: pods, jwt: {issuer: 'https://issuer.example', audience: bench, jwks_file: %s}}", s.signer.DID, keys) +
			s.repeat(usual.consumers, "", func(n int) string {
				return fmt.Sprintf(",\n  {name: team-%d, token: 'file:%s'}", n, l.write(fmt.Sprint("tokens/", portOf(s.admin), "-", n), rand.Text()))
			}),
		grants: ",\n  {services: [service-0], effect: require_approval}" + s.repeat(usual.services, "", func(n int) string {
			return fmt.Sprintf(",\n  {consumer: team-%d, services: [service-%d], when: 'request.lifetime < %d'}", n%usual.consumers, n, 600+n)
		}),
		more: s.repeat(usual.services, "", func(n int) string {
			return fmt.Sprintf(`  - name: service-%d
    upstream: https://127.0.0.1:1/%[1]d
    scopes: {read: {routes: ['GET /**']}, write: {routes: ['POST /items', 'PUT /items/*']}}
    credential: {type: api_key, secret: 'file:%s', shared: true}
`, n, l.path("secret"))
		}) + fmt.Sprintf(`approvals: {max_pending: 10000}
admin: {listen: '%s', operators: [{name: ops, token: 'file:%s'}]}
forward_proxy: {listen: '%s', ca_cert_file: %[4]s, ca_key: 'file:%[4]s'}`, s.admin, l.write("operator", operatorToken), s.forward, l.certificate()),
	}
}

// repeat joins as many parts as the site's size makes of a usual count.
func (s *site) repeat(count int, separator string, part func(n int) string) string {
	parts := make([]string, count*s.times)
	for n := range parts {
		parts[n] = part(n)
	}
	return strings.Join(parts, separator)
}

// supply makes what a feature's input calls for.
func (s *site) supply(what string) string {
	name := "agent-" + strings.ToLower(rand.Text())
	take := func(count int, params crp.UseParams) {
		each(0, count, connections, func(int) error { s.use(params); return nil })
	}
	switch what {
	case "name":
	case "agent":
		take(10, crp.UseParams{Service: "api", IdentityScope: name})
	case "quarantined":
		s.callOperator(`POST /quarantines {"agent":"` + name + `"}`)
	case "secret":
		s.command("secret set " + name)
	case "service":
		take(usual.family*s.times, crp.UseParams{Service: "service-2"})
		return "service-2"
	case "lease":
		return s.use(asAgent(1)).Lease.ID
	case "fingerprint":
		return lease.ID(s.supply("lease")).String()
	case "tree":
		root := s.supply("lease")
		take(usual.family*s.times, crp.UseParams{Delegation: &crp.Delegation{ParentLeaseID: root}})
		return root
	case "family":
		return s.family
	case "approval":
		_, err := s.client.Use(ctx, crp.UseParams{Service: "service-0", IdentityScope: name})
		pending, _ := errors.AsType[*crp.Error](err)
		return pending.Data.ApprovalID
	case "address":
		return freeAddr()
	case "waiting":
		return s.waiting
	case "text":
		return strings.Repeat("Some text.", 10*usual.request*s.times)
	case "routes":
		return "[" + s.repeat(usual.request, ",", func(n int) string { return fmt.Sprintf(`"GET /items/%d/*"`, n) }) + "]"
	case "attributes":
		return "{" + s.repeat(usual.request, ",", func(n int) string { return fmt.Sprintf(`"key%d":"%0100[1]d"`, n) }) + "}"
	case "delegation":
		scopes := s.repeat(usual.request, " ", func(n int) string { return fmt.Sprint("scope-", n) })
		return s.signer.Delegate(credatAgent.DID, credattest.Grant{Scopes: strings.Fields(scopes)})
	case "jwt":
		encode := func(text string) string { return base64.RawURLEncoding.EncodeToString([]byte(text)) }
		signed := encode(`{"alg":"ES256"}`) + "." + encode(fmt.Sprintf(`{"iss":"https://issuer.example","aud":"bench","sub":%q,"exp":%d,"note":%q}`,
			name, time.Now().Add(time.Hour).Unix(), s.supply("text")))
		return signed + "." + s.signer.Sign(signed)
	default:
		panic("nothing supplies $" + what)
	}
	return name
}

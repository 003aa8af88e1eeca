package broker_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/leasegate/leasegate/broker"
	"github.com/leasegate/leasegate/crp"
	"github.com/leasegate/leasegate/internal/authn/authntest"
	"github.com/leasegate/leasegate/internal/gatewaytest"
)

var models = crp.UseParams{Service: "models"}

// podsOf is a configuration with an issuer's callers and users, and the server that has its keys.
func podsOf(t *testing.T, issuer *authntest.Issuer) (more string, keys *httptest.Server) {
	keys = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(issuer.JWKS()) }))
	t.Cleanup(keys.Close)
	return strings.NewReplacer("ISSUER", issuer.URL, "KEYS", keys.URL).Replace(`
  - name: mail
    upstream: WORLD/api
    subject_token: {issuer: ISSUER, audience: leasegate, jwks_url: KEYS/users}
    credential: {type: token_exchange, token_url: WORLD/token, auth_style: body, client_id: mail, client_secret: "file:client.secret"}
consumers:
  - {name: test, token: "file:token"}
  - {name: jobs, jwt: {issuer: ISSUER, audience: leasegate, jwks_url: KEYS/pods, subjects: ["job:*"]}}
  - {name: pods, jwt: {issuer: ISSUER, audience: leasegate, jwks_url: KEYS/pods, subjects: ["pod:*"]}}
grants:
  - {consumer: test, services: ["*"]}
  - {consumer: pods, services: ["*"]}`), keys
}

func TestAReloadKeepsAnIssuersKeys(t *testing.T) {
	t.Parallel()
	issuer := authntest.NewIssuer(t)
	more, keys := podsOf(t, issuer)
	f := start(t, false, more)
	pod, mail := f.a.ClientWith(issuer.Token("pod:1")), crp.UseParams{Service: "mail", SubjectToken: issuer.Token("ann")}
	ok(t, errOf(pod.Use(t.Context(), mail)))

	keys.Close()
	f.a.Reconfigure(t, f.yaml(more))
	ok(t, errOf(pod.Use(t.Context(), mail)))

	f.a.Reconfigure(t, f.yaml(strings.ReplaceAll(more, keys.URL+"/pods", keys.URL+"/moved")))
	hasStatus(t, http.StatusServiceUnavailable, "keys", errOf(pod.Use(t.Context(), mail)))
}

func TestAnOutageOfTheUsersIssuerIsNotTheCallersFault(t *testing.T) {
	t.Parallel()
	issuer := authntest.NewIssuer(t)
	more, keys := podsOf(t, issuer)
	f := start(t, false, more)
	keys.Close()
	refused(t, crp.ProviderError, errOf(f.a.Client().Use(t.Context(), crp.UseParams{Service: "mail", SubjectToken: issuer.Token("ann")})))
}

func TestASubjectThatIsNoLongerAcceptedLosesItsLeases(t *testing.T) {
	t.Parallel()
	issuer := authntest.NewIssuer(t)
	more, _ := podsOf(t, issuer)
	p := platform{start(t, false, more), issuer}
	kept, dropped := p.use(t, "pod:1", models), p.use(t, "pod:2", models)

	p.a.Reconfigure(t, p.yaml(strings.Replace(more, "pod:*", "pod:1", 1)))
	p.expect(t, kept, 200, "shared")
	p.expect(t, dropped, 403, "lease_not_allowed")
	refused(t, crp.PolicyDenied, errOf(p.a.ClientWith(dropped.SessionToken).Renew(t.Context(), renewal(dropped, 60))))
}

func TestABindingCountsOnlyWhileItsConsumerIsManaged(t *testing.T) {
	t.Parallel()
	issuer := authntest.NewIssuer(t)
	more, _ := podsOf(t, issuer)
	p := platform{start(t, false, strings.Replace(more, `"file:token"`, `"file:token", manages: {agents: ["*"], consumers: [pods]}`, 1)), issuer}
	ok(t, p.put(t, "agent-1", "pod:1", "one"))
	h := p.use(t, "pod:1", models)

	p.a.Reconfigure(t, p.yaml(more))
	p.expect(t, h, 403, "lease_not_allowed")
}

func TestARenewalDoesNotOutlastLoweredLimits(t *testing.T) {
	t.Parallel()
	const metered = `
  - {name: metered, upstream: WORLD/api, limits: {uses: 100}, credential: {type: api_key, secret: "file:api.key"}}`
	f, params := start(t, false, metered), crp.UseParams{Service: "metered"}
	over, within := f.a.Use(t, params), f.a.Use(t, withLimits(params, crp.Limits{Uses: new(int64(10))}))

	f.a.Reconfigure(t, f.yaml(strings.Replace(metered, "100", "10", 1)))
	f.expect(t, over, 200, "shared")
	refused(t, crp.LeaseNotRenewable, errOf(f.a.Client().Renew(t.Context(), renewal(over, 60))))
	ok(t, errOf(f.a.Client().Renew(t.Context(), renewal(within, 60))))
}

func TestWhatLeftTheConfigurationCanStillBeRevoked(t *testing.T) {
	t.Parallel()
	f := start(t, true, "")
	other := gatewaytest.Start(t, `consumers: [{name: other, token: "file:token"}]`+"\ngrants: []", f.Options(gatewaytest.WithRedis(f.redis.URL()))...)
	for _, revocation := range []broker.Revocation{{Service: "crm"}, {Consumer: "test"}} {
		h := f.a.Use(t, crm("ann"))
		if ended, err := other.Broker().RevokeAs(t.Context(), "ops", revocation); err != nil || len(ended) != 1 {
			t.Errorf("%+v ended %v: %v", revocation, ended, err)
		}
		f.expect(t, h, 403, "lease_revoked")
	}
}

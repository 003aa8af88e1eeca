package broker

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"strings"

	"github.com/leasegate/leasegate/broker/internal/tokens"
	"github.com/leasegate/leasegate/crp"
	"github.com/leasegate/leasegate/internal/audit"
	"github.com/leasegate/leasegate/internal/config"
	"github.com/leasegate/leasegate/internal/weburl"
	"github.com/leasegate/leasegate/lease"
)

// access is all that admitting a request on one lease needs, worked out once.
type access struct {
	// What it was worked out from.
	config *config.Config
	agent  *registration
	root   *held

	// key is a copy, which a token may point to without keeping the lease in memory.
	key     *lease.Key
	service *config.Service
	party   *audit.Party
	baseURL string
	// routes holds lists that must each allow a request: the scopes', and every ancestor's own.
	routes []lease.Routes
	meters []lease.Meter
	source *tokens.Source
}

// accessOf returns the access of a chain that the configuration allows.
func (b *Broker) accessOf(ctx context.Context, cfg *config.Config, c chain) (*access, error) {
	l := c[0]
	if a := l.access.Load(); a != nil && a.config == cfg && a.agent == l.agent && a.root == c.root() && a.source.Current() {
		return a, nil
	}
	withUser := *l.Lease
	withUser.Terms.SubjectToken = c.root().Terms.SubjectToken
	a := &access{
		config: cfg, agent: l.agent, root: c.root(), key: new(l.key),
		service: cfg.Service(l.Terms.Service), party: b.partyOf(&withUser, c[1:]), baseURL: baseURL(cfg, l.ID),
	}
	a.routes = append(a.routes, routesOf(a.service, l.Terms.Scopes))
	for _, ancestor := range c {
		if ancestor.Terms.Routes != nil {
			a.routes = append(a.routes, ancestor.Terms.Routes)
		}
		if !ancestor.Terms.Limits.IsZero() {
			a.meters = append(a.meters, lease.Meter{Key: ancestor.key, Limits: ancestor.Terms.Limits})
		}
	}
	var err error
	if a.source, err = b.sourceOf(ctx, a.service, &withUser, l.agent, a.party); err != nil {
		return nil, err
	}
	l.access.Store(a)
	return a, nil
}

// routesOf returns what some scopes of a service open together.
func routesOf(service *config.Service, scopes []string) (routes lease.Routes) {
	if len(service.Scopes) > 0 {
		routes = lease.Routes{}
	}
	for _, name := range scopes {
		if service.Scopes[name].Routes == nil {
			return nil
		}
		routes = append(routes, service.Scopes[name].Routes...)
	}
	return routes
}

var errOtherHost = forbidden(crp.PolicyDenied, "host_not_allowed", "the lease does not reach that scheme, host and port")

// checkWayIn refuses a call that is not for the lease's own upstream.
func (a *access) checkWayIn(call *Call) error {
	if a.service.IsDatabase() != (call.Via == ViaPostgres) {
		return forbidden(crp.PolicyDenied, "wrong_protocol", "the lease's service is not reached over this protocol")
	}
	if call.Via != ViaForward {
		return nil
	}
	upstream := a.service.URL
	if !strings.EqualFold(call.Host, weburl.Address(upstream)) || call.Scheme != upstream.Scheme && call.Method != http.MethodConnect {
		return errOtherHost
	}
	return nil
}

// checkRoute refuses a request that leaves the service's base path or the lease's routes.
func (a *access) checkRoute(call *Call, path lease.Path) error {
	if call.Via == ViaPostgres {
		return nil
	}
	if call.Via == ViaForward {
		rest, inside := strings.CutPrefix(call.Path, a.service.URL.EscapedPath())
		var err error
		if path, err = lease.ParsePath(rest); !inside || err != nil {
			return routeRefusal(call.Method, call.Path)
		}
	}
	for _, routes := range a.routes {
		if !routes.Allow(call.Method, path) {
			return routeRefusal(call.Method, call.Path)
		}
		for _, method := range call.Overrides {
			if !routes.Allow(strings.ToUpper(method), path) {
				return routeRefusal(method, call.Path)
			}
		}
	}
	return nil
}

func routeRefusal(method, path string) error {
	return forbidden(crp.PolicyDenied, "route_not_allowed", fmt.Sprintf("the lease does not allow %.16s %.256s", method, cmp.Or(path, "/")))
}

// checkRequest applies the rules that have to look inside a request.
func (a *access) checkRequest(call *Call, l *lease.Lease) error {
	if a.service.RequireSession && (call.Request == nil || !l.Session.Matches(call.Request.SessionToken(a.service))) {
		return forbidden(crp.PolicyDenied, "session_required", "this service needs the lease's sessionToken, sent as the API key")
	}
	if limit := maxValue(l); limit != nil {
		value, err := call.Request.TransactionValue(a.service)
		if err != nil {
			return forbidden(crp.PolicyDenied, "constraint_violation", "the delegation's maxTransactionValue cannot be checked: "+err.Error())
		}
		if within := value >= 0 && value <= *limit; !within {
			return forbidden(crp.PolicyDenied, "constraint_violation", "the request's value is outside the delegation's maxTransactionValue")
		}
	}
	return nil
}

// maxValue returns the most that one request on a lease may be worth, or nil.
func maxValue(l *lease.Lease) *float64 {
	if l.Caller.Mandate == nil {
		return nil
	}
	return l.Caller.Mandate.MaxValue
}

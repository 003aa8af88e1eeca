package config

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/leasegate/leasegate/crp"
	"github.com/leasegate/leasegate/internal/credential"
	"github.com/leasegate/leasegate/internal/weburl"
	"github.com/leasegate/leasegate/internal/yamldoc"
)

const deepestDelegation = 16

// sdkVariables holds what providers' own SDKs read, by the host of the upstream.
var sdkVariables = map[string]Env{
	"api.openai.com":    {BaseURL: []string{"OPENAI_BASE_URL"}, APIKey: []string{"OPENAI_API_KEY"}},
	"api.anthropic.com": {BaseURL: []string{"ANTHROPIC_BASE_URL"}, APIKey: []string{"ANTHROPIC_API_KEY"}},
}

var variableName = regexp.MustCompile(`^[A-Za-z_]\w*$`)

func (l *loader) services(list *yamldoc.Node) {
	l.cfg.services = map[string]*Service{}
	names := firstLines[string]{}
	for i, s := range l.cfg.Services {
		if l.Full() {
			return
		}
		at := list.Item(i)
		l.name(at, s.Name, names)
		l.cfg.services[s.Name] = s
		l.upstream(at, s)
		l.connection(at, s)
		l.leasing(at, s)
		l.scopes(at.At("scopes"), s)
		l.env(at.At("env"), s)
		l.jwt(at.At("subject_token"), s.SubjectToken)
		if s.TransactionValue != nil {
			l.exactlyOne(at.At("transaction_value"), "json", "form", "query", "header")
		}
		s.Credential = credential.Load(at.At("credential"), credential.Surroundings{
			Kinds: l.kinds, Dir: l.dir, Secrets: l.cfg.Secrets, Catalog: &l.cfg.source.catalog,
			Proxy: s.Proxy, AllowPlaintext: s.AllowPlaintext,
		}, l.Problems)
	}
	l.cfg.byName = slices.SortedFunc(slices.Values(l.cfg.Services), func(a, b *Service) int { return strings.Compare(a.Name, b.Name) })
}

func (l *loader) upstream(service *yamldoc.Node, s *Service) {
	at := service.At("upstream")
	byConnectionString := service.At("credential", "type").Text == credential.ConnectionString
	database := byConnectionString || strings.HasPrefix(s.Upstream, "postgres")
	switch {
	case byConnectionString && s.Upstream == "":
	case s.Upstream == "":
		l.require(service, "upstream")
	case strings.Contains(s.Upstream, "${"):
		l.Add(at, "cannot hold a placeholder: those work only in the credential")
	case database:
		u, err := weburl.Parse(s.Upstream, "postgres", "postgresql")
		if err != nil {
			l.Add(at, "%v", err)
		} else if !byConnectionString {
			s.URL = u
		}
	default:
		s.URL = l.baseURL(at, s.Upstream, s.AllowPlaintext)
	}
	if database && !s.AnySQL {
		l.Add(service.At("any_sql"), "a database service needs any_sql: true, since a lease on it can run whatever its role can, even change the role's password")
	}
}

// connection completes how the upstream is reached.
func (l *loader) connection(at *yamldoc.Node, s *Service) {
	s.RootCAs = l.certPool(at.At("ca_file"), &s.CAFile)
	if l.keyPair(at.At("client_cert"), s.ClientCert); at.At("client_cert", "client_ca_file").Given() {
		l.Add(at.At("client_cert", "client_ca_file"), "is for listeners; the service's ca_file says which upstream to trust")
	}
	if s.EgressProxy != "" {
		var err error
		if s.Proxy, err = weburl.Parse(s.EgressProxy, "http", "https"); err != nil {
			l.Add(at.At("egress_proxy"), "%v", err)
		}
	}
	positive(l, at.At("timeouts", "connect"), &s.Timeouts.Connect, 10*time.Second)
	positive(l, at.At("timeouts", "headers"), &s.Timeouts.Headers, 10*time.Minute)
}

// leasing completes the bounds on the service's leases.
func (l *loader) leasing(at *yamldoc.Node, s *Service) {
	if s.Classification = cmp.Or(s.Classification, crp.Internal); s.Classification.Rank() < 0 {
		l.Add(at.At("classification"), "must be one of public, internal, confidential, restricted")
	}
	positive(l, at.At("max_ttl"), &s.MaxTTL, min(time.Hour, cmp.Or(s.MaxLifetime, time.Hour)))
	positive(l, at.At("max_lifetime"), &s.MaxLifetime, max(24*time.Hour, s.MaxTTL))
	if s.MaxTTL < time.Second {
		l.Add(at.At("max_ttl"), "must be 1s or more")
	}
	if s.MaxLifetime < s.MaxTTL {
		l.Add(at.At("max_lifetime"), "must be at least max_ttl (%s)", s.MaxTTL)
	}
	if depth := at.At("max_delegation_depth"); !depth.Given() {
		s.MaxDelegationDepth = 3
	} else if s.MaxDelegationDepth > deepestDelegation {
		l.Add(depth, "must be %d at most", deepestDelegation)
	}
	// A written 0 would mean no limit, which is the opposite of how it reads.
	positive(l, at.At("limits", "uses"), &s.Limits.Uses, 0)
	positive(l, at.At("limits", "rate_per_minute"), &s.Limits.RatePerMinute, 0)
	positive(l, at.At("limits", "concurrency"), &s.Limits.Concurrency, 0)
}

func (l *loader) scopes(at *yamldoc.Node, s *Service) {
	if at.Given() && len(s.Scopes) == 0 {
		l.Add(at, "is empty; define a scope, or leave it out to open every route")
	}
	s.ScopeNames = slices.Sorted(maps.Keys(s.Scopes))
	for _, scope := range at.Children {
		if at.Kind == yamldoc.Mapping && (len(scope.Key) > 255 || !validName.MatchString(scope.Key) || strings.Contains(scope.Key, " ")) {
			l.Add(scope, "a scope's name must be 255 characters at most, with no space, * or control character")
		}
		for i, requested := range s.Scopes[scope.Key].Request {
			if requested == "" || strings.Contains(requested, "${") {
				l.Add(scope.At("request").Item(i), "cannot be empty or hold a placeholder")
			}
		}
	}
}

func (l *loader) env(at *yamldoc.Node, s *Service) {
	for key, names := range map[string][]string{"base_url": s.Env.BaseURL, "api_key": s.Env.APIKey} {
		for i, name := range names {
			if !variableName.MatchString(name) {
				l.Add(at.At(key).Item(i), "must be the name of an environment variable")
			}
		}
	}
	var sdk Env
	if s.URL != nil {
		sdk = sdkVariables[strings.ToLower(s.URL.Hostname())]
	}
	if s.Env.BaseURL == nil {
		s.Env.BaseURL = append([]string{"LEASEGATE_BASE_URL"}, sdk.BaseURL...)
	}
	if s.Env.APIKey == nil {
		s.Env.APIKey = sdk.APIKey
	}
}

package config

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/leasegate/leasegate/internal/authn"
	"github.com/leasegate/leasegate/internal/policy"
	"github.com/leasegate/leasegate/internal/yamldoc"
	"github.com/leasegate/leasegate/secret"
)

var (
	allRoles  = []authn.Role{authn.Viewer, authn.Approver, authn.Revoker}
	validName = regexp.MustCompile(`^[^\p{Cc}*]+$`)
)

// firstLines holds the line on which each value was first seen.
type firstLines[T comparable] map[T]int

func (seen firstLines[T]) unique(l *loader, at *yamldoc.Node, value T) {
	var none T
	if line, repeated := seen[value]; repeated {
		l.Add(at, "is a duplicate of the one on line %d", line)
	} else if value != none {
		seen[value] = at.Line
	}
}

// name checks the name of one item of a list.
func (l *loader) name(item *yamldoc.Node, name string, seen firstLines[string]) {
	l.require(item, "name")
	if len(name) > 255 || !validName.MatchString(name) || strings.TrimSpace(name) != name {
		l.Add(item.At("name"), "must be 255 characters at most, with no *, control character or space at either end")
	}
	seen.unique(l, item.At("name"), name)
}

// exists reports a name that is not among those defined, and the likely one.
func exists[T any](l *loader, at *yamldoc.Node, what, name string, defined map[string]*T) {
	if defined[name] != nil {
		return
	}
	if nearest, likely := yamldoc.Nearest(name, slices.Sorted(maps.Keys(defined))); likely {
		l.Add(at, "no %s has this name; did you mean %q?", what, nearest)
	} else {
		l.Add(at, "no %s has this name", what)
	}
}

func (l *loader) consumers(list *yamldoc.Node) {
	c := l.cfg
	c.consumers = map[string]*authn.Consumer{}
	names, tokens, owners := firstLines[string]{}, firstLines[secret.Ref]{}, firstLines[string]{}
	for i, consumer := range c.Consumers {
		at := list.Item(i)
		l.name(at, consumer.Name, names)
		c.consumers[consumer.Name] = consumer
		l.exactlyOne(at, "token", "jwt", "mtls", "credat")
		tokens.unique(l, at.At("token"), consumer.Token)
		l.jwt(at.At("jwt"), consumer.JWT)
		l.mtls(at.At("mtls"), consumer.MTLS)
		l.credat(at.At("credat"), consumer, owners)
	}
	for i, consumer := range c.Consumers {
		if consumer.Manages != nil {
			l.manages(list.Item(i).At("manages"), consumer.Manages)
		}
	}
}

func (l *loader) jwt(at *yamldoc.Node, jwt *authn.JWT) {
	if jwt == nil {
		return
	}
	l.require(at, "issuer", "audience")
	if l.locate(&jwt.JWKSFile, &jwt.CAFile); l.Within(at) {
		return
	}
	if err := jwt.Prepare(); err != nil {
		l.Add(at, "%v", err)
	}
}

func (l *loader) mtls(at *yamldoc.Node, mtls *authn.MTLS) {
	if mtls == nil {
		return
	}
	l.require(at, "subjects")
	if l.cfg.TLS == nil || l.cfg.TLS.ClientCAFile == "" {
		l.Add(at, "needs tls.client_ca_file, to verify client certificates")
	}
}

func (l *loader) manages(at *yamldoc.Node, manages *authn.Manages) {
	l.require(at, "agents")
	for i, name := range manages.Consumers {
		exists(l, at.At("consumers").Item(i), "consumer", name, l.cfg.consumers)
		if managed := l.cfg.consumers[name]; managed != nil {
			managed.Managed = true
		}
	}
}

func (l *loader) operators(list *yamldoc.Node, operators []*authn.Operator) {
	names, tokens := firstLines[string]{}, firstLines[secret.Ref]{}
	for i, operator := range operators {
		at := list.Item(i)
		l.name(at, operator.Name, names)
		l.exactlyOne(at, "token", "jwt")
		tokens.unique(l, at.At("token"), operator.Token)
		l.jwt(at.At("jwt"), operator.JWT)
		l.apartFromConsumers(at, operator)
		if secret := at.At("client_secret"); secret.Given() && operator.JWT == nil {
			l.Add(secret, "is for signing in at an issuer, and so needs jwt")
		}
		if operator.Roles == nil {
			operator.Roles = slices.Clone(allRoles)
		}
		for j, role := range operator.Roles {
			if !slices.Contains(allRoles, role) {
				l.Add(at.At("roles").Item(j), "must be one of viewer, approver, revoker")
			}
		}
	}
}

// apartFromConsumers keeps what an agent proves itself with from making it an operator too.
func (l *loader) apartFromConsumers(at *yamldoc.Node, operator *authn.Operator) {
	for _, consumer := range l.cfg.Consumers {
		if !operator.Token.IsZero() && operator.Token == consumer.Token {
			l.Add(at.At("token"), "is also the token of the consumer %q, whose callers could then approve their own requests", consumer.Name)
		}
		if ours, theirs := operator.JWT, consumer.JWT; ours != nil && theirs != nil && ours.Subjects == nil && ours.Issuer == theirs.Issuer && ours.Audience == theirs.Audience {
			l.Add(at.At("jwt"), "would make every caller of the consumer %q an operator; give it another audience, or subjects", consumer.Name)
		}
	}
}

func (l *loader) grants(list *yamldoc.Node) {
	c := l.cfg
	var problems []policy.Problem
	c.Policy, problems = policy.Compile(c.Grants)
	for _, problem := range problems {
		l.Add(list.Item(problem.Grant).At(problem.Field), "%s", problem.Message)
	}
	for i, grant := range c.Grants {
		at := list.Item(i)
		if grant.Consumer != "" {
			exists(l, at.At("consumer"), "consumer", grant.Consumer, c.consumers)
		}
		// A misspelt service makes an allow grant do less, but a restriction do nothing.
		for j, service := range grant.Services {
			if grant.Effect != "" && grant.Effect != policy.Allow && !strings.Contains(string(service), "*") {
				exists(l, at.At("services").Item(j), "service", string(service), c.services)
			}
		}
	}
}

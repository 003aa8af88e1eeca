package config

import (
	"slices"

	"github.com/leasegate/leasegate/internal/authn"
	"github.com/leasegate/leasegate/internal/yamldoc"
	"github.com/leasegate/leasegate/secret"
)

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
			operator.Roles = slices.Clone(authn.Roles)
		}
		for j, role := range operator.Roles {
			if !slices.Contains(authn.Roles, role) {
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

package config

import (
	"strings"

	"github.com/leasegate/leasegate/internal/policy"
	"github.com/leasegate/leasegate/internal/yamldoc"
)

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

package cmd

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/goccy/go-yaml"

	"github.com/leasegate/leasegate/crp"
	"github.com/leasegate/leasegate/lease"
	"github.com/leasegate/leasegate/secret"
)

// environment is how a command learns of its leases.
type environment struct {
	// variables are NAME=VALUE.
	variables     []string
	gateway       *crp.Client
	gatewayCAFile string
	// files last as long as the command.
	files []string
}

func (e *environment) set(value string, names ...string) {
	for _, name := range names {
		e.variables = append(e.variables, name+"="+value) // of two with one name, the later counts
	}
}

// unset ignores case, as npm and Windows do.
func (e *environment) unset(names ...string) {
	e.variables = slices.DeleteFunc(e.variables, func(variable string) bool {
		have, _, _ := strings.Cut(variable, "=")
		return slices.ContainsFunc(names, func(name string) bool { return strings.EqualFold(name, have) })
	})
}

// addHandles exposes leases under the names that their services' SDKs read.
func (e *environment) addHandles(handles []crp.Handle) {
	for _, handle := range handles {
		e.set(handle.Lease.ID, "LEASEGATE_LEASE_ID")
		e.set(handle.ProxyBaseURL, "LEASEGATE_BASE_URL")
		e.set(handle.SessionToken, "LEASEGATE_SESSION_TOKEN")
		if handle.Env != nil {
			e.set(handle.ProxyBaseURL, handle.Env.BaseURL...)
			e.set(handle.SessionToken, handle.Env.APIKey...)
		}
	}
}

// shortestTellingSecret is the length from which finding a secret in another variable is no coincidence.
const shortestTellingSecret = 16

// environmentWithoutSecrets returns this process's environment, less the variables
// that hold secrets and any others into which their values have been copied.
func (a *app) environmentWithoutSecrets() ([]string, error) {
	names, err := a.secretVariables()
	if err != nil {
		return nil, fmt.Errorf("cannot tell which variables hold secrets: %w", err)
	}
	names = append(names, tokenVariable, tokenFileVariable, "LEASEGATE_ADMIN_TOKEN", "LEASEGATE_MASTER_KEY")
	var values []string
	kept := slices.DeleteFunc(os.Environ(), func(variable string) bool {
		name, value, _ := strings.Cut(variable, "=")
		hidden := names.Match(name)
		if hidden && len(value) >= shortestTellingSecret {
			values = append(values, value)
		}
		return hidden
	})
	return slices.DeleteFunc(kept, func(variable string) bool {
		return slices.ContainsFunc(values, func(value string) bool { return strings.Contains(variable, value) })
	}), nil
}

// secretVariables finds every env: reference in the configuration, if there is one.
// It reads plain YAML, so it also sees the fields of credential types that this binary lacks.
func (a *app) secretVariables() (lease.Patterns, error) {
	if !a.hasConfig() {
		return nil, nil
	}
	text, err := os.ReadFile(a.configPath)
	if err != nil {
		return nil, err
	}
	var document any
	if yaml.Unmarshal(text, &document) != nil {
		// The parser's message would quote the file.
		return nil, errors.New(a.configPath + " is not valid YAML")
	}
	return envReferences(document), nil
}

var anyPlaceholder = regexp.MustCompile(`\$\{[^}]*\}`)

func envReferences(node any) (names lease.Patterns) {
	switch node := node.(type) {
	case string:
		if ref, _ := secret.ParseRef(node); ref.Scheme == secret.Env {
			names = append(names, lease.Pattern(anyPlaceholder.ReplaceAllString(ref.Name, "*")))
		}
	case []any:
		for _, member := range node {
			names = append(names, envReferences(member)...)
		}
	case map[string]any:
		for _, member := range node {
			names = append(names, envReferences(member)...)
		}
	}
	return names
}

package launch

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/goccy/go-yaml"

	"github.com/leasegate/leasegate/lease"
	"github.com/leasegate/leasegate/secret"
)

// shortestTellingSecret is the length from which finding a secret in another variable is no coincidence.
const shortestTellingSecret = 16

// Inherit returns this process's environment, less the variables that are named or that the
// configuration refers to as secrets, and any others into which their values have been copied.
func Inherit(configPath string, secrets ...lease.Pattern) ([]string, error) {
	names, err := secretVariables(configPath)
	if err != nil {
		return nil, fmt.Errorf("cannot tell which variables hold secrets: %w", err)
	}
	names = append(names, secrets...)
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
func secretVariables(configPath string) (lease.Patterns, error) {
	text, err := os.ReadFile(configPath)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	var document any
	if yaml.Unmarshal(text, &document) != nil {
		// The parser's message would quote the file.
		return nil, errors.New(configPath + " is not valid YAML")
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

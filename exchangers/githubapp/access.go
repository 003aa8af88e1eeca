package githubapp

import (
	"fmt"
	"slices"
	"strings"

	"github.com/leasegate/leasegate/exchangers"
)

// access is the body of a token request. To GitHub an empty part means everything.
type access struct {
	Repositories []string          `json:"repositories,omitempty"`
	Permissions  map[string]string `json:"permissions,omitempty"`
}

// rank orders permission levels, and is negative for anything else.
func rank(level string) int { return slices.Index([]string{"read", "write", "admin"}, level) }

// narrow returns what scopes ask for, each being "repository:NAME" or
// "PERMISSION:LEVEL". A part that they do not mention stays at the ceiling. One that
// exceeds it is refused and not dropped, since dropping the last would ask for everything.
func (ceiling access) narrow(scopes []string) (access, error) {
	wanted := access{Permissions: map[string]string{}}
	for _, scope := range scopes {
		name, value, _ := strings.Cut(scope, ":")
		switch {
		case name == "repository" && repositoryName.MatchString(value):
			if len(ceiling.Repositories) > 0 && !hasRepository(ceiling.Repositories, value) {
				return access{}, badScope(scope, "is not among the credential's repositories")
			}
			if !hasRepository(wanted.Repositories, value) {
				wanted.Repositories = append(wanted.Repositories, value)
			}
		case name != "" && rank(value) >= 0:
			if len(ceiling.Permissions) > 0 && rank(value) > rank(ceiling.Permissions[name]) {
				return access{}, badScope(scope, "exceeds the credential's permissions")
			}
			if rank(value) > rank(wanted.Permissions[name]) {
				wanted.Permissions[name] = value
			}
		default:
			return access{}, badScope(scope, "is neither repository:NAME nor a permission with its level, as in contents:read")
		}
	}
	if len(wanted.Repositories) == 0 {
		wanted.Repositories = ceiling.Repositories
	}
	if len(wanted.Permissions) == 0 {
		wanted.Permissions = ceiling.Permissions
	}
	return wanted, nil
}

func hasRepository(names []string, name string) bool {
	return slices.ContainsFunc(names, func(other string) bool { return strings.EqualFold(other, name) })
}

func badScope(scope, problem string) error {
	return &exchangers.Error{Failure: exchangers.Permanent,
		Problem: fmt.Sprintf("%q %s", scope, problem), Hint: "change request in the service's scopes"}
}

package launch

import (
	"slices"
	"strings"

	"github.com/leasegate/leasegate/crp"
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

package admin

import "github.com/leasegate/leasegate/internal/authn"

// Routes returns the roles of each "METHOD /path" that is served.
func Routes() map[string][]authn.Role {
	roles := map[string][]authn.Role{}
	for _, route := range new(API).routes() {
		roles[route.method+" "+route.path] = route.roles
	}
	return roles
}

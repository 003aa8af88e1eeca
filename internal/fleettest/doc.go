// Package fleettest holds only tests. They run a fleet of gateway processes on real
// Redis servers, break its parts, and watch it as callers and upstreams do.
//
// Each runs briefly by default, and at length with LEASEGATE_SLOW=1.
package fleettest

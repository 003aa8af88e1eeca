// Package platform is a small agent platform, run as a test:
//
//	go test -v ./examples/platform
//
// Two gateway processes share a real Redis behind a balancer. Entra, the two APIs and
// the workloads' token issuer are fakes on loopback. docs/platform.md is its guide.
package platform

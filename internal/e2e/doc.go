// Package e2e tests the built binary from outside, as users and operators meet it.
package e2e

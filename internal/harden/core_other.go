//go:build !unix

package harden

// The Go runtime itself keeps Windows from dumping a process that crashes.
func forbidCoreDumps() error { return nil }

// Package harden keeps the process's secrets from the rest of the machine.
package harden

import "fmt"

// Process turns core dumps off. On Linux it also stops other processes of the same
// user from attaching to this one, or reading its memory or environment. Root still can.
func Process() error {
	if err := forbidCoreDumps(); err != nil {
		return fmt.Errorf("turning core dumps off: %w", err)
	}
	return Parent()
}

// Parent is [Process] without the limit on core dumps, which a child would inherit.
func Parent() error {
	if err := forbidInspection(); err != nil {
		return fmt.Errorf("closing the process to inspection: %w", err)
	}
	return nil
}

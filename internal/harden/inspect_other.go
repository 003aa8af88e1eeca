//go:build !linux

package harden

func forbidInspection() error { return nil }

package proxy

import (
	"testing"
	"time"
)

// SetStallTimeout shortens the wait for a stalled body. It must come before the test's gateway starts.
func SetStallTimeout(t *testing.T, timeout time.Duration) {
	usual := stallTimeout
	stallTimeout = timeout
	t.Cleanup(func() { stallTimeout = usual })
}

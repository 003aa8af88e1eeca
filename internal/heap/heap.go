// Package heap makes collections rare while the heap is small. On a busy core each
// one holds up every request in flight, however little there is to collect.
package heap

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync"
)

const (
	// headroom is the garbage that may build up, until Go's own rule allows more.
	headroom = 96 << 20
	// smallest is the size that the runtime takes any smaller heap for.
	smallest     = 4 << 20
	usualPercent = 100
)

// Pace sets GOGC anew after each collection, unless the environment sets it. A
// fixed high one would multiply a large heap as well. GOMEMLIMIT still holds.
func Pace() {
	if os.Getenv("GOGC") == "" {
		pacing.Do(adjust)
	}
}

var pacing sync.Once

func adjust() {
	// GOGC is a percentage of these together.
	parts := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/stack:bytes"}, {Name: "/gc/scan/globals:bytes"}}
	metrics.Read(parts)
	var live uint64
	for _, part := range parts {
		live += part.Value.Uint64()
	}
	debug.SetGCPercent(max(usualPercent, int(usualPercent*headroom/max(live, smallest))))
	runtime.AddCleanup(new(*byte), func(struct{}) { adjust() }, struct{}{}) // the next collection frees it
}

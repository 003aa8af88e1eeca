// Package heap makes collections rare while the heap is small. On a busy core each
// one holds up every request in flight, however little there is to collect.
package heap

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

const (
	// headroom is the garbage that may build up, until Go's own rule allows more.
	headroom = 128 << 20
	// smallest is the size that the runtime takes any smaller heap for.
	smallest     = 4 << 20
	usualPercent = 100
)

// Pace sets GOGC anew after each collection, since a fixed high one would multiply a
// large heap as well, and GOMEMLIMIT to fit the container. The environment's own values win.
func Pace() {
	pacing.Do(func() {
		_, _ = memlimit.Set() // it fails where there are no cgroups, and so no limit
		if os.Getenv("GOGC") == "" {
			adjust()
		}
	})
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

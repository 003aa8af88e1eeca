package heap

import (
	"runtime"
	"runtime/metrics"
	"testing"

	"github.com/leasegate/leasegate/internal/testenv"
)

// room collects, and returns how much garbage may build up before the next collection.
func room() uint64 {
	runtime.GC()
	sizes := []metrics.Sample{{Name: "/gc/heap/goal:bytes"}, {Name: "/gc/heap/live:bytes"}}
	metrics.Read(sizes)
	return sizes[0].Value.Uint64() - sizes[1].Value.Uint64()
}

func TestHeadroomDoesNotMultiplyALargeHeap(t *testing.T) {
	t.Setenv("GOGC", "")
	Pace()
	for _, c := range []struct{ live, room uint64 }{{0, headroom}, {headroom / 3, headroom}, {2 * headroom, 2 * headroom}, {0, headroom}} {
		block := make([]byte, c.live)
		testenv.Eventually(t, "the room follows the heap", func() bool { r := room(); return r > c.room*9/10 && r < c.room*11/10 })
		runtime.KeepAlive(block)
	}
}

package cmd

import "runtime"

// heapHeadroom is garbage that may build up between collections, beyond the usual.
const heapHeadroom = 24 << 20

// spareTheCollector makes collections rarer while the heap is small. A higher GOGC
// would do so too, but would multiply a large heap as well. The block is never
// touched, so it is counted as live without taking memory itself.
func spareTheCollector() (done func()) {
	block := make([]byte, heapHeadroom)
	return func() { runtime.KeepAlive(block) }
}

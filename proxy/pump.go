package proxy

import (
	"io"
	"sync"
)

const (
	// idleBuffer is what a quiet stream waits with, and bulkBuffer what a busy one is copied with.
	idleBuffer = 4 << 10
	bulkBuffer = 64 << 10
)

var (
	idleBuffers = sync.Pool{New: func() any { return new([idleBuffer]byte) }}
	bulkBuffers = sync.Pool{New: func() any { return new([bulkBuffer]byte) }}
)

// pump copies src to dst, calling flush after each piece but the last. It holds
// a large buffer only while the pieces are large.
func pump(dst io.Writer, src io.Reader, flush func() error) (total int64, err error) {
	small := idleBuffers.Get().(*[idleBuffer]byte)
	defer idleBuffers.Put(small)
	for n := 0; err == nil; total += int64(n) {
		if n < idleBuffer/2 {
			n, err = pumpOnce(dst, src, small[:], flush)
			continue
		}
		large := bulkBuffers.Get().(*[bulkBuffer]byte)
		n, err = pumpOnce(dst, src, large[:], flush)
		bulkBuffers.Put(large)
	}
	if err == io.EOF {
		return total, nil
	}
	return total, err
}

func pumpOnce(dst io.Writer, src io.Reader, buffer []byte, flush func() error) (int, error) {
	n, readErr := src.Read(buffer)
	if n == 0 {
		return 0, readErr
	}
	if written, err := dst.Write(buffer[:n]); err != nil {
		return written, err
	}
	if readErr != nil {
		return n, readErr
	}
	return n, flush()
}

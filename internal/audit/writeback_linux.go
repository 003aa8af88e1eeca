package audit

import (
	"os"

	"golang.org/x/sys/unix"
)

// startWriteback has the kernel begin to write a file out, and does not wait for it.
// It promises nothing: the next sync reports any failure.
func startWriteback(file *os.File) {
	_ = unix.SyncFileRange(int(file.Fd()), 0, 0, unix.SYNC_FILE_RANGE_WRITE)
}

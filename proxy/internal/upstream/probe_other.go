//go:build !unix

package upstream

import (
	"errors"
	"syscall"
)

// canProbe is false where an idle socket cannot be checked without waiting, so
// that every request goes through an [http.Transport].
const canProbe = false

type prober struct{}

func (*prober) open(syscall.RawConn) {}

func (*prober) readNow([]byte) (int, error) { return 0, errors.ErrUnsupported }

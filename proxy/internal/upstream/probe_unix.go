//go:build unix

package upstream

import (
	"io"
	"syscall"
)

const canProbe = true

// prober reads from a socket without waiting, whatever its deadline.
type prober struct {
	raw syscall.RawConn
	// read is made once, and the fields below are its arguments and results.
	read func(fd uintptr)
	into []byte
	n    int
	err  error
}

func (p *prober) open(raw syscall.RawConn) {
	p.raw = raw
	p.read = func(fd uintptr) { p.n, p.err = syscall.Read(int(fd), p.into) }
}

func (p *prober) readNow(into []byte) (int, error) {
	p.into = into
	switch err := p.raw.Control(p.read); {
	case err != nil:
		return 0, err
	case p.err == syscall.EAGAIN: //nolint:errorlint // straight from the system call
		return 0, errNothingToRead
	case p.err != nil:
		return 0, p.err
	case p.n == 0:
		return 0, io.EOF
	}
	return p.n, nil
}

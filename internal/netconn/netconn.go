// Package netconn has two things that [net.Conn] leaves out.
package netconn

import (
	"errors"
	"io"
	"time"
)

// LongAgo is a deadline that fails a read or write at once, even one under way.
var LongAgo = time.Unix(1, 0)

// CloseWrite tells the peer that nothing more will be sent, if the connection can.
func CloseWrite(conn io.Writer) error {
	if half, ok := conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return errors.ErrUnsupported
}

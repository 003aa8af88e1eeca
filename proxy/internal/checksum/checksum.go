// Package checksum removes the headers by which a client would check a body that
// the gateway has changed, and take it for corrupt.
package checksum

import (
	"net/http"
	"strings"
)

// DropOfMessage removes those that cover the bytes of this one message. It is for
// a range that was cut from a wider one.
func DropOfMessage(header http.Header) {
	for name := range header {
		switch name {
		case "Content-Md5", "Content-Digest", "X-Amz-Crc32", "X-Ms-Content-Crc64":
			delete(header, name)
		default:
			if strings.HasPrefix(name, "X-Amz-Checksum-") {
				delete(header, name)
			}
		}
	}
}

// DropAll also removes those that cover the whole resource. It is for a body that
// was decoded or rewritten.
func DropAll(header http.Header) {
	DropOfMessage(header)
	for _, name := range [...]string{"Digest", "Repr-Digest", "X-Goog-Hash", "X-Ms-Blob-Content-Md5"} {
		delete(header, name)
	}
}

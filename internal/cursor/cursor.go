// Package cursor encodes a position in a roll, for both stores.
package cursor

import (
	"encoding/base64"
	"encoding/binary"
	"hash/crc32"

	"github.com/leasegate/leasegate/lease"
)

// Position is the last member of a page.
type Position struct {
	Expires int64 // Unix milliseconds
	Member  string
}

const checksumSize, expirySize = 4, 8

// Encode returns text that is safe in a URL.
func (p Position) Encode() string {
	raw := append(binary.BigEndian.AppendUint64(nil, uint64(p.Expires)), p.Member...)
	return base64.RawURLEncoding.EncodeToString(binary.BigEndian.AppendUint32(raw, crc32.ChecksumIEEE(raw)))
}

// Decode takes no text for the beginning, and fails with [lease.ErrConflict] on any other that
// Encode did not make. The checksum catches mistakes; a forger gains only another place to start.
func Decode(text string) (Position, error) {
	if text == "" {
		return Position{}, nil
	}
	raw, err := base64.RawURLEncoding.DecodeString(text)
	if err != nil || len(raw) < expirySize+checksumSize {
		return Position{}, lease.ErrConflict
	}
	p := Position{int64(binary.BigEndian.Uint64(raw)), string(raw[expirySize : len(raw)-checksumSize])}
	if p.Encode() != text {
		return Position{}, lease.ErrConflict
	}
	return p, nil
}

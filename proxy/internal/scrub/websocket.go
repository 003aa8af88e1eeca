package scrub

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"slices"
)

// The first two bytes of a frame (RFC 6455, section 5.2).
const (
	bitFinal     = 0x80
	bitsReserved = 0x70
	bitControl   = 0x08
	bitsOpcode   = 0x0f
	bitMasked    = 0x80
	length16     = 126
	length64     = 127
)

// maxFragment is the most of an unfinished message that is read at a time.
const maxFragment = 64 << 10

// WebSocket scrubs the frames that a server sends, across the fragments of a
// message and in control frames. The same frames come out, with three
// exceptions, all within an unfinished message: a fragment over 64 KiB is
// split; and while a fragment waits because its end could begin a secret,
// control frames overtake it and empty fragments are dropped. A compressed,
// masked or malformed frame is [ErrUninspectable].
func (s *Set) WebSocket(source io.Reader) *Reader {
	r := new(Reader)
	r.source = &chain{next: (&frames{masker: masker{s, &r.count}, source: source}).next}
	return r
}

type frameHeader struct {
	bits   byte
	length int64
}

func (h frameHeader) appendTo(b []byte) []byte {
	switch {
	case h.length < length16:
		return append(b, h.bits, byte(h.length))
	case h.length <= math.MaxUint16:
		return binary.BigEndian.AppendUint16(append(b, h.bits, length16), uint16(h.length))
	}
	return binary.BigEndian.AppendUint64(append(b, h.bits, length64), uint64(h.length))
}

type frames struct {
	masker
	source    io.Reader
	inMessage bool
	rest      frameHeader // the unread part of a long frame

	waiting []frameHeader // read, but not yet sent
	payload []byte        // theirs
	settled int           // how much of payload is scrubbed
}

// next reads a frame, or part of one, and returns whatever can then be sent.
func (f *frames) next() (io.Reader, error) {
	h := f.rest
	if f.rest = (frameHeader{}); h.length == 0 {
		var err error
		if h, err = f.readHeader(); err != nil {
			return nil, err
		}
	}
	final := h.bits&bitFinal != 0
	switch {
	case h.bits&bitControl != 0:
		payload, err := f.appendPayload(nil, h.length)
		f.mask(payload, true)
		return bytes.NewReader(append(h.appendTo(nil), payload...)), err
	case final && h.length > maxFragment:
		return f.longFinal(h)
	case h.length > maxFragment:
		f.rest.length, h.length = h.length-maxFragment, maxFragment
	case h == frameHeader{} && len(f.waiting) > 0:
		return bytes.NewReader(nil), nil
	}
	var err error
	if f.payload, err = f.appendPayload(f.payload, h.length); err != nil {
		return nil, err
	}
	f.waiting = append(f.waiting, h)
	f.settled += f.mask(f.payload[f.settled:], final)
	return bytes.NewReader(f.release()), nil
}

// release takes the waiting frames that are wholly scrubbed.
func (f *frames) release() (out []byte) {
	for len(f.waiting) > 0 && f.waiting[0].length <= int64(f.settled) {
		h := f.waiting[0]
		out = append(h.appendTo(out), f.payload[:h.length]...)
		f.waiting, f.payload, f.settled = f.waiting[1:], f.payload[h.length:], f.settled-int(h.length)
	}
	if len(f.waiting) == 0 {
		f.waiting, f.payload = nil, nil // an idle connection keeps no buffer
	}
	return out
}

// longFinal streams the last frame of a message, after those that wait for it.
func (f *frames) longFinal(h frameHeader) (io.Reader, error) {
	rest := &stream{masker: f.masker, source: &sized{f.source, h.length}, held: slices.Clone(f.payload[f.settled:])}
	if _, err := io.ReadFull(rest, f.payload[f.settled:]); err != nil {
		return nil, err
	}
	f.settled = len(f.payload)
	return io.MultiReader(bytes.NewReader(h.appendTo(f.release())), rest), nil
}

func (f *frames) appendPayload(b []byte, length int64) ([]byte, error) {
	start := len(b)
	b = append(b, make([]byte, length)...)
	_, err := io.ReadFull(f.source, b[start:])
	return b, unexpectedEOF(err)
}

func (f *frames) readHeader() (frameHeader, error) {
	var b [8]byte
	if _, err := io.ReadFull(f.source, b[:2]); err != nil {
		if f.inMessage {
			err = unexpectedEOF(err)
		}
		return frameHeader{}, err
	}
	h := frameHeader{bits: b[0], length: int64(b[1])}
	if h.bits&bitsReserved != 0 || b[1]&bitMasked != 0 {
		return h, fmt.Errorf("%w: a WebSocket frame is compressed or masked", ErrUninspectable)
	}
	if h.length >= length16 {
		size := 2
		if h.length == length64 {
			size = 8
		}
		clear(b[:])
		if _, err := io.ReadFull(f.source, b[len(b)-size:]); err != nil {
			return h, unexpectedEOF(err)
		}
		h.length = int64(binary.BigEndian.Uint64(b[:]))
	}
	control, continuation := h.bits&bitControl != 0, h.bits&bitsOpcode == 0
	if h.length < 0 || control && h.length >= length16 || !control && continuation != f.inMessage {
		return h, fmt.Errorf("%w: a WebSocket frame is malformed or out of order", ErrUninspectable)
	}
	if !control {
		f.inMessage = h.bits&bitFinal == 0
	}
	return h, nil
}

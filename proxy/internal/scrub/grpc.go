package scrub

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"io"
	"net/http"
	"strings"
)

// maxInflatedMessage bounds a compressed gRPC message, which must be held whole
// to learn its length. It is four times what gRPC clients accept by default.
const maxInflatedMessage = 16 << 20

const (
	envelopeSize   = 5 // flags and length
	flagCompressed = 0x01
	knownFlags     = flagCompressed | 0x02 | 0x80 // and the last message of Connect and of gRPC-Web
)

// envelopes reports whether a body is messages in the envelopes of gRPC,
// gRPC-Web or Connect, and how to decode those that are compressed.
func envelopes(h http.Header) (enveloped bool, decode decoder, err error) {
	mediaType := strings.ToLower(h.Get("Content-Type"))
	if !strings.HasPrefix(mediaType, "application/grpc") && !strings.HasPrefix(mediaType, "application/connect+") {
		return false, nil, nil
	}
	enveloped = !strings.HasPrefix(mediaType, "application/grpc-web-text")
	name := strings.ToLower(cmp.Or(h.Get("Grpc-Encoding"), h.Get("Connect-Content-Encoding"), "identity"))
	if name != "identity" && (decoders[name] == nil || !enveloped) {
		return false, nil, fmt.Errorf("%w: its messages are not binary and in gzip, deflate or zstd", ErrUninspectable)
	}
	return enveloped, decoders[name], nil
}

// messages scrubs each message by itself, so that none waits for the next.
// Compressed ones come out uncompressed, which any client accepts.
type messages struct {
	masker
	source io.Reader
	decode decoder
}

func (m *messages) next() (io.Reader, error) {
	envelope := make([]byte, envelopeSize)
	if _, err := io.ReadFull(m.source, envelope); err != nil {
		return nil, err
	}
	flags := envelope[0]
	if flags&^knownFlags != 0 || flags&flagCompressed != 0 && m.decode == nil {
		return nil, fmt.Errorf("%w: a message is malformed, or compressed in an unnamed way", ErrUninspectable)
	}
	payload := &sized{m.source, int64(binary.BigEndian.Uint32(envelope[1:]))}
	if flags&flagCompressed == 0 {
		return io.MultiReader(bytes.NewReader(envelope), &stream{masker: m.masker, source: payload}), nil
	}
	message, err := io.ReadAll(io.LimitReader(m.decode(payload), maxInflatedMessage+1))
	if err != nil {
		return nil, err
	}
	if len(message) > maxInflatedMessage {
		return nil, fmt.Errorf("%w: a compressed message holds more than %d MiB", ErrUninspectable, maxInflatedMessage>>20)
	}
	m.mask(message, true)
	envelope[0] &^= flagCompressed
	binary.BigEndian.PutUint32(envelope[1:], uint32(len(message)))
	return io.MultiReader(bytes.NewReader(envelope), bytes.NewReader(message)), nil
}

package scrub

import (
	"bufio"
	"errors"
	"io"
	"strings"

	"github.com/klauspost/compress/flate"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"
)

// maxZstdWindow is what RFC 9659 allows the zstd content coding.
const maxZstdWindow = 8 << 20

// A decoder undoes one coding. It reads nothing until it is read from, and passes on each flush at once.
type decoder func(io.Reader) io.Reader

var decoders = map[string]decoder{"gzip": gunzip, "x-gzip": gunzip, "deflate": inflate, "zstd": unzstd}

// AcceptEncoding returns a caller's Accept-Encoding less the codings that
// cannot be inspected. When that removes them all, it returns "identity".
func AcceptEncoding(callers string) string {
	var buffer [8]string
	kept, dropped := buffer[:0], false
	for item := range strings.SplitSeq(callers, ",") {
		name, weight, _ := strings.Cut(item, ";")
		name = strings.ToLower(strings.TrimSpace(name))
		refused := strings.TrimRight(strings.TrimSpace(weight), "0.") == "q="
		if name == "" || name == "identity" || decoders[name] != nil || name == "*" && refused {
			kept = append(kept, strings.TrimSpace(item))
		} else {
			dropped = true
		}
	}
	switch {
	case !dropped:
		return callers
	case len(kept) == 0:
		return "identity"
	}
	return strings.Join(kept, ", ")
}

// gunzip takes one member at a time, as gzip.Reader would keep the end of one until the next began.
func gunzip(source io.Reader) io.Reader {
	buffered, member := bufio.NewReader(source), new(gzip.Reader)
	return &chain{next: func() (io.Reader, error) {
		err := member.Reset(buffered)
		member.Multistream(false)
		return member, err
	}}
}

// inflate reads zlib, or the bare deflate that some servers send under the same name.
func inflate(source io.Reader) io.Reader {
	buffered := bufio.NewReader(source)
	return &chain{next: func() (io.Reader, error) {
		if _, err := buffered.Peek(1); err != nil {
			return nil, err
		}
		head, err := buffered.Peek(2)
		if err != nil {
			return nil, unexpectedEOF(err)
		}
		if head[0]&0x0f == 8 && (int(head[0])<<8|int(head[1]))%31 == 0 {
			return zlib.NewReader(buffered)
		}
		return flate.NewReader(buffered), nil
	}}
}

func unzstd(source io.Reader) io.Reader {
	// Without concurrency a decoder starts no goroutine, and so needs no closing.
	frames, err := zstd.NewReader(loudSource{source}, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxZstdWindow), zstd.WithDecoderLowmem(true))
	if err != nil {
		return &chain{err: err}
	}
	return frames
}

// loudSource renames io.ErrUnexpectedEOF, which zstd takes for a clean end when it comes between frames.
type loudSource struct{ io.Reader }

func (s loudSource) Read(p []byte) (int, error) {
	n, err := s.Reader.Read(p)
	if errors.Is(err, io.ErrUnexpectedEOF) {
		err = errCutShort
	}
	return n, err
}

var errCutShort = errors.New("the encoded body was cut short")

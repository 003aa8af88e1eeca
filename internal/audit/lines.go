package audit

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"
)

const readBytes = 64 << 10

var (
	byteOrderMark = []byte("\ufeff")
	errLongLine   = fmt.Errorf("a line is longer than %d MiB, so this is no audit log", maxLineBytes>>20)
)

// line is one line of a file, without what an editor may have added. Its text holds until the next is read.
type line struct {
	text       []byte
	start, end int64
	// whole is false for a last line that no newline ends.
	whole bool
}

func newLine(raw []byte, start int64) line {
	text, whole := bytes.CutSuffix(raw, []byte("\n"))
	text = bytes.TrimPrefix(bytes.TrimSuffix(text, []byte("\r")), byteOrderMark)
	return line{text, start, start + int64(len(raw)), whole}
}

// torn reports whether the line is what a crash, or a write under way, leaves at the end of a file.
func (l line) torn() bool { return !l.whole && !hasTrailer(l.text) }

// forwards yields the lines of r, whose first byte is at offset.
func forwards(r io.Reader, offset int64) iter.Seq2[line, error] {
	return func(yield func(line, error) bool) {
		scanner := bufio.NewScanner(r)
		scanner.Buffer(make([]byte, readBytes), maxLineBytes)
		scanner.Split(func(data []byte, atEOF bool) (int, []byte, error) {
			advance, _, err := bufio.ScanLines(data, atEOF)
			if advance == 0 {
				return 0, nil, err
			}
			return advance, data[:advance], err
		})
		for scanner.Scan() {
			l := newLine(scanner.Bytes(), offset)
			if offset = l.end; !yield(l, nil) {
				return
			}
		}
		if err := scanner.Err(); errors.Is(err, bufio.ErrTooLong) {
			yield(line{}, errLongLine)
		} else if err != nil {
			yield(line{}, err)
		}
	}
}

// backwards yields the lines between two offsets, the last one first.
func backwards(r io.ReaderAt, start, end int64) iter.Seq2[line, error] {
	return func(yield func(line, error) bool) {
		var held []byte // read from end onwards, and not yet yielded
		for end > start || len(held) > 0 {
			newline := bytes.LastIndexByte(held[:max(len(held)-1, 0)], '\n')
			if newline >= 0 || end == start {
				if !yield(newLine(held[newline+1:], end+int64(newline+1)), nil) {
					return
				}
				held = held[:newline+1]
				continue
			}
			if len(held) > maxLineBytes {
				yield(line{}, errLongLine)
				return
			}
			more := int(min(end-start, int64(max(readBytes, len(held)))))
			held, end = slices.Grow(held, more)[:more+len(held)], end-int64(more)
			copy(held[more:], held)
			if _, err := r.ReadAt(held[:more], end); err != nil {
				yield(line{}, err)
				return
			}
		}
	}
}

package audit

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"path/filepath"
)

// Export writes a gateway's folder as one stream that verifies by itself: its
// sealed keys, its tip, and its records. The gateway may be running.
func Export(w io.Writer, dir string) error {
	if _, err := os.Stat(filepath.Join(dir, tipName)); err != nil {
		return fmt.Errorf("no export of %s could be verified: %w", dir, err)
	}
	out := bufio.NewWriterSize(w, readBytes)
	keys, err := readKeyFiles(dir)
	if err != nil {
		return err
	}
	for _, key := range keys {
		_, _ = out.Write(key.line()) // Flush reports it
	}
	snapshot, err := takeSnapshot(dir)
	if err != nil {
		return err
	}
	for _, tip := range snapshot.tips {
		_, _ = out.Write(tip.line)
	}
	for _, file := range snapshot.files {
		if err := copyRecords(out, file.path); err != nil {
			return err
		}
	}
	return out.Flush()
}

// copyRecords leaves out a torn last line, which would run into the next file's first.
func copyRecords(out *bufio.Writer, path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	for l, err := range forwards(file, 0) {
		if err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
		if !l.torn() {
			_, _ = out.Write(l.text)
			if err := out.WriteByte('\n'); err != nil {
				return err
			}
		}
	}
	return nil
}

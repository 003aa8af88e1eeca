package conformance

import (
	"bytes"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// scan is what some files hold.
type scan struct {
	bytes   int64
	matches int
	file    string // that has a match
}

// scanFiles counts the needles in files, and in all files below folders, in constant memory.
func scanFiles(paths, needles []string) (total scan, err error) {
	for _, root := range paths {
		if root, err = filepath.EvalSymlinks(root); err != nil {
			return total, err
		}
		err = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.Type().IsRegular() {
				err = total.add(path, needles)
			}
			if os.IsNotExist(err) { // rotated away
				return nil
			}
			return err
		})
		if err != nil {
			return total, err
		}
	}
	return total, nil
}

func (s *scan) add(path string, needles []string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	if len(needles) == 0 {
		return nil
	}
	c := &counter{needles: needles}
	n, err := io.Copy(c, file)
	if s.bytes, s.matches = s.bytes+n, s.matches+c.matches; c.matches > 0 {
		s.file = path
	}
	return err
}

// counter counts needles in what is written to it, across writes too.
type counter struct {
	needles []string
	matches int
	tail    []byte
}

func (c *counter) Write(p []byte) (int, error) {
	text, longest := append(c.tail, p...), 0
	for _, needle := range c.needles {
		c.matches += bytes.Count(text[max(0, len(c.tail)-len(needle)+1):], []byte(needle))
		longest = max(longest, len(needle))
	}
	c.tail = append(text[:0], text[max(0, len(text)-longest):]...)
	return len(p), nil
}

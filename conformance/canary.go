package conformance

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
)

// The canaries are the secrets that a provider is set up with. They open
// nothing but the suite's own servers, and so need not be kept from anyone.
const (
	CanaryKey          = "canary-key-7d1f40c9b2e6a835"
	CanaryClientSecret = "canary-client-secret-e49a06b7c3d1"
	mintedPrefix       = "canary-minted-token-"
)

// canaries lists each way in which a leak is recognised. No URL or JSON encoder changes their characters.
var canaries = slices.Concat(spellings(CanaryKey), spellings(CanaryClientSecret), spellings(mintedPrefix))

// spellings returns text as it is, in hex, and in base64 at each alignment.
func spellings(text string) []string {
	all := []string{text, hex.EncodeToString([]byte(text))}
	for skip := range 3 {
		whole := text[skip:]
		all = append(all, base64.StdEncoding.EncodeToString([]byte(whole[:len(whole)/3*3])))
	}
	return all
}

func containsAny(data []byte, needles []string) bool {
	return slices.ContainsFunc(needles, func(needle string) bool { return bytes.Contains(data, []byte(needle)) })
}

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

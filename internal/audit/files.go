package audit

import (
	"crypto/rand"
	"encoding/hex"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"time"
)

const (
	tipName   = "tip"
	lockName  = "lock"
	logSuffix = ".jsonl"
)

// logFile is one file of a chain. Names sort by run, and then by place in the run.
type logFile struct {
	path  string
	chain string
	first uint64
}

var tipFileName = regexp.MustCompile(`^tip(\.[0-9a-f]{32})?$`)

var logFileName = regexp.MustCompile(`^\d{8}T\d{6}\.\d{3}Z-([0-9a-f]{16})-(\d{12,19})\.jsonl$`)

func nameLogFile(started time.Time, chain string, first uint64) string {
	return fmt.Sprintf("%s-%s-%012d%s", started.Format("20060102T150405.000Z"), chain, first, logSuffix)
}

func parseLogFile(path string) (logFile, bool) {
	parts := logFileName.FindStringSubmatch(filepath.Base(path))
	if parts == nil {
		return logFile{}, false
	}
	first, _ := strconv.ParseUint(parts[2], 10, 64) // at most 19 digits
	return logFile{path, parts[1], first}, true
}

func listLogFiles(dir string) ([]logFile, error) {
	entries, err := os.ReadDir(dir)
	var files []logFile
	for _, entry := range entries {
		if file, ok := parseLogFile(filepath.Join(dir, entry.Name())); ok {
			files = append(files, file)
		}
	}
	return files, err
}

// listTips returns the folder's tip and those that were set aside.
func listTips(dir string) ([]string, error) {
	entries, err := os.ReadDir(dir)
	var paths []string
	for _, entry := range entries {
		if tipFileName.MatchString(entry.Name()) {
			paths = append(paths, filepath.Join(dir, entry.Name()))
		}
	}
	return paths, err
}

func randomID() string {
	var id [chainLength / 2]byte
	_, _ = rand.Read(id[:]) // never fails
	return hex.EncodeToString(id[:])
}

package audit

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
)

// snapshot is a folder's tips, and files that hold at least what they vouch for.
type snapshot struct {
	tips  []tipFile
	files []logFile
}

type tipFile struct {
	path string
	line []byte
}

// maxAttempts bounds how often a folder is read again because a gateway changed its shape meanwhile.
const maxAttempts = 5

// takeSnapshot takes no lock, so that it works on a read-only copy and holds up no gateway.
func takeSnapshot(dir string) (s snapshot, err error) {
	for range maxAttempts {
		if s.tips, err = readTips(dir); err != nil {
			return s, err
		}
		if s.files, err = listLogFiles(dir); err != nil || !s.outdated(dir) {
			break
		}
	}
	return s, err
}

func readTips(dir string) ([]tipFile, error) {
	paths, err := listTips(dir)
	tips := make([]tipFile, len(paths))
	for i := 0; i < len(paths) && err == nil; i++ {
		tips[i].path = paths[i]
		tips[i].line, err = os.ReadFile(paths[i])
	}
	return tips, err
}

// outdated reports whether a run has begun since, or retention has removed something.
func (s snapshot) outdated(dir string) bool {
	latest, err := readTips(dir)
	return err == nil && shape(latest) != shape(s.tips)
}

func shape(tips []tipFile) string {
	var shape strings.Builder
	for _, file := range tips {
		var t tip
		_ = json.Unmarshal(file.line, &t) // verifying reports it
		for _, r := range t.Runs {
			fmt.Fprintln(&shape, r.Chain, r.Expired, r.Gone)
		}
	}
	return shape.String()
}

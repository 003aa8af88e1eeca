package audit

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// source is something that verifies by itself: a gateway's folder, or one export or capture.
type source struct {
	path   string
	folder bool
}

// findSources looks through files and folders. A file of a gateway's folder stands
// for itself, unless whole is set: then it stands for the folder.
func findSources(paths []string, whole bool) ([]source, error) {
	var sources []source
	for _, path := range paths {
		info, err := os.Stat(path)
		if err != nil {
			return nil, err
		}
		found := []source{{path: filepath.Clean(path)}}
		if _, isLogFile := parseLogFile(path); info.IsDir() {
			found, err = sourcesIn(filepath.Clean(path))
		} else if isLogFile && whole {
			found = []source{{filepath.Dir(path), true}}
		}
		if err != nil {
			return nil, err
		}
		if len(found) == 0 {
			return nil, fmt.Errorf("%s holds no audit log", path)
		}
		for _, s := range found {
			if !slices.Contains(sources, s) {
				sources = append(sources, s)
			}
		}
	}
	return sources, nil
}

func sourcesIn(dir string) ([]source, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	var sources []source
	isLog := false
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		switch _, isLogFile := parseLogFile(path); {
		case entry.IsDir():
			within, err := sourcesIn(path)
			if err != nil {
				return nil, err
			}
			sources = append(sources, within...)
		case isLogFile || entry.Name() == tipName:
			isLog = true
		case strings.HasSuffix(path, logSuffix):
			sources = append(sources, source{path: path})
		}
	}
	if isLog {
		sources = slices.Insert(sources, 0, source{dir, true})
	}
	return sources, nil
}

// files returns the paths that hold the source's records, in order.
func (s source) files() ([]string, error) {
	if !s.folder {
		return []string{s.path}, nil
	}
	files, err := listLogFiles(s.path)
	paths := make([]string, len(files))
	for i, file := range files {
		paths[i] = file.path
	}
	return paths, err
}

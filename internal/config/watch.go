package config

import "os"

// Watcher notices changes to a file. It compares contents, which also works through a swapped symbolic link.
type Watcher struct {
	path         string
	loaded, seen string
}

// Watch takes a file as it is now for loaded.
func Watch(path string) *Watcher {
	content, _ := os.ReadFile(path) // loading it says what is wrong
	return &Watcher{path: path, loaded: string(content), seen: string(content)}
}

// Changed reports a change once it has been seen twice, so that a file
// that is half written, and might lack a deny grant, is not loaded.
func (w *Watcher) Changed() bool {
	content, err := os.ReadFile(w.path)
	settled := err == nil && string(content) == w.seen
	if w.seen = string(content); !settled || w.seen == w.loaded {
		return false
	}
	w.loaded = w.seen
	return true
}

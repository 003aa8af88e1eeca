// Package starter writes a configuration that works as it is, with random secrets beside it.
//
// It overwrites nothing.
package starter

import (
	"crypto/rand"
	_ "embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

//go:embed leasegate.yaml
var configuration string

// ErrExists means that something is at the configuration's path.
var ErrExists = errors.New("already exists")

// Write tells of each file, and whether it was there and has been kept. It writes the
// configuration last, so that it can be run again after a failure.
func Write(configPath string, tell func(path string, kept bool)) error {
	if _, err := os.Lstat(configPath); err == nil {
		return fmt.Errorf("%s %w", configPath, ErrExists)
	}
	dir := filepath.Dir(configPath)
	secretsDir := filepath.Join(dir, "secrets")
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	if err := os.Mkdir(secretsDir, 0o700); err == nil {
		if err := createFile(filepath.Join(secretsDir, ".gitignore"), "*\n", 0o600); err != nil {
			return err
		}
	} else if !errors.Is(err, fs.ErrExist) {
		return err
	}
	for _, name := range []string{"consumer.token", "operator.token", "sample.key"} {
		path := filepath.Join(secretsDir, name)
		err := createFile(path, rand.Text()+rand.Text()+"\n", 0o600)
		if err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
		tell(path, err != nil)
	}
	if err := createFile(configPath, configuration, 0o644); err != nil {
		return err
	}
	tell(configPath, false)
	return nil
}

// createFile never overwrites.
func createFile(path, content string, mode fs.FileMode) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = file.WriteString(content)
	return errors.Join(err, file.Close())
}

package cmd

import (
	"crypto/rand"
	_ "embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
)

//go:embed starter.yaml
var starterConfig string

const nextSteps = `
Next:
  leasegate check%[1]s
  leasegate serve%[1]s
and in another terminal:
  leasegate use sample%[1]s
  leasegate exec sample%[1]s -- sh -c 'curl $LEASEGATE_BASE_URL/healthz'
`

func (a *app) initCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "init",
		Short:   "Write a starter configuration that works as it is",
		Example: "  leasegate init\n  leasegate init --config /etc/leasegate/leasegate.yaml",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if err := a.writeStarter(); err != nil {
				return err
			}
			flag := ""
			if command.Flags().Changed("config") {
				flag = " --config '" + strings.ReplaceAll(a.configPath, "'", `'\''`) + "'"
			}
			_, err := fmt.Fprintf(a.stdout, nextSteps, flag)
			return err
		},
	}
}

// writeStarter writes the configuration last, so that it can be run again after a failure.
func (a *app) writeStarter() error {
	if _, err := os.Lstat(a.configPath); err == nil {
		return withHint(fmt.Errorf("%s already exists", a.configPath), "name another file with --config")
	}
	dir := filepath.Dir(a.configPath)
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
		switch err := createFile(path, rand.Text()+rand.Text()+"\n", 0o600); {
		case errors.Is(err, fs.ErrExist):
			fmt.Fprintln(a.stdout, "kept ", printable(path))
		case err != nil:
			return err
		default:
			fmt.Fprintln(a.stdout, "wrote", printable(path))
		}
	}
	if err := createFile(a.configPath, starterConfig, 0o644); err != nil {
		return err
	}
	_, err := fmt.Fprintln(a.stdout, "wrote", printable(a.configPath))
	return err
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

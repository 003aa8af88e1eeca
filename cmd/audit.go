package cmd

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/spf13/cobra"

	"github.com/leasegate/leasegate/internal/audit"
	"github.com/leasegate/leasegate/internal/config"
)

func (a *app) auditCommand() *cobra.Command {
	return group("audit", "Read, export or verify the audit log",
		a.auditTailCommand(), a.auditExportCommand(), a.auditVerifyCommand())
}

// auditPaths returns the paths that were given, or else the configured gateway's own folder.
func auditPaths(given []string, load func() (*config.Config, error)) ([]string, error) {
	if len(given) > 0 {
		return given, nil
	}
	cfg, err := load()
	if err != nil {
		return nil, err
	}
	dir := cfg.AuditDir()
	if _, err := os.Stat(dir); errors.Is(err, fs.ErrNotExist) {
		return nil, withHint(fmt.Errorf("there is no audit log in %s", dir), "`leasegate serve` begins one; if it has run here, the log was removed")
	}
	return []string{dir}, nil
}

func (a *app) auditExportCommand() *cobra.Command {
	var output string
	command := &cobra.Command{
		Use:   "export [FOLDER]",
		Short: "Write the whole log as one file that verifies by itself",
		Long: "Write the whole log, with its authenticated tip and sealed keys, as JSON Lines.\n" +
			"FOLDER is a gateway's audit folder, by default the configured one. The gateway may be running.",
		Example: "  leasegate audit export > replica-a.jsonl\n  leasegate audit export --output replica-a.jsonl",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			paths, err := auditPaths(args, a.load)
			if err != nil {
				return err
			}
			if output == "" || output == "-" {
				return audit.Export(a.stdout, paths[0])
			}
			return exportAudit(output, paths[0])
		},
	}
	command.Flags().StringVarP(&output, "output", "o", "", "write to a new `file` instead of standard output")
	return command
}

func exportAudit(path, dir string) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return withHint(err, "an earlier export may be the only copy of its records: choose another name")
	} else if err != nil {
		return err
	}
	if err := errors.Join(audit.Export(file, dir), file.Sync(), file.Close()); err != nil {
		_ = os.Remove(path)
		return err
	}
	return nil
}

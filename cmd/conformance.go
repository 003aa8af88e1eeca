package cmd

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"net"
	"os"

	"github.com/spf13/cobra"

	"github.com/leasegate/leasegate/conformance"
)

type conformanceFlags struct {
	connection
	options       conformance.Options
	tokenEnv      string
	listen, junit string
	setup, strict bool
}

func (a *app) conformanceCommand() *cobra.Command {
	var f conformanceFlags
	command := &cobra.Command{
		Use:   "conformance --url URL --token-env VAR",
		Short: "Run the CRP conformance suite against any provider",
		Long: `Run the CRP conformance suite against any provider.

Given only a URL and a token, it takes short leases on a service that crp/list
names and sends nothing through them. For every check to run, configure the
provider as --setup says, and name its audit trail and logs.`,
		Example: `  leasegate conformance --url http://127.0.0.1:7700 --token-env LEASEGATE_TOKEN
  leasegate conformance --setup > conformance.yaml
  leasegate conformance -c conformance.yaml --audit data/audit --log gateway.log --strict`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			setup, err := conformance.Setup(f.listen, cmp.Or(f.tokenEnv, tokenVariable))
			if err != nil {
				return usageError{err}
			}
			if f.setup {
				_, err = fmt.Fprint(a.stdout, setup)
				return err
			}
			return a.runConformance(command, &f)
		},
	}
	flags := command.Flags()
	flags.StringVar(&f.tokenEnv, "token-env", "", "`name` of the variable that holds a consumer's token (without --url, default "+tokenVariable+")")
	flags.BoolVar(&f.setup, "setup", false, "print what the provider must be configured with, and stop")
	flags.StringVar(&f.listen, "listen", conformance.DefaultListen, "`address` at which the provider reaches the suite's upstream")
	flags.StringVar(&f.options.Service, "service", "", "`name` of the service to lease from a provider that is not set up")
	flags.StringArrayVar(&f.options.Audit, "audit", nil, "`path` of a file or folder of the provider's audit trail (repeatable)")
	flags.StringArrayVar(&f.options.Logs, "log", nil, "`path` of a file or folder of the provider's other logs (repeatable)")
	flags.StringVar(&f.junit, "junit", "", "also write JUnit XML to this `file`")
	flags.BoolVar(&f.strict, "strict", false, "fail unless the advertised tier is earned, with nothing in it left unchecked")
	a.withJSON(f.register(command)).MarkFlagsMutuallyExclusive("setup", "json")
	return command
}

func (a *app) runConformance(command *cobra.Command, f *conformanceFlags) error {
	if err := a.findProvider(command, f); err != nil {
		return err
	}
	f.options.Listen = func() (net.Listener, error) { return net.Listen("tcp", f.listen) }
	report, err := conformance.Run(command.Context(), f.options)
	if errors.Is(err, conformance.ErrUnauthorized) {
		return withHint(err, "check "+cmp.Or(f.tokenEnv, tokenVariable))
	} else if err != nil {
		return advise(err)
	}
	if err := a.print(report, func(t *table) { printConformance(t, report) }); err != nil {
		return err
	}
	if f.junit != "" {
		var junit bytes.Buffer
		if err := errors.Join(report.WriteJUnit(&junit), os.WriteFile(f.junit, junit.Bytes(), 0o644)); err != nil {
			return err
		}
	}
	if failed := report.Count(conformance.Failed); failed > 0 {
		return fmt.Errorf("%d of the required checks failed", failed)
	}
	if f.strict && !report.Confirmed() {
		return withHint(errors.New("the advertised tier was not wholly checked"), "see --setup, --audit and --log")
	}
	return nil
}

// findProvider fills in the options that say how to call the provider.
func (a *app) findProvider(command *cobra.Command, f *conformanceFlags) error {
	if f.url != "" && f.tokenEnv == "" && f.certFile == "" && !command.Flags().Changed("config") {
		// The provider may be anyone's, so it gets no token that merely happens to be at hand.
		return usagef("with --url, name the variable that holds that provider's token with --token-env")
	}
	if f.tokenEnv != "" {
		// The name is not repeated, in case the token itself was given by mistake.
		if f.token = os.Getenv(f.tokenEnv); f.token == "" {
			return usagef("the variable that --token-env names is not set")
		}
	}
	client, err := a.connect(&f.connection)
	if err != nil {
		return err
	}
	if f.options.URL, f.options.HTTP = client.URL, client.HTTP; client.Token != nil {
		f.options.Token, err = client.Token(command.Context())
	}
	return err
}

func printConformance(t *table, report *conformance.Report) {
	headings := map[conformance.Kind]string{
		conformance.Required:   "REQUIRED",
		conformance.Convention: "LEFT OPEN BY v0.2",
		conformance.Extension:  "LEASEGATE EXTENSIONS",
	}
	var kind conformance.Kind
	for _, result := range report.Checks {
		if result.Kind != kind {
			if kind != "" {
				t.row()
			}
			kind = result.Kind
			t.row(headings[kind], "TIER", "SECTION", "RESULT", "CHECK")
		}
		claim := result.Claim
		if result.Detail != "" {
			claim += " (" + result.Detail + ")"
		}
		t.row(result.ID, string(result.Tier), result.Section, string(result.Status), claim)
	}
	earned := string(report.Earned)
	if report.Possible != report.Earned {
		earned += fmt.Sprintf(" so far; up to %s if the rest passes (see --setup, --audit and --log)", report.Possible)
	}
	t.row()
	t.row("Provider", report.Provider)
	t.row("Service", report.Service)
	t.row("Required", fmt.Sprintf("%d passed, %d failed, %d not checked, %d not offered", report.Count(conformance.Passed),
		report.Count(conformance.Failed), report.Count(conformance.NotChecked), report.Count(conformance.NotOffered)))
	t.row("Advertised", string(report.Advertised))
	t.row("Earned", earned)
}

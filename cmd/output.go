package cmd

import (
	"bufio"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/spf13/cobra"
)

// withJSON gives a command that prints records its --json flag.
func (a *app) withJSON(command *cobra.Command) *cobra.Command {
	command.Flags().BoolVar(&a.json, "json", false, "print one JSON value")
	return command
}

// print writes value as JSON under --json, and otherwise lets human write a table.
func (a *app) print(value any, human func(*table)) error {
	if a.json {
		encoder := json.NewEncoder(printableJSON{a.stdout})
		encoder.SetIndent("", "  ")
		encoder.SetEscapeHTML(false)
		return encoder.Encode(value)
	}
	t := newTable(a.stdout)
	human(t)
	return t.flush()
}

// printableJSON escapes what JSON lets stand in a string but a terminal would act on,
// such as C1 controls and changes of direction. Each write must hold whole characters.
type printableJSON struct{ io.Writer }

func (w printableJSON) Write(text []byte) (int, error) {
	shown := make([]byte, 0, len(text))
	for _, r := range string(text) {
		if r == '\n' || unicode.IsGraphic(r) {
			shown = utf8.AppendRune(shown, r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			shown = fmt.Appendf(shown, `\u%04x`, unit)
		}
	}
	if _, err := w.Writer.Write(shown); err != nil {
		return 0, err
	}
	return len(text), nil
}

// table aligns rows whose cells may hold anyone's text.
type table struct {
	aligned *tabwriter.Writer
	// out spares a system call for each cell and each gap.
	out *bufio.Writer
}

func newTable(w io.Writer) *table {
	out := bufio.NewWriter(w)
	return &table{tabwriter.NewWriter(out, 0, 0, 2, ' ', 0), out}
}

func (t *table) flush() error { return cmp.Or(t.aligned.Flush(), t.out.Flush()) }

// row writes one line. An empty cell shows as a dash.
func (t *table) row(cells ...string) {
	shown := make([]string, len(cells))
	for i, cell := range cells {
		if shown[i] = printable(cell); cell == "" {
			shown[i] = "-"
		}
	}
	fmt.Fprintln(t.aligned, strings.Join(shown, "\t"))
}

// printable spells out whatever a terminal would act on instead of showing.
func printable(text string) string {
	var shown strings.Builder
	shown.Grow(len(text))
	for _, r := range text {
		if unicode.IsGraphic(r) {
			shown.WriteRune(r)
		} else {
			shown.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return shown.String()
}

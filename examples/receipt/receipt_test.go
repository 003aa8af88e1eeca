package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// TestMain lets the test binary stand in for the program when it starts its server.
func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == serverArgument {
		main()
		return
	}
	m.Run()
}

func TestReceipt(t *testing.T) {
	var printed strings.Builder
	wirePath := filepath.Join(t.TempDir(), "wire.jsonl")
	if err := run(t.Context(), &printed, wirePath); err != nil {
		t.Fatalf("%s✗ %v", &printed, err)
	}
	guide, err := os.ReadFile("../../docs/agents.md")
	if err != nil || !strings.Contains(string(guide), printed.String()) {
		t.Errorf("docs/agents.md does not show this output (%v):\n%s", err, &printed)
	}

	recorded, err := os.ReadFile(wirePath)
	if err != nil {
		t.Fatal(err)
	}
	calls := map[string]int{}
	for line := range strings.Lines(string(recorded)) {
		var entry struct {
			From  string
			Frame struct{ ID json.RawMessage }
		}
		if err := json.Unmarshal([]byte(line), &entry); err != nil {
			t.Fatalf("%v: %s", err, line)
		}
		if entry.Frame.ID != nil {
			calls[entry.From]++
		}
	}
	if calls["client"] < 5 || calls["server"] != calls["client"] {
		t.Errorf("the recording lacks a request or its answer:\n%s", recorded)
	}
}

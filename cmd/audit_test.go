package cmd_test

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/leasegate/leasegate/cmd"
	"github.com/leasegate/leasegate/exchangers/builtin"
	"github.com/leasegate/leasegate/internal/audit"
	"github.com/leasegate/leasegate/internal/gatewaytest"
	"github.com/leasegate/leasegate/internal/redistest"
	"github.com/leasegate/leasegate/internal/seal"
	"github.com/leasegate/leasegate/internal/testenv"
	"github.com/leasegate/leasegate/secret"
)

const auditedService = `services: [{name: crm, upstream: "http://127.0.0.1:1", credential: {type: api_key, secret: "file:token", header: x-api-key}}]`

// auditedReplica is a configuration, and the audit folder that belongs to it.
type auditedReplica struct {
	*gatewaytest.Setup
	t   *testing.T
	log string
}

func newAuditedReplica(t *testing.T, options ...gatewaytest.Option) auditedReplica {
	setup := gatewaytest.Prepare(t, auditedService, options...)
	return auditedReplica{setup, t, filepath.Join(setup.Dir, "data", "audit")}
}

func (r auditedReplica) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

// record logs a run of its own.
func (r auditedReplica) record(records ...*audit.Record) {
	keyring, err := seal.NewKeyring(secret.New(gatewaytest.MasterKey))
	r.must(err)
	log, err := audit.Open(audit.Options{Dir: r.log, Keyring: keyring})
	r.must(err)
	for _, record := range records {
		r.must(log.Write(record))
	}
	r.must(log.Close())
}

// audit runs a command that must exit with status and say each of want, and returns its standard output.
func (r auditedReplica) audit(args []string, status int, want ...string) string {
	r.t.Helper()
	var stdout, stderr bytes.Buffer
	got := cmd.Run(r.t.Context(), builtin.Kinds(), append([]string{"audit", "-c", r.ConfigPath}, args...), nil, &stdout, &stderr)
	said := stdout.String() + stderr.String()
	if got != status {
		r.t.Fatalf("audit %v exited with %d, want %d:\n%s", args, got, status, said)
	}
	for _, text := range want {
		if !strings.Contains(said, text) {
			r.t.Errorf("audit %v does not say %q:\n%s", args, text, said)
		}
	}
	return stdout.String()
}

func TestAuditAnswersForAnAgentAcrossExports(t *testing.T) {
	a, b, auditor := newAuditedReplica(t), newAuditedReplica(t), newAuditedReplica(t)
	billing := &audit.Party{Identity: "billing", User: "user-7", ApprovedBy: "on-call", Service: "crm"}
	a.record(&audit.Record{Event: audit.Grant, Party: billing}, &audit.Record{Event: audit.Grant, Party: &audit.Party{Identity: "other"}})
	b.record(&audit.Record{Event: audit.Request, Party: billing, Method: "GET", Path: "/a\x1b[2J\nb"})
	a.record(&audit.Record{Event: audit.Release, Party: billing})

	exports := t.TempDir()
	toFile := []string{"export", "--output", filepath.Join(exports, "a.jsonl")}
	a.audit(toFile, 0)
	a.audit(toFile, 1, "choose another name")
	b.must(os.WriteFile(filepath.Join(exports, "b.jsonl"), []byte(b.audit([]string{"export"}, 0)), 0o600))
	auditor.audit([]string{"verify", exports}, 0, "ok: 10 records verified")

	table := auditor.audit([]string{"tail", "--agent", "billing", exports}, 0, "user-7", "on-call", `GET /a\x1b[2J\nb`)
	if strings.Count(table, "\n") != 4 {
		t.Errorf("table:\n%s", table)
	}
	for query, want := range map[string]string{
		"--agent billing": "grant request release", "-n 2": "request release", "--event release,request --since 1h": "request release",
		"--service crm -n 1": "release", "--consumer nobody": "", "--since 2999-01-01": "",
	} {
		var records []audit.Record
		auditor.must(json.Unmarshal([]byte(auditor.audit(append([]string{"tail", "--json", exports}, strings.Fields(query)...), 0)), &records))
		var events []string
		for _, record := range records {
			events = append(events, string(record.Event))
		}
		if got := strings.Join(events, " "); got != want || records == nil {
			t.Errorf("%s selects %q, want %q", query, got, want)
		}
	}
}

func TestAuditTailFollows(t *testing.T) {
	r := newAuditedReplica(t)
	r.record(&audit.Record{Event: audit.Grant, Path: "/first"})
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var table, lines gatewaytest.Buffer
	exited := make(chan int, 2)
	for flag, stdout := range map[string]io.Writer{"--json=false": &table, "--json": &lines} {
		go func() {
			exited <- cmd.Run(ctx, builtin.Kinds(), []string{"audit", "tail", "-f", flag, r.log}, nil, stdout, stdout)
		}()
	}
	r.record(&audit.Record{Event: audit.Grant, Path: "/second"})
	testenv.Eventually(t, "both have shown the second record", func() bool {
		return strings.Contains(table.String(), "/second") && strings.Contains(lines.String(), "/second")
	})
	cancel()
	statuses := [2]int{<-exited, <-exited}
	if first, _, _ := strings.Cut(lines.String(), "\n"); statuses != [2]int{} || !json.Valid([]byte(first)) || !strings.Contains(first, "/first") {
		t.Errorf("followed:\n%s\n%s", table.String(), lines.String())
	}
}

func TestAuditVerifyNamesTheBadLine(t *testing.T) {
	r := newAuditedReplica(t)
	r.record(&audit.Record{Event: audit.Refusal, Decision: "denied"})
	files, _ := filepath.Glob(filepath.Join(r.log, "*.jsonl"))
	content, err := os.ReadFile(files[0])
	r.must(err)
	r.must(os.WriteFile(files[0], bytes.Replace(content, []byte("denied"), []byte("allow"), 1), 0o600))

	r.audit([]string{"verify"}, 1, files[0]+":2: record 2 was changed")
	var report audit.Report
	r.must(json.Unmarshal([]byte(r.audit([]string{"verify", "--json"}, 1)), &report))
	if report.OK || report.Problems[0].File != files[0] || report.Problems[0].Line != 2 {
		t.Errorf("report = %+v", report)
	}
}

func TestAuditVerifyFindsARollback(t *testing.T) {
	redis := redistest.Start(t)
	r := newAuditedReplica(t, gatewaytest.WithRedis(redis.URL()))
	r.Start(t).Stop(t)
	backup := t.TempDir()
	r.must(os.CopyFS(backup, os.DirFS(r.log)))
	running := r.Start(t)
	running.AwaitReady(t)
	r.audit([]string{"verify"}, 0)
	running.Stop(t)

	r.audit([]string{"verify", backup}, 1, "the store's anchor", "rolled back")
	r.audit([]string{"verify", backup, "--no-store"}, 0)
	r.audit([]string{"verify", backup, "--no-store", "--checkpoint", filepath.Join(r.log, "tip")}, 1, "the checkpoint", "rolled back")
	redis.Kill()
	r.audit([]string{"verify"}, 0, "the store's anchors were not checked")
}

func TestAuditRefusesBadInput(t *testing.T) {
	r := newAuditedReplica(t)
	for _, command := range []string{"tail", "export", "verify"} {
		r.audit([]string{command}, 1, "there is no audit log")
		r.audit([]string{command, filepath.Join(r.Dir, "missing")}, 1, "missing")
	}
	for _, flag := range []string{"--event=gran", "--since=soon", "--lease=xyz", "-n=-1"} {
		r.audit([]string{"tail", flag}, 2, "must be")
	}
}

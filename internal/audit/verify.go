package audit

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/leasegate/leasegate/internal/seal"
)

// maxProblems bounds a report. Only the first problem of a run is certain to mean anything.
const maxProblems = 100

// Evidence is what a log is checked against, besides itself.
type Evidence struct {
	Keyring *seal.Keyring
	// KeyDir is an audit folder whose keys open what was written under master keys
	// that the keyring no longer has. It need not exist.
	KeyDir string
	// Anchors are what [Options.Anchor] was given, by any replica. A folder must
	// reach those of its own runs; an export, which may be older, must not contradict them.
	Anchors [][]byte
	// Checkpoints are paths of earlier exports or copies of a tip. All that they
	// vouch for must be there, unless retention has removed it.
	Checkpoints []string
	// Progress, if set, is called now and then with the bytes read and to be read.
	Progress func(done, total int64)
}

// Report is what [Verify] found.
type Report struct {
	OK      bool `json:"ok"`
	Records int  `json:"records"`
	// Unanchored records are authentic, but past the last anchor: their removal would not show.
	Unanchored int          `json:"unanchored"`
	Runs       []RunSummary `json:"runs"`
	Problems   []Finding    `json:"problems"`
	// Notes are worth knowing, and no sign of tampering.
	Notes []Finding `json:"notes"`
}

// RunSummary is the authentic part of one chain in one folder or file.
type RunSummary struct {
	Source     string `json:"source"`
	Chain      string `json:"chain"`
	First      uint64 `json:"first"`
	Last       uint64 `json:"last"`
	Unanchored int    `json:"unanchored"`
	// State is closed, open (running, or killed) or broken.
	State string `json:"state"`
}

// Finding is a problem or a note, and where it is.
type Finding struct {
	File    string `json:"file,omitempty"`
	Line    int    `json:"line,omitempty"`
	Message string `json:"message"`
}

func (f Finding) String() string {
	switch {
	case f.File == "":
		return f.Message
	case f.Line == 0:
		return f.File + ": " + f.Message
	}
	return fmt.Sprintf("%s:%d: %s", f.File, f.Line, f.Message)
}

// spot is a file and, unless it is zero, a line.
type spot struct {
	file string
	line int
}

func (r *Report) problem(at spot, format string, args ...any) {
	if len(r.Problems) < maxProblems {
		r.Problems = append(r.Problems, Finding{at.file, at.line, fmt.Sprintf(format, args...)})
	}
}

func (r *Report) note(at spot, format string, args ...any) {
	r.Notes = append(r.Notes, Finding{at.file, at.line, fmt.Sprintf(format, args...)})
}

// Verify checks folders, exports and captures, in memory that does not grow with
// their records. Gateways may be running. Tampering is in the report; an error
// means that the check could not be made.
func Verify(ctx context.Context, paths []string, evidence Evidence) (*Report, error) {
	for attempt := 1; ; attempt++ {
		v := &verifier{
			keys: newKeySet(evidence.Keyring), progress: evidence.Progress, marks: map[string][]*mark{},
			Report: Report{Runs: []RunSummary{}, Problems: []Finding{}, Notes: []Finding{}},
		}
		if err := v.verify(ctx, paths, evidence); err != nil {
			return nil, err
		}
		if v.OK = len(v.Problems) == 0; v.OK || !v.overtaken || attempt == maxAttempts {
			return &v.Report, nil
		}
	}
}

type verifier struct {
	Report
	keys *keySet
	// marks is the evidence from elsewhere, by chain and as a list.
	marks    map[string][]*mark
	allMarks []*mark
	// overtaken is set when retention removed a file before it was read.
	overtaken bool

	progress    func(done, total int64)
	done, total int64
}

func (v *verifier) verify(ctx context.Context, paths []string, evidence Evidence) error {
	sources, err := findSources(paths, true)
	if err != nil {
		return err
	}
	if err := v.prepare(sources, evidence); err != nil {
		return err
	}
	for _, s := range sources {
		check := v.checkStream
		if s.folder {
			check = v.checkFolder
		}
		if err := check(ctx, s.path); err != nil {
			return err
		}
	}
	v.concludeMarks()
	return nil
}

// prepare gathers keys and marks, and measures the work.
func (v *verifier) prepare(sources []source, evidence Evidence) error {
	err := v.keys.addFolder(evidence.KeyDir)
	for _, s := range sources {
		if s.folder {
			err = errors.Join(err, v.keys.addFolder(s.path))
		}
		paths, _ := s.files() // checking them reports it
		for _, path := range paths {
			if info, err := os.Stat(path); err == nil {
				v.total += info.Size()
			}
		}
	}
	v.addAnchors(evidence.Anchors)
	for _, path := range evidence.Checkpoints {
		err = errors.Join(err, v.addCheckpoint(path))
	}
	return err
}

// scan calls see for each line of a file.
func (v *verifier) scan(ctx context.Context, path string, see func(line, spot)) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	at := spot{file: path}
	for l, err := range forwards(file, 0) {
		if at.line++; errors.Is(err, errLongLine) {
			v.problem(at, "%v", err)
			break
		} else if err != nil {
			return err
		}
		see(l, at)
		if v.done += l.end - l.start; at.line%4096 == 1 {
			if v.progress != nil {
				v.progress(v.done, max(v.done, v.total))
			}
			if ctx.Err() != nil {
				return ctx.Err()
			}
		}
	}
	return nil
}

func (v *verifier) checkFolder(ctx context.Context, dir string) error {
	snapshot, err := takeSnapshot(dir)
	if err != nil {
		return err
	}
	log := v.newLedger(source{dir, true})
	for _, file := range snapshot.tips {
		log.addTip(file.line, spot{file: file.path}, kindTip)
	}
	for _, file := range snapshot.files {
		err := v.scan(ctx, file.path, func(l line, at spot) { log.checkFileLine(file, l, at) })
		if errors.Is(err, fs.ErrNotExist) {
			v.overtaken = true
		} else if err != nil {
			return err
		}
	}
	log.conclude()
	return nil
}

// checkStream checks an export or a capture, or several that were joined end to end.
func (v *verifier) checkStream(ctx context.Context, path string) error {
	log := v.newLedger(source{path: path})
	err := v.scan(ctx, path, func(l line, at spot) {
		// A key's line has no MAC, so it must not double as a record.
		if !bytes.HasPrefix(l.text, []byte(envelopeMember)) || posesAsRecord(l.text) {
			log.checkStreamLine(l, at)
			return
		}
		if len(log.walks) > 0 && !bytes.HasPrefix(l.text, []byte(captureMember)) {
			log.conclude()
			log = v.newLedger(log.source)
		}
		log.addTip(l.text, at, kindKey, kindTip, kindCapture)
	})
	log.conclude()
	return err
}

package audit

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"slices"
)

// mark is a record that something kept elsewhere vouches for.
type mark struct {
	run
	folder string
	// checkpoint is the file that it came from, or empty for an anchor in the store.
	checkpoint string
	// met is set once it is found, accounted for, or reported.
	met bool
}

func (m *mark) origin() string {
	if m.checkpoint == "" {
		return "the store's anchor"
	}
	return "the checkpoint " + m.checkpoint
}

func (v *verifier) addMarks(t *tip, checkpoint string) {
	for _, r := range t.Runs {
		if r.retains(r.Seq) {
			m := &mark{run: r, folder: t.Folder, checkpoint: checkpoint}
			v.marks[r.Chain], v.allMarks = append(v.marks[r.Chain], m), append(v.allMarks, m)
		}
	}
}

func (v *verifier) addAnchors(anchors [][]byte) {
	unreadable := 0
	for _, anchor := range anchors {
		switch t, err := v.keys.openTip(anchor); {
		case err == nil:
			v.addMarks(t, "")
		case errors.Is(err, errForged):
			v.problem(spot{}, "an anchor in the store cannot be trusted: %v", err)
		default:
			unreadable++
		}
	}
	if unreadable > 0 {
		v.note(spot{}, "anchors in the store that need another master key or version were not checked: %d", unreadable)
	}
}

func (v *verifier) addCheckpoint(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	found := false
	for l, err := range forwards(file, 0) {
		if err == nil && bytes.HasPrefix(l.text, []byte(envelopeMember)) {
			var t *tip
			if t, err = v.keys.openTip(l.text); err == nil && (t.Kind == kindTip || t.Kind == kindAnchor) {
				v.addMarks(t, path)
				found = true
			}
		}
		if err != nil {
			return fmt.Errorf("the checkpoint %s cannot be used: %w", path, err)
		}
	}
	if !found {
		return fmt.Errorf("%s is no checkpoint: give a copy of an audit folder's tip, or an export", path)
	}
	return nil
}

func (v *verifier) concludeMarks() {
	var elsewhere []string
	for _, m := range v.allMarks {
		switch {
		case m.met:
		case m.checkpoint != "":
			v.missed(m, spot{})
		default:
			elsewhere = append(elsewhere, m.folder)
		}
	}
	if slices.Sort(elsewhere); len(elsewhere) > 0 {
		v.note(spot{}, "the store knows of records that are not here, from %d runs in %d folders: other replicas', or later than an export",
			len(elsewhere), len(slices.Compact(elsewhere)))
	}
}

func (v *verifier) missed(m *mark, at spot) {
	m.met = true
	v.problem(at, "%s vouches for record %d of run %s, which is not here: the log was rolled back or cut", m.origin(), m.Seq, m.Chain)
}

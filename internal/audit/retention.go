package audit

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"slices"
	"time"
)

// crashGrace is how much longer the last file of a run that was not closed is kept: it may be another process's.
const crashGrace = time.Hour

// expire removes the files whose records are all older than cutoff. It goes by
// authenticated times: were it to trust a file's own, touch could make it remove any.
func (f *folder) expire(self string, cutoff time.Time) error {
	all, err := listLogFiles(f.dir)
	if err != nil {
		return err
	}
	files := map[string][]logFile{}
	for _, file := range all {
		files[file.chain] = append(files[file.chain], file)
	}
	var expired []string
	err = f.update(func(t *tip) {
		// A run stays listed until its files are gone, so a crash in between leaves none unaccounted for.
		t.Runs = slices.DeleteFunc(t.Runs, func(r run) bool {
			forget := r.Gone && len(files[r.Chain]) == 0
			if forget && r.Time.After(t.Forgotten) {
				t.Forgotten = r.Time
			}
			return forget
		})
		for i := range t.Runs {
			r := &t.Runs[i]
			r.Gone = r.Gone || r.Chain != self && r.endedBefore(cutoff)
			expired = append(expired, f.expireRun(r, files[r.Chain], cutoff)...)
		}
	})
	if err != nil {
		return err
	}
	for _, path := range expired {
		err = errors.Join(err, os.Remove(path))
	}
	return err
}

func (r run) endedBefore(cutoff time.Time) bool {
	if !r.Closed {
		cutoff = cutoff.Add(-crashGrace)
	}
	return r.Time.Before(cutoff)
}

// expireRun marks as expired each file of a run whose successor began before cutoff.
func (f *folder) expireRun(r *run, files []logFile, cutoff time.Time) (expired []string) {
	for i, file := range files {
		if !r.Gone {
			if i+1 == len(files) || !f.beganBefore(files[i+1], cutoff) {
				break
			}
			r.Expired = max(r.Expired, files[i+1].first-1)
		}
		expired = append(expired, file.path)
	}
	return expired
}

func (f *folder) beganBefore(file logFile, cutoff time.Time) bool {
	opened, err := os.Open(file.path)
	if err != nil {
		return false
	}
	defer opened.Close()
	line, _ := bufio.NewReader(opened).ReadSlice('\n')
	line = bytes.TrimSpace(line)
	frame, ok := parseFrame(line)
	if !ok || !frame.isHeader() || string(frame.chain) != file.chain || frame.seq != file.first {
		return false
	}
	h, signer, err := f.keys.openHeader(line)
	if err != nil {
		return false
	}
	_, authentic := signer.check(line, macFrom(h.Previous))
	return authentic && h.Time.Before(cutoff)
}

// openHeader returns what a header claims, and the signer with which to check it.
func (s *keySet) openHeader(line []byte) (header, *signer, error) {
	var h header
	if json.Unmarshal(line, &h) != nil {
		return h, nil, errForged
	}
	if h.Format != formatVersion {
		return h, nil, errNewerFormat
	}
	signer, err := s.signer(h.Key)
	return h, signer, err
}

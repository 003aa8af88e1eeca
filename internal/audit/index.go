package audit

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"slices"
	"time"
)

// section is the stretch of a file that holds one chain's records, perhaps among other lines.
type section struct {
	path        string
	chain       string
	start, end  int64
	first, last place
}

// place is where a record stands in its chain and in time.
type place struct {
	seq  uint64
	time time.Time
}

func (f frame) place() place {
	p := place{seq: f.seq}
	_ = p.time.UnmarshalText(f.time) // decoding the record reports it
	return p
}

// index finds records, and remembers how far into each file it has looked.
type index struct {
	paths []string
	seen  map[string]int64
}

// advance returns, for each chain, the sections that have appeared since the last call, in order.
func (x *index) advance() ([][]section, error) {
	sources, err := findSources(x.paths, false)
	if err != nil {
		return nil, err
	}
	seen := map[string]int64{}
	chains := map[string][]section{}
	for _, source := range sources {
		paths, err := source.files()
		if err != nil {
			return nil, err
		}
		for _, path := range paths {
			sections, end, err := indexFile(path, x.seen[path])
			if err != nil && !errors.Is(err, fs.ErrNotExist) { // retention may have come first
				return nil, fmt.Errorf("%s: %w", path, err)
			}
			seen[path] = end
			for _, s := range sections {
				chains[s.chain] = append(chains[s.chain], *s)
			}
		}
	}
	x.seen = seen
	for _, sections := range chains {
		slices.SortFunc(sections, func(a, b section) int { return cmp.Compare(a.first.seq, b.first.seq) })
	}
	return slices.Collect(maps.Values(chains)), nil
}

func indexFile(path string, from int64) (sections []*section, end int64, err error) {
	info, err := os.Stat(path)
	if err != nil || info.Mode().IsRegular() && info.Size() <= from {
		return nil, from, err
	}
	if !info.Mode().IsRegular() {
		return nil, from, errors.New("only a regular file can be read in order of time; save it first")
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, from, err
	}
	defer file.Close()

	latest, end := map[string]*section{}, from
	see := func(l line) bool {
		f, ok := parseFrame(l.text)
		if !l.torn() {
			end = l.end
		}
		if !ok || !hasTrailer(l.text) {
			return false
		}
		s := latest[string(f.chain)]
		if s == nil || f.seq <= s.last.seq { // exports that were joined may repeat a chain
			s = &section{path: path, chain: string(f.chain), start: l.start, first: f.place()}
			latest[s.chain], sections = s, append(sections, s)
		}
		s.end, s.last = l.end, f.place()
		return true
	}
	// A gateway's own file holds one chain, so its two ends say all.
	_, oneChain := parseLogFile(path)
	for l, err := range forwards(io.NewSectionReader(file, from, info.Size()-from), from) {
		if err != nil {
			return nil, from, err
		}
		if see(l) && oneChain {
			break
		}
	}
	if oneChain {
		for l, err := range backwards(file, end, info.Size()) {
			if err != nil || see(l) {
				return sections, end, err
			}
		}
	}
	if len(sections) == 0 && from == 0 && !oneChain && !beginsAsLog(file) {
		return nil, from, errors.New("it holds no audit records")
	}
	return sections, end, nil
}

func beginsAsLog(file io.ReaderAt) bool {
	head := make([]byte, len(envelopeMember))
	_, _ = file.ReadAt(head, 0) // what is too short does not match
	return string(head) == envelopeMember
}

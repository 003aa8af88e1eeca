package audit

import (
	"io"
	"os"
	"sort"
	"time"
)

// windowBytes is how much of a file a search reads between two looks at the clock.
const windowBytes = 8 << 20

// Page is part of a search's results, newest first.
type Page struct {
	Records []Record
	// Before is where the search goes on. It is zero at the beginning of the log.
	Before time.Time
}

// Query asks for one page of a folder's records.
type Query struct {
	Filter Filter
	// Keep has the last word on each record that the filter selects.
	Keep func(Record) bool
	// Before is zero for the latest records.
	Before time.Time
	Limit  int
	// Deadline is when the search returns with what it has.
	Deadline time.Time
}

// Search reads a folder from a time backwards. Its cost does not depend on how far back that is.
func Search(dir string, q Query) (Page, error) {
	chains, err := (&index{paths: []string{dir}}).advance()
	if err != nil {
		return Page{}, err
	}
	page := Page{Before: q.Before}
	if q.Before.IsZero() {
		page.Before = time.Now().AddDate(1, 0, 0)
	}
	for {
		start := windowBefore(chains, page.Before)
		if start.IsZero() {
			return Page{Records: page.Records}, nil
		}
		for record, err := range (reading{&q.Filter, true}).merge(between(chains, start, page.Before)) {
			if err != nil {
				return Page{}, err
			}
			if !q.Keep(record) {
				continue
			}
			// Records of one instant stay together, since a time is all that says where to go on.
			if found := len(page.Records); found >= q.Limit && record.Time.Before(page.Records[found-1].Time) {
				return Page{page.Records, page.Records[found-1].Time}, nil
			}
			page.Records = append(page.Records, record)
		}
		if page.Before = start; time.Now().After(q.Deadline) {
			return page, nil
		}
	}
}

// windowBefore returns the time from which no section holds more than a window of
// records before end, or zero if none holds any.
func windowBefore(chains [][]section, end time.Time) (start time.Time) {
	for _, sections := range chains {
		for i := len(sections) - 1; i >= 0; i-- {
			s := sections[i]
			if !s.first.time.Before(end) {
				continue
			}
			_, from := s.recordAt(max(s.offsetOf(end)-windowBytes, s.start))
			if from.IsZero() || !from.Before(end) {
				from = s.first.time
			}
			if from.After(start) {
				start = from
			}
			break
		}
	}
	return start
}

// between cuts sections down to the records from start until before end.
func between(chains [][]section, start, end time.Time) (cut [][]section) {
	for _, sections := range chains {
		var kept []section
		for _, s := range sections {
			if s.first.time.Before(end) && !s.last.time.Before(start) {
				s.start, s.end = s.offsetOf(start), s.offsetOf(end)
				kept = append(kept, s)
			}
		}
		if len(kept) > 0 {
			cut = append(cut, kept)
		}
	}
	return cut
}

// offsetOf returns where the first record that is not before t begins.
func (s section) offsetOf(t time.Time) int64 {
	switch {
	case !s.first.time.Before(t):
		return s.start
	case s.last.time.Before(t):
		return s.end
	}
	offset, _ := s.recordAt(s.start + int64(sort.Search(int(s.end-s.start), func(i int) bool {
		_, at := s.recordAt(s.start + int64(i))
		return at.IsZero() || !at.Before(t)
	})))
	return offset
}

// recordAt returns the offset and time of the first record that begins at an offset
// or later, or the section's end and zero. Reading the section reports any error.
func (s section) recordAt(offset int64) (int64, time.Time) {
	file, err := os.Open(s.path)
	if err != nil {
		return s.end, time.Time{}
	}
	defer file.Close()
	from := max(offset-1, s.start) // so that the first line is a piece only of one that began earlier
	for l, err := range forwards(io.NewSectionReader(file, from, s.end-from), from) {
		if f, ok := parseFrame(l.text); err == nil && ok && l.start >= offset {
			return l.start, f.place().time
		}
	}
	return s.end, time.Time{}
}

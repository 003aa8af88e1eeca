package audit

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
)

// searchAll follows a search from page to page, and returns each record's Detail.
func searchAll(dir string, q Query) (details []string, pages int) {
	q.Keep = func(Record) bool { return true }
	for ; pages == 0 || !q.Before.IsZero(); pages++ {
		page := must(Search(dir, q))
		for _, record := range page.Records {
			details = append(details, record.Detail)
		}
		q.Before = page.Before
	}
	return details, pages
}

func TestSearchFindsWhatReadDoesInReverse(t *testing.T) {
	dir := t.TempDir()
	for run := range 2 {
		logs := []*Log{start(t, Options{Dir: dir, RotateBytes: 16 << 10}), start(t, Options{Dir: dir})}
		for i := range 300 {
			check(logs[i%2].Write(&Record{Event: Grant, Detail: fmt.Sprintf(`"Größe" %d of run %d`, i, run)}))
		}
		check(logs[0].Close())
		check(logs[1].Close())
	}
	for text, count := range map[string]int{"": 600, "7 OF RUN 0": 30, `"größe" 299`: 2, "absent": 0} {
		var want []string
		for _, record := range read(Filter{Text: text}, dir) {
			want = append(want, record.Detail)
		}
		slices.Sort(want)
		for _, deadline := range []time.Time{{}, time.Now().Add(time.Hour)} {
			got, _ := searchAll(dir, Query{Filter: Filter{Text: text}, Limit: 7, Deadline: deadline})
			if count == 600 && (!strings.HasSuffix(got[0], "run 1") || !strings.HasSuffix(got[len(got)-1], "run 0")) {
				t.Errorf("it runs from %s to %s", got[0], got[len(got)-1])
			}
			if slices.Sort(got); len(got) != count || !slices.Equal(got, want) {
				t.Errorf("%q: found %d, want %d", text, len(got), count)
			}
		}
	}
}

func TestSearchOfALargeFileStopsAtItsDeadlineAndGoesOn(t *testing.T) {
	dir := t.TempDir()
	l := start(t, Options{Dir: dir})
	padding := slices.Repeat([]string{strings.Repeat("x", 200)}, 16)
	var want []string
	for i := range 2 * windowBytes / 3200 {
		record := &Record{Event: Grant, Scopes: padding}
		if i%1000 == 0 {
			record.Detail = fmt.Sprint("needle ", i)
			want = slices.Insert(want, 0, record.Detail)
		}
		check(l.Write(record))
	}
	if got, pages := searchAll(dir, Query{Filter: Filter{Text: "needle"}, Limit: 100}); !slices.Equal(got, want) || pages < 3 {
		t.Errorf("found %v on %d pages, want %v", got, pages, want)
	}
}

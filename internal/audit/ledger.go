package audit

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
)

// ledger sets the records of one folder or export against its tips.
type ledger struct {
	*verifier
	source source

	tips    []*tip
	digests []string
	listed  map[string]run
	// doubted is set when a tip could not be trusted, which then explains the runs that are not listed.
	doubted bool

	walks   map[string]*walk
	order   []*walk
	current *walk
	// foreign counts the lines of a capture that are not the log's.
	foreign int
}

// walk is how far one chain has been found authentic.
type walk struct {
	chain  string
	first  uint64
	last   position
	at     spot // of last
	signer *signer
	// anchored is the last record that the tip or a mark vouches for.
	anchored              uint64
	stopped, torn, broken bool
}

func (v *verifier) newLedger(s source) *ledger {
	return &ledger{verifier: v, source: s, listed: map[string]run{}, walks: map[string]*walk{}}
}

func (g *ledger) addTip(line []byte, at spot, allowed ...kind) {
	t, err := g.keys.openTip(line)
	if err == nil && !slices.Contains(allowed, t.Kind) {
		err = errForged
	}
	g.digests = append(g.digests, digestTip(line))
	if err != nil {
		g.doubted = true
		g.problem(at, "the tip cannot be trusted: %v", err)
	} else if t.Kind != kindKey {
		g.tips = append(g.tips, t)
		for _, r := range t.Runs {
			if r.Seq >= g.listed[r.Chain].Seq {
				g.listed[r.Chain] = r
			}
		}
	}
}

func (g *ledger) walk(chain []byte) *walk {
	if g.current == nil || g.current.chain != string(chain) {
		if g.current = g.walks[string(chain)]; g.current == nil {
			g.current = &walk{chain: string(chain)}
			g.walks[g.current.chain], g.order = g.current, append(g.order, g.current)
		}
	}
	return g.current
}

// breaks reports the first fault of a chain. What follows it is not looked at.
func (g *ledger) breaks(w *walk, at spot, format string, args ...any) {
	if !w.broken {
		w.broken = true
		g.problem(at, format, args...)
	}
}

func (g *ledger) checkFileLine(file logFile, l line, at spot) {
	w := g.walk([]byte(file.chain))
	f, ok := parseFrame(l.text)
	switch {
	case w.broken:
	case l.torn() && !w.stopped && !w.torn && !posesAsRecord(l.text):
		w.torn = true
		g.note(at, "the last line is incomplete, as a crash or a write under way leaves it")
	case !ok || l.torn():
		g.breaks(w, at, "this line is not a record")
	case w.torn || string(f.chain) != file.chain:
		g.breaks(w, at, "record %d does not belong here", f.seq)
	default:
		g.checkRecord(w, f, l.text, at)
		if at.line == 1 && f.seq != file.first {
			g.breaks(w, at, "the file was renamed: it begins with record %d", f.seq)
		}
	}
}

func (g *ledger) checkStreamLine(l line, at spot) {
	captured := len(g.tips) == 0 || g.tips[len(g.tips)-1].Kind == kindCapture
	if captured {
		// The next run's output goes on where a killed run's broke off.
		if i := bytes.LastIndex(l.text, []byte(captureMember)); i > 0 && json.Valid(l.text[i:]) {
			g.foreign++
			g.addTip(l.text[i:], at, kindCapture)
			return
		}
	}
	f, ok := parseFrame(l.text)
	switch {
	case ok && hasTrailer(l.text):
		g.checkRecord(g.walk(f.chain), f, l.text, at)
	case len(l.text) == 0:
	case captured && !posesAsRecord(l.text):
		g.foreign++
	case g.current != nil:
		g.breaks(g.current, at, "this line is not a record")
	default:
		g.problem(at, "this line is not a record")
	}
}

// posesAsRecord reports whether a tool that reads JSON would take a line for a record.
func posesAsRecord(text []byte) bool {
	var members struct{ Chain, Seq json.RawMessage }
	return json.Unmarshal(text, &members) == nil && members.Chain != nil && members.Seq != nil
}

func (g *ledger) checkRecord(w *walk, f frame, text []byte, at spot) {
	if w.broken {
		return
	}
	listed, isListed := g.listed[w.chain]
	previous, expected := w.last.mac, w.last.seq+1
	// A chain may begin anew, with a file, just after what retention has removed.
	resumes := f.isHeader() && f.seq >= expected && (f.seq == 1 || isListed && !listed.retains(f.seq-1) || !isListed && w.first == 0)
	switch {
	case resumes:
		h, signer, err := g.keys.openHeader(text)
		if err != nil {
			g.breaks(w, at, "record %d cannot be trusted: %v", f.seq, err)
			return
		}
		if w.signer = signer; w.first == 0 || f.seq > expected {
			previous = macFrom(h.Previous)
		}
	case f.seq > expected:
		g.breaks(w, at, "record %d is out of place: %s should come before it", f.seq, span(min(max(expected, listed.Expired+1), f.seq-1), f.seq-1))
		return
	case f.seq < expected:
		g.breaks(w, at, "record %d is out of place: it follows record %d", f.seq, w.last.seq)
		return
	case w.signer == nil:
		g.breaks(w, at, "record %d was changed or forged", f.seq)
		return
	}
	m, authentic := w.signer.check(text, previous)
	if !authentic {
		g.breaks(w, at, "record %d was changed or forged", f.seq)
		return
	}
	if w.first == 0 {
		w.first = f.seq
		if !isListed && !g.doubted && len(g.tips) > 0 {
			g.problem(at, "the tip does not list run %s: it was removed or replaced after that run began", w.chain)
		}
	}
	w.last, w.at, w.stopped = position{f.seq, m}, at, bytes.HasPrefix(f.body, stoppedBody)
	g.Records++
	if listed.Seq == f.seq {
		g.compare(w, listed, "the tip")
	}
	for _, mark := range g.marks[w.chain] {
		if mark.Seq == f.seq {
			mark.met = true
			g.compare(w, mark.run, mark.origin())
		}
	}
}

func (g *ledger) compare(w *walk, vouched run, origin string) {
	if w.anchored = vouched.Seq; w.last.mac != macFrom(vouched.MAC) {
		g.breaks(w, w.at, "record %d is not the one that %s vouches for: the chain was rewritten", vouched.Seq, origin)
	}
}

func span(first, last uint64) string {
	if first == last {
		return fmt.Sprintf("record %d", first)
	}
	return fmt.Sprintf("records %d to %d", first, last)
}

// conclude looks for what should have come and did not.
func (g *ledger) conclude() {
	here := spot{file: g.source.path}
	if len(g.tips) == 0 && !g.doubted {
		g.problem(here, "the tip is missing, so nothing shows that the log is complete")
	}
	for _, t := range g.tips {
		if t.Earlier != "" && !slices.Contains(g.digests, t.Earlier) {
			g.problem(here, "the earlier tip %s.%s is missing", tipName, t.Earlier)
		}
		for _, r := range t.Runs {
			g.checkEnd(r)
		}
		for _, m := range g.allMarks {
			if m.folder == t.Folder {
				g.checkMark(m, t)
			}
		}
	}
	if g.foreign > 0 {
		g.note(here, "lines that are not records were passed over: %d", g.foreign)
	}
	for _, w := range g.order {
		g.summarize(w)
	}
}

func (g *ledger) checkEnd(r run) {
	if !r.retains(r.Seq) {
		return
	}
	switch w := g.walk([]byte(r.Chain)); {
	case w.first == 0:
		g.breaks(w, spot{file: g.source.path}, "run %s is missing: the tip vouches for %s", r.Chain, span(r.Expired+1, r.Seq))
	case w.last.seq < r.Seq:
		g.breaks(w, spot{w.at.file, w.at.line + 1}, "the log was cut: the tip vouches for %s of run %s", span(w.last.seq+1, r.Seq), r.Chain)
	}
}

// checkMark excuses a mark that retention accounts for, and holds a folder to the store's anchors.
func (g *ledger) checkMark(m *mark, t *tip) {
	r, isListed := g.listed[m.Chain]
	w := g.walks[m.Chain]
	switch {
	case isListed && !r.retains(m.Seq) && m.Seq <= max(r.Seq, r.Expired),
		!isListed && !m.Time.After(t.Forgotten),
		w != nil && w.broken:
		m.met = true
	case g.source.folder && m.checkpoint == "" && (w == nil || w.last.seq < m.Seq):
		g.missed(m, spot{file: g.source.path})
	}
}

func (g *ledger) summarize(w *walk) {
	summary := RunSummary{Source: g.source.path, Chain: w.chain, First: w.first, Last: w.last.seq, State: "open"}
	switch {
	case w.broken:
		summary.State = "broken"
	case w.stopped:
		summary.State = "closed"
	case w.first != 0:
		summary.Unanchored = int(w.last.seq - max(w.anchored, w.first-1))
	}
	g.Unanchored += summary.Unanchored
	g.Runs = append(g.Runs, summary)
}

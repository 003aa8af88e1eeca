package scrub

import (
	"slices"
	"unicode/utf8"
)

// search finds a set's secrets in one text: the leftmost match, the longest
// there, and then on from its end.
type search struct {
	set      *Set
	text     []byte
	complete bool // nothing follows text
	anyCase  bool

	// starved is set once an attempt has run into the end of the text.
	starved bool
	// forks are the places where the current attempt has already had a choice.
	forks map[progress]bool
	// reached is how far the current attempt got.
	reached  progress
	overlaps map[*form]*overlap
}

// progress says that a form's first chars characters end at text[pos].
type progress struct{ chars, pos int }

// run reports each match. It stops early, at settled, where more text could make or lengthen one.
func (s *search) run(found func(start, end int)) (count, settled int) {
	text, filter := s.text, &s.set.filter
	if len(s.set.forms) == 0 || s.complete && len(text) < s.set.shortest {
		return 0, len(text)
	}
	var ahead lookahead
	for pos := 0; pos < len(text); {
		// A match begins less than a window before a clue. So does one that the end of the text cuts short.
		clue := filter.nextClue(text, pos, &ahead)
		if clue == len(text) && s.complete {
			break
		}
		for pos = max(pos, clue-filter.window); pos <= clue && pos < len(text); pos++ {
			if !filter.mayStart(text, pos) {
				continue
			}
			end := s.longest(pos)
			if s.starved && !s.complete {
				return count, pos
			}
			if end > 0 {
				found(pos, end)
				count++
				pos = end - 1
			}
		}
	}
	return count, len(text)
}

// longest returns the end of the longest match that begins at start, or zero.
func (s *search) longest(start int) (end int) {
	var leads [maxLayers + 1]byte
	for layers := range leads {
		u := unescaper{text: s.text, pos: start}
		leads[layers] = lower(u.next(layers).lead())
		s.starved = s.starved || u.starved
	}
	for i := range s.set.forms {
		f := &s.set.forms[i]
		if !slices.Contains(leads[:], lower(f.first)) {
			continue
		}
		if s.forks = nil; f.repeats && !s.anyCase {
			end = max(end, s.followRepeating(f, start))
		} else {
			end = max(end, s.follow(f, progress{0, start}))
		}
	}
	return end
}

// follow returns the furthest end of the rest of a form, or zero.
func (s *search) follow(f *form, p progress) (end int) {
	for p.chars < int(f.length) {
		if s.reached = p; p.pos == len(s.text) {
			s.starved = true
			return end
		}
		if c := s.text[p.pos]; !isIntroducer[c] {
			if !s.same(f, c, f.at(p.chars)) {
				return end
			}
			p = progress{p.chars + 1, p.pos + 1}
			continue
		}
		ways, n := s.readings(f, p)
		if n == 0 || n > 1 && !s.firstVisit(p) {
			return end
		}
		for _, way := range ways[1:n] {
			end = max(end, s.follow(f, way))
		}
		p = ways[0]
	}
	return max(end, p.pos)
}

// readings returns the ways in which an introducer continues a form. There are
// several only if the form has an introducer there too: "%25" can be the
// secret's "%", or its "%25".
func (s *search) readings(f *form, p progress) (ways [maxLayers + 1]progress, n int) {
	for layers := range maxLayers + 1 {
		u := unescaper{text: s.text, pos: p.pos}
		c := u.next(layers).appendTo(make([]byte, 0, utf8.UTFMax))
		s.starved = s.starved || u.starved
		way := progress{p.chars + len(c), u.pos}
		matches := way.chars <= int(f.length) && (n == 0 || way != ways[n-1])
		for i := 0; matches && i < len(c); i++ {
			matches = s.same(f, c[i], f.at(p.chars+i))
		}
		if matches {
			ways[n] = way
			n++
		}
	}
	return ways, n
}

func (s *search) firstVisit(p progress) bool {
	if s.forks[p] {
		return false
	}
	if s.forks == nil {
		s.forks = map[progress]bool{}
	}
	s.forks[p] = true
	return true
}

func (s *search) same(f *form, got, want byte) bool {
	return got == want || (s.anyCase || f.encoding == hexadecimal) && lower(got) == lower(want)
}

package scrub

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
}

// progress says that a form's first chars characters end at text[pos].
type progress struct{ chars, pos int }

// run reports each match. It stops early, at settled, where more text could make or lengthen one.
func (s *search) run(found func(start, end int)) (count, settled int) {
	text, filter := s.text, &s.set.filter
	if len(s.set.forms) == 0 || s.complete && len(text) < s.set.shortest {
		return 0, len(text)
	}
	gram := filter.nextGram(text, 0)
	var escapes [len(introducers)]int
	for i := range len(filter.introducers) {
		escapes[i] = filter.nextEscape(text, 0, introducers[i])
	}
	for pos := 0; pos < len(text); {
		// A match begins no more than a window before a clue. So does the start of one that is cut short.
		if gram < pos {
			gram = filter.nextGram(text, pos)
		}
		clue := gram
		for i := range len(filter.introducers) {
			if escapes[i] < pos {
				escapes[i] = filter.nextEscape(text, pos, introducers[i])
			}
			clue = min(clue, escapes[i])
		}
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
	c := s.text[start]
	for i := range s.set.forms {
		if f := &s.set.forms[i]; isIntroducer[c] || lower(c) == lower(f.first) {
			s.forks = nil
			end = max(end, s.follow(f, progress{0, start}))
		}
	}
	return end
}

// follow returns the furthest end of the rest of a form, or zero.
func (s *search) follow(f *form, p progress) (end int) {
	for p.chars < int(f.length) {
		if p.pos == len(s.text) {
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
		c := u.next(layers)
		s.starved = s.starved || u.starved
		way := progress{p.chars + int(c.size), u.pos}
		matches := way.chars <= int(f.length) && (n == 0 || way != ways[n-1])
		for i := 0; matches && i < int(c.size); i++ {
			matches = s.same(f, c.bytes[i], f.at(p.chars+i))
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

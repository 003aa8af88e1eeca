package scrub

import "strings"

// opening is how much of a secret must recur before overlapping attempts are worth avoiding.
const opening = 16

// repeatsItself picks out the secrets, such as "aaaa…ab", for which starting
// afresh at each position would read the same text over and over. One with an
// introducer is left out, since the same text can then be read in two ways.
func repeatsItself(text string) bool {
	return len(text) > 2*opening && strings.Contains(text[2:], text[1:1+opening]) && !strings.ContainsAny(text, introducers)
}

// overlap is what a failed attempt tells the next, as in Knuth-Morris-Pratt.
type overlap struct {
	borders []int // for each prefix of the form, the length of its longest proper suffix that is also a prefix
	start   int   // no match begins before here
	matched progress
}

// followRepeating is follow from start, without reading again what the last attempt read.
func (s *search) followRepeating(f *form, start int) int {
	o := s.overlaps[f]
	if o == nil {
		if s.overlaps == nil {
			s.overlaps = map[*form]*overlap{}
		}
		o = &overlap{borders: borders(f), start: -1}
		s.overlaps[f] = o
	}
	if start < o.start {
		return 0
	}
	if start > o.start {
		o.matched = progress{0, start}
	}
	end := s.follow(f, o.matched)
	if border := o.borders[s.reached.chars]; end == 0 && border > 0 {
		period := *f
		period.length = int32(s.reached.chars - border)
		o.matched = progress{border, s.reached.pos}
		o.start = s.follow(&period, progress{0, start})
	}
	return end
}

func borders(f *form) []int {
	table := make([]int, f.length+1)
	for i, border := 1, 0; i < int(f.length); i++ {
		for border > 0 && f.at(i) != f.at(border) {
			border = table[border]
		}
		if f.at(i) == f.at(border) {
			border++
		}
		table[i+1] = border
	}
	return table
}

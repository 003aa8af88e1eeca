package yamldoc

import (
	"regexp"
	"strconv"
	"strings"
)

var keyLike = regexp.MustCompile(`^[A-Za-z][A-Za-z_ -]{0,30}[0-9]?$`)

// cite quotes an entry's key after a space, unless it could be a secret that
// strayed there: a stray comma or colon is enough to turn a value into a key.
func cite(entry *Node) string {
	if entry.Kind == Null || !keyLike.MatchString(entry.Key) {
		return ""
	}
	return " " + strconv.Quote(entry.Key)
}

// Nearest returns the candidate that word most resembles, and whether it is
// close enough to be what was meant.
func Nearest(word string, candidates []string) (nearest string, likely bool) {
	const longestCompared = 64
	word = strings.ToLower(word[:min(len(word), longestCompared)])
	least := -1
	for _, candidate := range candidates {
		if d := distance(word, strings.ToLower(candidate)); least < 0 || d < least {
			nearest, least = candidate, d
		}
	}
	return nearest, least >= 0 && least <= max(1, len(nearest)/3)
}

// distance counts the insertions, deletions, changes and swaps from a to b.
func distance(a, b string) int {
	older, previous, row := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
	for j := range previous {
		previous[j] = j
	}
	for i := range len(a) {
		row[0] = i + 1
		for j := range len(b) {
			change := previous[j]
			if a[i] != b[j] {
				change++
			}
			row[j+1] = min(change, previous[j+1]+1, row[j]+1)
			if i > 0 && j > 0 && a[i] == b[j-1] && a[i-1] == b[j] {
				row[j+1] = min(row[j+1], older[j-1]+1)
			}
		}
		older, previous, row = previous, row, older
	}
	return previous[len(b)]
}

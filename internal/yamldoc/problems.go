package yamldoc

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

const (
	maxShown = 100
	maxKept  = 1000
)

// Problem is one fault in a file.
type Problem struct {
	Line    int
	Path    string
	Message string
}

// Problems gathers the faults of one file. The zero value is ready to use.
type Problems struct {
	File string

	found []Problem
	// rejected holds the paths that could not be read. What follows from that goes unsaid.
	rejected map[string]bool
	// tainted holds the paths that have a fault in or beneath them.
	tainted map[string]bool
}

// Add reports a fault at a node, unless it lies in one that was rejected.
func (p *Problems) Add(at *Node, format string, args ...any) {
	if !p.Full() && !p.Rejected(at) {
		p.found = append(p.found, Problem{at.Line, at.Path(), fmt.Sprintf(format, args...)})
		p.taint(at)
	}
}

// Rejected reports whether a node, or one that holds it, could not be read. That
// is also so of a key that was misspelt.
func (p *Problems) Rejected(n *Node) bool {
	return n != nil && len(p.rejected) > 0 && (p.rejected[n.Path()] || p.Rejected(n.parent))
}

// Reject reports that a node cannot be used at all, so that no more is said of it.
func (p *Problems) Reject(at *Node, format string, args ...any) {
	p.Add(at, format, args...)
	p.silence(at)
}

// Full reports whether so many faults have been found that no more are kept.
func (p *Problems) Full() bool { return len(p.found) >= maxKept }

func (p *Problems) silence(at *Node) {
	if p.rejected == nil {
		p.rejected = map[string]bool{}
	}
	if !p.Full() {
		p.rejected[at.Path()] = true
	}
}

func (p *Problems) taint(at *Node) {
	if p.tainted == nil {
		p.tainted = map[string]bool{}
	}
	for n := at; n != nil; n = n.parent {
		p.tainted[n.Path()] = true
	}
}

func (p *Problems) addAtLine(line int, message string) {
	p.found = append(p.found, Problem{Line: line, Message: message})
}

// Within reports whether a fault has been found in the node or beneath it.
func (p *Problems) Within(n *Node) bool { return p.Full() || len(p.tainted) > 0 && p.tainted[n.Path()] }

// Err returns the faults as an [*Error], or nil when there are none.
func (p *Problems) Err() error {
	if len(p.found) == 0 {
		return nil
	}
	seen := map[Problem]bool{}
	problems := slices.DeleteFunc(slices.Clone(p.found), func(problem Problem) bool {
		repeated := seen[problem]
		seen[problem] = true
		return repeated
	})
	slices.SortStableFunc(problems, func(a, b Problem) int { return cmp.Compare(a.Line, b.Line) })
	return &Error{p.File, problems}
}

// Error lists the faults of a file in the order of their lines.
type Error struct {
	File     string
	Problems []Problem
}

// Error gives one line to each fault, as "file:line: path: message".
func (e *Error) Error() string {
	var lines []string
	for _, p := range e.Problems[:min(len(e.Problems), maxShown)] {
		lines = append(lines, fmt.Sprintf("%s:%d: %s", e.File, p.Line, strings.TrimPrefix(p.Path+": "+p.Message, ": ")))
	}
	if more := len(e.Problems) - maxShown; more > 0 {
		lines = append(lines, fmt.Sprintf("%s: and at least %d more", e.File, more))
	}
	return strings.Join(lines, "\n")
}

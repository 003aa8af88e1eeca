package yamldoc

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
)

const (
	maxShown = 100
	maxKept  = 1000
)

type problem struct {
	Line    int
	Path    string
	Message string
}

// Problems gathers the faults of one file. The zero value is ready to use.
type Problems struct {
	File string

	found []problem
	// rejected holds the paths that could not be read. What follows from that goes unsaid.
	rejected map[string]bool
	// tainted holds the paths that have a fault in or beneath them.
	tainted map[string]bool
}

// Add reports a fault at a node, unless it lies in one that was rejected.
func (p *Problems) Add(at *Node, format string, args ...any) {
	if !p.Full() && !p.Rejected(at) {
		p.found = append(p.found, problem{at.Line, at.Path(), fmt.Sprintf(format, args...)})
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

// Expect reports whether n is of a kind, and rejects it if not.
func (p *Problems) Expect(n *Node, kind Kind) bool {
	switch n.Kind {
	case kind:
		return true
	case Absent:
		p.Reject(n, "is required")
	case Null:
		p.Reject(n, "has no value")
	default:
		names := map[Kind]string{Scalar: "a single value", List: "a list", Mapping: "a mapping of keys to values"}
		p.Reject(n, "must be %s, not %s", names[kind], names[n.Kind])
	}
	return false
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
	p.found = append(p.found, problem{Line: line, Message: message})
}

// Within reports whether a fault has been found in the node or beneath it.
func (p *Problems) Within(n *Node) bool { return p.Full() || len(p.tainted) > 0 && p.tainted[n.Path()] }

// Err gives each fault a line, as "file:line: path: message", in the order of the
// file. It is nil when there are none.
func (p *Problems) Err() error {
	if len(p.found) == 0 {
		return nil
	}
	seen := map[problem]bool{}
	problems := slices.DeleteFunc(slices.Clone(p.found), func(each problem) bool {
		repeated := seen[each]
		seen[each] = true
		return repeated
	})
	slices.SortStableFunc(problems, func(a, b problem) int { return cmp.Compare(a.Line, b.Line) })
	var lines []string
	for _, each := range problems[:min(len(problems), maxShown)] {
		lines = append(lines, fmt.Sprintf("%s:%d: %s", p.File, each.Line, strings.TrimPrefix(each.Path+": "+each.Message, ": ")))
	}
	if more := len(problems) - maxShown; more > 0 {
		lines = append(lines, fmt.Sprintf("%s: and at least %d more", p.File, more))
	}
	return errors.New(strings.Join(lines, "\n"))
}

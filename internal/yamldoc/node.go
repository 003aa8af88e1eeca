// Package yamldoc reads a YAML or JSON file into Go values, and reports every
// fault in it with its line.
//
// No message quotes a value from the file, since any of them may be a secret
// in the wrong place. The work done on any input is bounded.
package yamldoc

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"
)

// Kind is the shape of a [Node].
type Kind uint8

// The kinds of node. Absent stands for a key that the file leaves out.
const (
	Absent Kind = iota
	Null
	Scalar
	List
	Mapping
)

// Node is one value in a document, with aliases and merge keys already applied.
type Node struct {
	Kind Kind
	// Key is the node's name in its mapping, and Line that of the key or list item.
	Key  string
	Line int
	// Text is a scalar as it was written: 007 keeps its zeros.
	Text string
	// Children holds the items of a list or the entries of a mapping, in order.
	Children []*Node

	parent *Node
	index  int // in the parent, if that is a list
}

// Given reports whether the file has this node.
func (n *Node) Given() bool { return n.Kind != Absent }

// At follows keys down from n. What the file leaves out is an [Absent] node on
// the line of the nearest mapping, so that a problem can be reported there.
func (n *Node) At(keys ...string) *Node {
	for _, key := range keys {
		i := slices.IndexFunc(n.Children, func(child *Node) bool { return child.Key == key })
		if n.Kind == Mapping && i >= 0 {
			n = n.Children[i]
		} else {
			n = &Node{Key: key, Line: n.Line, parent: n}
		}
	}
	return n
}

// Item returns an item of a list. A lone value, which decodes as a list of one, is its own item.
func (n *Node) Item(i int) *Node {
	if n.Kind == List && i < len(n.Children) {
		return n.Children[i]
	}
	return n
}

// Without returns a mapping less the entries that drop picks.
func (n *Node) Without(drop func(entry *Node) bool) *Node {
	rest := *n
	rest.Children = slices.DeleteFunc(slices.Clone(n.Children), drop)
	return &rest
}

// Over returns a mapping with the entries of base that n does not name. An entry
// of n with no value only removes that of base.
func (n *Node) Over(base *Node) *Node {
	merged := n.Without(func(entry *Node) bool { return entry.Kind == Null && base.At(entry.Key).Given() })
	merged.Kind = Mapping
	for _, entry := range base.Children {
		if !n.At(entry.Key).Given() {
			merged.Children = append(merged.Children, entry)
		}
	}
	return merged
}

// Path names the node, as in "services[0].upstream".
func (n *Node) Path() string {
	switch {
	case n.parent == nil:
		return ""
	case n.parent.Kind == List && n.Given():
		return n.parent.Path() + "[" + strconv.Itoa(n.index) + "]"
	}
	return strings.TrimPrefix(n.parent.Path()+"."+n.Key, ".")
}

// MarshalJSON gives one spelling to all ways of saving a value: keys are sorted
// and every scalar is a string.
func (n *Node) MarshalJSON() ([]byte, error) {
	switch n.Kind {
	case Scalar:
		return json.Marshal(n.Text)
	case List:
		return json.Marshal(append([]*Node{}, n.Children...))
	case Mapping:
		entries := make(map[string]*Node, len(n.Children))
		for _, entry := range n.Children {
			entries[entry.Key] = entry
		}
		return json.Marshal(entries)
	}
	return []byte("null"), nil
}

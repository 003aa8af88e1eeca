package yamldoc

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/goccy/go-yaml/ast"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// MaxBytes is the size of the largest file.
const MaxBytes = 2 << 20

// These bound a document after its aliases are expanded.
const (
	maxDepth     = 32
	maxNodes     = 500_000
	maxTextBytes = 8 * MaxBytes
)

var lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// Parse reads one document. It returns nil when a fault leaves nothing to look at.
func Parse(data []byte, problems *Problems) *Node {
	if len(data) > MaxBytes {
		problems.addAtLine(1, fmt.Sprintf("the file is larger than %d MiB", MaxBytes>>20))
		return nil
	}
	data, _, _ = transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), data) // bad bytes are replaced
	text := lineEnds.Replace(string(data))
	if json.Valid(data) {
		text = strings.ReplaceAll(text, "\t", " ") // JSON may be indented with tabs, and has none in its strings
	}
	body := parseSyntax(text, problems)
	if body == nil {
		return nil
	}
	root := &Node{Line: 1}
	b := builder{problems: problems, anchors: map[string]*Node{}}
	if b.build(root, body, 0); b.exhausted {
		return nil
	}
	return root
}

// builder turns the parser's tree into nodes, within a budget.
type builder struct {
	problems  *Problems
	anchors   map[string]*Node
	nodes     int
	textBytes int
	exhausted bool
}

// spend charges for one node, and reports whether building may go on.
func (b *builder) spend(n *Node, depth int) bool {
	b.nodes++
	b.textBytes += len(n.Key) + len(n.Text)
	switch {
	case b.exhausted:
	case depth > maxDepth:
		b.exhausted = true
		b.problems.addAtLine(n.Line, tooDeep)
	case b.nodes > maxNodes || b.textBytes > maxTextBytes:
		b.exhausted = true
		b.problems.addAtLine(n.Line, fmt.Sprintf("with its aliases expanded the file passes the limit of %d values or %d MiB", maxNodes, maxTextBytes>>20))
	}
	return !b.exhausted
}

// build fills n, whose place in the document is already set, from source.
func (b *builder) build(n *Node, source ast.Node, depth int) {
	if !b.spend(n, depth) {
		return
	}
	switch source := source.(type) {
	case nil, *ast.NullNode:
		n.Kind = Null
	case *ast.AnchorNode:
		b.build(n, source.Value, depth)
		b.anchors[source.Name.GetToken().Value] = n // only now, so that no anchor can hold itself
	case *ast.AliasNode:
		if anchor := b.anchors[source.Value.GetToken().Value]; anchor != nil {
			b.copy(n, anchor, depth)
		} else {
			n.Kind = Null
			b.problems.Reject(n, "this alias has no anchor above it; text that begins with * needs quotes")
		}
	case *ast.TagNode:
		b.build(n, source.Value, depth)
		if tag := source.Start.Value; !strings.HasPrefix(tag, "!!") || tag == "!!binary" {
			b.problems.Reject(n, "YAML tags are not supported; text that begins with ! needs quotes")
		}
	case *ast.MappingKeyNode:
		b.build(n, source.Value, depth)
	case *ast.MappingNode:
		b.buildMapping(n, source.Values, depth)
	case *ast.MappingValueNode:
		b.buildMapping(n, []*ast.MappingValueNode{source}, depth)
	case *ast.SequenceNode:
		n.Kind = List
		for i, value := range source.Values {
			item := &Node{Line: lineOf(value), parent: n, index: i}
			n.Children = append(n.Children, item)
			b.build(item, value, depth+1)
		}
	case *ast.LiteralNode:
		n.Kind, n.Text = Scalar, source.Value.Value
	default:
		n.Kind, n.Text = Scalar, source.GetToken().Value
	}
}

func (b *builder) copy(n, anchor *Node, depth int) {
	n.Kind, n.Text = anchor.Kind, anchor.Text
	if !b.spend(n, depth) {
		return
	}
	for _, original := range anchor.Children {
		child := &Node{Key: original.Key, Line: original.Line, parent: n, index: original.index}
		n.Children = append(n.Children, child)
		b.copy(child, original, depth+1)
	}
}

func (b *builder) buildMapping(n *Node, pairs []*ast.MappingValueNode, depth int) {
	n.Kind = Mapping
	lines := map[string]int{}
	var merged []*Node
	for _, pair := range pairs {
		entry := &Node{Line: lineOf(pair.Key), parent: n}
		if pair.Key.IsMergeKey() {
			entry.Key = "<<"
			b.build(entry, pair.Value, depth+1)
			merged = append(merged, b.mergedEntries(entry)...)
			continue
		}
		key := &Node{Line: entry.Line, parent: n}
		b.build(key, pair.Key, depth+1)
		entry.Key = key.Text
		b.build(entry, pair.Value, depth+1)
		if first, repeated := lines[entry.Key]; repeated {
			b.problems.addAtLine(entry.Line, fmt.Sprintf("duplicate key%s: it is already set on line %d", cite(entry), first))
			continue
		}
		lines[entry.Key] = entry.Line
		n.Children = append(n.Children, entry)
	}
	for _, entry := range merged {
		if _, set := lines[entry.Key]; !set {
			lines[entry.Key], entry.parent = entry.Line, n
			n.Children = append(n.Children, entry)
		}
	}
}

// mergedEntries returns what a merge key brings in, the strongest first.
func (b *builder) mergedEntries(merge *Node) (entries []*Node) {
	sources := []*Node{merge}
	if merge.Kind == List {
		sources = merge.Children
	}
	for _, source := range sources {
		if source.Kind == Mapping {
			entries = append(entries, source.Children...)
		} else if !b.exhausted {
			b.problems.Reject(merge, "must be a mapping, or a list of them")
		}
	}
	return entries
}

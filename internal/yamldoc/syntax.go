package yamldoc

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/lexer"
	"github.com/goccy/go-yaml/parser"
	"github.com/goccy/go-yaml/token"
)

const (
	maxKeys     = 10_000 // in one mapping
	maxKeyBytes = 1024

	secondDocument = "a second document begins here; the file may hold only one"
)

var tooDeep = fmt.Sprintf("values are nested more than %d deep", maxDepth)

// parseSyntax returns the file's one document, or nil once it has said why not.
func parseSyntax(text string, problems *Problems) (body ast.Node) {
	tokens := lexer.Tokenize(text)
	var seen shape
	for _, t := range tokens {
		if excess := seen.add(t); excess != "" {
			problems.addAtLine(t.Position.Line, excess)
			return nil
		}
	}
	file, err := parser.Parse(tokens, 0, parser.AllowDuplicateMapKey())
	if err != nil {
		problems.addAtLine(explain(err, strings.Split(text, "\n")))
		return nil
	}
	for _, document := range file.Docs {
		if document.Body == nil || document.Body.Type() == ast.DirectiveType {
			continue
		}
		if body != nil {
			problems.addAtLine(lineOf(document.Body), secondDocument)
			return nil
		}
		body = document.Body
	}
	if body == nil {
		problems.addAtLine(1, "the file is empty")
	}
	return body
}

// shape measures, from tokens alone, what the parser's work grows with the square of.
type shape struct {
	markers int
	// prefixes counts the dashes and the like that have piled up on this line.
	prefixes int
	// brackets and blocks hold the collections that are open.
	brackets, blocks []collection
}

type collection struct{ column, keys int }

// add returns the limit that a token takes the file past, if any.
func (s *shape) add(t *token.Token) (excess string) {
	prefixes := 0
	switch t.Type {
	case token.DocumentHeaderType, token.DocumentEndType:
		if s.markers++; s.markers > 3 {
			return secondDocument
		}
	case token.SequenceStartType, token.MappingStartType:
		s.brackets = append(s.brackets, collection{})
	case token.SequenceEndType, token.MappingEndType:
		s.brackets = s.brackets[:max(len(s.brackets)-1, 0)]
	case token.SequenceEntryType, token.MappingKeyType, token.TagType:
		if prefixes = 1; t.Prev != nil && t.Prev.Position.Line == t.Position.Line {
			prefixes += s.prefixes
		}
		if t.Type == token.SequenceEntryType {
			s.closeBlocksPast(t.Position.Column)
		}
	case token.MappingValueType:
		if t.Prev != nil {
			return s.addKey(t.Prev)
		}
	}
	if s.prefixes = prefixes; len(s.brackets)+len(s.blocks)+prefixes > maxDepth {
		return tooDeep
	}
	return ""
}

func (s *shape) closeBlocksPast(column int) {
	for len(s.blocks) > 0 && s.blocks[len(s.blocks)-1].column > column {
		s.blocks = s.blocks[:len(s.blocks)-1]
	}
}

func (s *shape) addKey(key *token.Token) (excess string) {
	open := s.brackets
	if len(open) == 0 {
		column := key.Position.Column
		if s.closeBlocksPast(column); len(s.blocks) == 0 || s.blocks[len(s.blocks)-1].column < column {
			s.blocks = append(s.blocks, collection{column: column})
		}
		open = s.blocks
	}
	mapping := &open[len(open)-1]
	if mapping.keys++; mapping.keys > maxKeys {
		return fmt.Sprintf("a mapping has more than %d keys", maxKeys)
	}
	if len(key.Value) > maxKeyBytes {
		return fmt.Sprintf("a key is longer than %d bytes", maxKeyBytes)
	}
	return ""
}

var (
	// quoted is how the parser cites the file. Punctuation that it expects stays.
	quoted       = regexp.MustCompile(`"(\\.|[^"\\])*"|'\\?[^][{},:']'`)
	tabIndented  = regexp.MustCompile(`^[ -]*\t\s*[^\s#]`)
	bareInBraces = regexp.MustCompile(`[\[{,]\s*([\w-]+:\s+)?[^"'\s]*\$\{`)
)

// explain words a syntax error without any of the file's text.
func explain(err error, lines []string) (line int, message string) {
	line, message = 1, "it cannot be parsed"
	if syntax, ok := errors.AsType[yaml.Error](err); ok {
		message = quoted.ReplaceAllString(syntax.GetMessage(), "this")
		if t := syntax.GetToken(); t != nil {
			line = min(max(t.Position.Line, 1), len(lines))
		}
	}
	// The parser may stop on the line before the cause, or on the one after it.
	for i := max(line-2, 0); i < min(line+1, len(lines)); i++ {
		if tabIndented.MatchString(lines[i]) {
			return i + 1, "this line is indented with a tab; YAML needs spaces"
		}
		if strings.Contains(lines[i], "\u00a0") {
			return i + 1, "this line holds a no-break space; YAML needs plain spaces"
		}
	}
	switch {
	case bareInBraces.MatchString(lines[line-1]):
		message = "inside { } or [ ], a value with a ${placeholder} needs quotes"
	case strings.HasSuffix(message, "reserved character"):
		message = "text that begins with ` or @ needs quotes"
	}
	return line, "not valid YAML: " + message
}

func lineOf(source ast.Node) int { return source.GetToken().Position.Line }

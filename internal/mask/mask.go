// Package mask takes out of a JSON document what its reader could use as a key:
// lease IDs, session tokens, JWTs, and the tokens of consumers and operators.
// The gateway shows none of its own accord, but agents write their own names and context.
package mask

import (
	"bytes"
	"encoding/json"
	"strings"

	"github.com/leasegate/leasegate/internal/audit"
	"github.com/leasegate/leasegate/internal/config"
	"github.com/leasegate/leasegate/secret"
)

// shortestSecret spares ordinary words from a token that happens to be one.
const shortestSecret = 12

// JSON encodes a value with each of its strings masked.
func JSON[T any](cfg *config.Config, value T) (json.RawMessage, error) {
	document, err := json.Marshal(value)
	if err != nil {
		return nil, err
	}
	tokens, masked := tokensOf(cfg), make([]byte, 0, len(document))
	for {
		start := bytes.IndexByte(document, '"')
		if start < 0 {
			return append(masked, document...), nil
		}
		end := start + literalLength(document[start:])
		masked = append(append(masked, document[:start]...), maskLiteral(document[start:end], tokens)...)
		document = document[end:]
	}
}

// literalLength measures the string with which well-formed JSON begins.
func literalLength(document []byte) int {
	end := 1
	for ; document[end] != '"'; end++ {
		if document[end] == '\\' {
			end++
		}
	}
	return end + 1
}

func maskLiteral(literal []byte, tokens *strings.Replacer) []byte {
	if len(literal) < shortestSecret {
		return literal
	}
	text := string(literal[1 : len(literal)-1])
	if strings.Contains(text, `\`) {
		_ = json.Unmarshal(literal, &text) // it has just been encoded
	}
	if masked := tokens.Replace(audit.Redact(text)); masked != text {
		literal, _ = json.Marshal(masked) // a string always encodes
	}
	return literal
}

// tokensOf replaces all the tokens in one pass, however many there are.
func tokensOf(cfg *config.Config) *strings.Replacer {
	var pairs []string
	add := func(ref secret.Ref) {
		if ref.IsZero() {
			return
		}
		if token, err := cfg.Secrets.Resolve(ref); err == nil && len(token.Reveal()) >= shortestSecret {
			pairs = append(pairs, token.Reveal(), "[token]")
		}
	}
	for _, consumer := range cfg.Consumers {
		add(consumer.Token)
	}
	if cfg.Admin != nil {
		for _, operator := range cfg.Admin.Operators {
			add(operator.Token)
		}
	}
	return strings.NewReplacer(pairs...)
}

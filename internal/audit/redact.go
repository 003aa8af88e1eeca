package audit

import (
	"bytes"
	"encoding/json"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/leasegate/leasegate/lease"
)

const (
	maxTextBytes    = 1024
	maxContextBytes = 8 << 10
	ellipsis        = "…"

	// shortestCapability is less than any that is issued, since most of one is nearly as good as all of it.
	shortestCapability = 28
	// longestCapability allows for every byte being percent-encoded.
	longestCapability = 256
)

// jwtPrefix is how a JSON object that begins with a letter in quotes reads in base64.
const jwtPrefix = "eyJ"

var (
	capability = regexp.MustCompile(lease.IDPrefix + `[0-9a-f]{24,40}|` + lease.SessionPrefix + `[\w-]{24,}`)
	// jwtShape asks for no signature, so that it also finds a token whose end was cut off.
	jwtShape = regexp.MustCompile(jwtPrefix + `[\w-]{8,}\.[\w.-]{8,}`)
	// algMember is how "alg", which every JWT's header has, reads at each of base64's three offsets.
	algMember = regexp.MustCompile(`ImFsZy|JhbGci|iYWxnI`)
)

// tidy makes anyone's text fit for the log: without capabilities, and at most
// limit bytes and an ellipsis long.
func tidy(text string, limit int) string {
	if len(text) < shortestCapability {
		return text
	}
	if len(text) <= limit {
		return Redact(text)
	}
	// Redacting comes first, or the cut could leave the beginning of a capability.
	// For the same reason the end of what was looked at is never kept.
	head := Redact(cut(text, limit+longestCapability))
	return cut(head, min(limit, max(len(head)-3*shortestCapability, 0))) + ellipsis
}

// cut shortens text to limit bytes without splitting a character.
func cut(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	for back := 1; back < utf8.UTFMax && limit > 0 && !utf8.RuneStart(text[limit]); back++ {
		limit--
	}
	return text[:limit]
}

// Redact replaces lease IDs, session tokens and JWTs, percent-encoded ones too.
func Redact(text string) string {
	plain := unescapeWords(text)
	redacted := plain
	if strings.Contains(redacted, jwtPrefix) {
		redacted = jwtShape.ReplaceAllStringFunc(redacted, redactJWT)
	}
	if strings.Contains(redacted, lease.IDPrefix) || strings.Contains(redacted, lease.SessionPrefix) {
		redacted = capability.ReplaceAllStringFunc(redacted, redactCapability)
	}
	if redacted == plain {
		return text
	}
	return redacted
}

func redactCapability(found string) string {
	if strings.HasPrefix(found, lease.SessionPrefix) {
		return "[session]"
	}
	return "[lease " + lease.ID(found).String() + "]"
}

// redactJWT spares text that only has the shape, such as surveyJanuary2027.final.csv.
// It searches all of it, since a token may follow such text.
func redactJWT(found string) string {
	if algMember.MatchString(found) {
		return "[jwt]"
	}
	return found
}

// unescapeWords undoes the percent-encoding of the characters that capabilities are made of.
func unescapeWords(text string) string {
	var plain []byte
	copied := 0
	for at := strings.IndexByte(text, '%'); at >= 0 && at+3 <= len(text); at++ {
		if text[at] != '%' || !isHex(text[at+1]) || !isHex(text[at+2]) {
			continue
		}
		if c, _ := strconv.ParseUint(text[at+1:at+3], 16, 8); isWord(byte(c)) {
			plain = append(append(plain, text[copied:at]...), byte(c))
			copied = at + 3
		}
	}
	if plain == nil {
		return text
	}
	return string(plain) + text[copied:]
}

func isHex(c byte) bool { return '0' <= c && c <= '9' || 'a' <= c|0x20 && c|0x20 <= 'f' }

func isWord(c byte) bool {
	return isHex(c) || 'a' <= c|0x20 && c|0x20 <= 'z' || c == '-' || c == '_' || c == '.'
}

// appendContext writes a caller's JSON on one line, or as a clipped string if it is too long or not JSON.
func appendContext(b []byte, context json.RawMessage) []byte {
	text, ok := plainJSON(context)
	if !ok || len(text) > maxContextBytes {
		return appendQuoted(b, tidy(text, maxContextBytes))
	}
	redacted := Redact(text)
	if redacted != text && !json.Valid([]byte(redacted)) { // what was replaced began inside an escape
		return appendQuoted(b, redacted)
	}
	return append(b, redacted...)
}

// plainJSON compacts JSON and undoes needless escapes, which could hide a capability.
func plainJSON(raw []byte) (text string, ok bool) {
	var compact bytes.Buffer
	if json.Compact(&compact, raw) != nil {
		return string(raw), false
	}
	if !bytes.Contains(raw, []byte(`\u`)) && utf8.Valid(raw) {
		return compact.String(), true
	}
	var value any
	decoder := json.NewDecoder(&compact)
	decoder.UseNumber()
	_ = decoder.Decode(&value) // Compact has checked it
	plain, _ := json.Marshal(value)
	return string(plain), true
}

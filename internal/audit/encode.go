package audit

import (
	"fmt"
	"slices"
	"strconv"
	"time"
	"unicode/utf8"
)

// Encoded sizes past which a list is clipped. They keep a line below maxLineBytes.
const (
	maxListBytes     = 8 << 10
	maxAffectedBytes = 512 << 10
)

// appendBody encodes the members of a record that follow its time, each after a
// comma. It is written out by hand because every proxied request passes here twice.
func appendBody(b []byte, r *Record) []byte {
	b = appendQuoted(append(b, `,"event":`...), tidy(string(r.Event), maxTextBytes))
	if r.Party != nil {
		b = append(b, r.members()...)
	}
	b = appendText(b, `,"decision":`, r.Decision)
	b = appendText(b, `,"grant":`, r.Grant)
	b = appendText(b, `,"reason":`, r.Reason)
	b = appendText(b, `,"detail":`, r.Detail)
	b = appendText(b, `,"via":`, r.Via)
	b = appendText(b, `,"method":`, r.Method)
	b = appendText(b, `,"path":`, r.Path)
	b = appendList(b, `,"queryKeys":`, r.QueryKeys, maxListBytes)
	b = appendText(b, `,"traceId":`, r.TraceID)
	if r.Of != 0 {
		b = strconv.AppendUint(append(b, `,"of":`...), r.Of, 10)
	}
	b = appendNumber(b, `,"status":`, int64(r.Status))
	b = appendNumber(b, `,"bytes":`, r.Bytes)
	b = appendNumber(b, `,"micros":`, r.Micros)
	b = appendNumber(b, `,"scrubbed":`, int64(r.Scrubbed))
	b = appendList(b, `,"scopes":`, r.Scopes, maxListBytes)
	if !r.ExpiresAt.IsZero() {
		b = append(r.ExpiresAt.UTC().AppendFormat(append(b, `,"expiresAt":"`...), time.RFC3339Nano), '"')
	}
	if len(r.Context) > 0 {
		b = appendContext(append(b, `,"context":`...), r.Context)
	}
	b = appendList(b, `,"affected":`, r.Affected, maxAffectedBytes)
	return appendNumber(b, `,"count":`, int64(r.Count))
}

// encodedParty remembers what it was made from, so that a changed copy of a
// party is never logged as the original.
type encodedParty struct {
	from    Party
	members []byte
}

func (p *Party) members() []byte {
	if cached, ok := p.encoded.Load().(*encodedParty); ok && p.equal(&cached.from) {
		return cached.members
	}
	b := make([]byte, 0, 256)
	b = appendText(b, `,"consumer":`, p.Consumer)
	b = appendText(b, `,"subject":`, p.Subject)
	b = appendText(b, `,"self":`, p.Self)
	b = appendText(b, `,"identity":`, p.Identity)
	b = appendText(b, `,"user":`, p.User)
	b = appendText(b, `,"service":`, p.Service)
	b = appendText(b, `,"lease":`, p.Lease)
	b = appendList(b, `,"ancestry":`, p.Ancestry, maxListBytes)
	b = appendText(b, `,"approval":`, p.Approval)
	b = appendText(b, `,"approvedBy":`, p.ApprovedBy)
	b = appendText(b, `,"operator":`, p.Operator)
	p.encoded.Store(&encodedParty{members: b, from: Party{
		Consumer: p.Consumer, Subject: p.Subject, Self: p.Self, Identity: p.Identity, User: p.User, Service: p.Service,
		Lease: p.Lease, Ancestry: slices.Clone(p.Ancestry), Approval: p.Approval, ApprovedBy: p.ApprovedBy, Operator: p.Operator,
	}})
	return b
}

func (p *Party) equal(q *Party) bool {
	return p.Consumer == q.Consumer && p.Subject == q.Subject && p.Self == q.Self && p.Identity == q.Identity &&
		p.User == q.User && p.Service == q.Service && p.Lease == q.Lease && slices.Equal(p.Ancestry, q.Ancestry) &&
		p.Approval == q.Approval && p.ApprovedBy == q.ApprovedBy && p.Operator == q.Operator
}

func appendNumber(b []byte, name string, n int64) []byte {
	if n == 0 {
		return b
	}
	return strconv.AppendInt(append(b, name...), n, 10)
}

func appendText(b []byte, name, text string) []byte {
	if text == "" {
		return b
	}
	return appendQuoted(append(b, name...), tidy(text, maxTextBytes))
}

func appendList(b []byte, name string, items []string, maxBytes int) []byte {
	if len(items) == 0 {
		return b
	}
	b = append(append(b, name...), '[')
	limit := len(b) + maxBytes
	for i, item := range items {
		if len(b) > limit {
			return append(appendQuoted(b, fmt.Sprintf("%s%d more", ellipsis, len(items)-i)), ']')
		}
		b = append(appendQuoted(b, tidy(item, maxTextBytes)), ',')
	}
	b[len(b)-1] = ']'
	return b
}

var standsForItself = func() (table [256]bool) {
	for c := ' '; c <= '~'; c++ {
		table[c] = c != '"' && c != '\\'
	}
	return table
}()

// appendQuoted writes a JSON string. It escapes whatever a terminal or a tool
// that splits lines might act on.
func appendQuoted(b []byte, text string) []byte {
	b = append(b, '"')
	for {
		plain := 0
		for plain < len(text) && standsForItself[text[plain]] {
			plain++
		}
		if b = append(b, text[:plain]...); plain == len(text) {
			return append(b, '"')
		}
		r, size := utf8.DecodeRuneInString(text[plain:])
		text = text[plain+size:]
		switch {
		case r == '"' || r == '\\':
			b = append(b, '\\', byte(r))
		case r <= 0xffff && !strconv.IsGraphic(r):
			const digits = "0123456789abcdef"
			b = append(b, '\\', 'u', digits[r>>12], digits[r>>8&15], digits[r>>4&15], digits[r&15])
		default:
			b = utf8.AppendRune(b, r)
		}
	}
}

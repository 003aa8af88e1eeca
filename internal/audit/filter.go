package audit

import (
	"bytes"
	"encoding/binary"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/leasegate/leasegate/lease"
)

// Filter selects the records that meet all of its fields. The zero Filter selects
// every record but the log's own, which must be asked for in Events.
type Filter struct {
	// Agent is the identity that was used, or the caller's own.
	Agent    string
	Consumer string
	Service  string
	// Lease is a fingerprint. It selects the lease's descendants too, and the revocation that ended it.
	Lease  string
	Events []Event
	Since  time.Time
	// Text occurs anywhere in the record as it is written, in any letter case.
	Text string
}

func (f *Filter) matches(r *Record) bool {
	isAgent := func(name string) bool { return lease.Canonical(name) == lease.Canonical(f.Agent) }
	return (f.Agent == "" || isAgent(r.Identity) || isAgent(r.Self)) &&
		(f.Consumer == "" || r.Consumer == f.Consumer) &&
		(f.Service == "" || r.Service == f.Service) &&
		(f.Lease == "" || r.Lease == f.Lease || slices.Contains(r.Ancestry, f.Lease) || slices.Contains(r.Affected, f.Lease)) &&
		(len(f.Events) == 0 && r.Event != Upkeep || slices.Contains(f.Events, r.Event))
}

// sieve returns a test that passes the body of every record that matches, and
// spares most of the others from being decoded.
func (f *Filter) sieve() func(body []byte) bool {
	var needles, events [][]byte
	for _, text := range []string{f.Agent, f.Consumer, f.Service, f.Lease} {
		if text != "" && !lease.IsGUID(text) {
			needles = append(needles, appendQuoted(nil, text))
		}
	}
	for _, event := range f.Events {
		events = append(events, appendBody(nil, &Record{Event: event}))
	}
	quoted := appendQuoted(nil, f.Text)
	text := bytes.ToLower(quoted[1 : len(quoted)-1])
	var anyCase [][]byte
	if lease.IsGUID(f.Agent) {
		anyCase = append(anyCase, fold(nil, []byte(f.Agent)))
	}
	if len(text) > 0 && utf8.RuneCount(text) == len(text) {
		anyCase = append(anyCase, fold(nil, text))
	}
	var folded []byte
	return func(body []byte) bool {
		if len(events) > 0 && !slices.ContainsFunc(events, func(event []byte) bool { return bytes.HasPrefix(body, event) }) || !containsAll(body, needles) {
			return false
		}
		if anyCase != nil {
			folded = fold(folded, body)
		}
		return containsAll(folded, anyCase) && (len(text) == 0 || bytes.Contains(bytes.ToLower(body), text))
	}
}

func containsAll(text []byte, needles [][]byte) bool {
	return !slices.ContainsFunc(needles, func(needle []byte) bool { return !bytes.Contains(text, needle) })
}

// fold copies text into a buffer with the bit set that lowers an ASCII letter. It is several
// times as quick as [bytes.ToLower], but also makes some punctuation alike.
func fold(buffer, text []byte) []byte {
	buffer = append(append(buffer[:0], text...), "1234567"...) // so that the last word is whole
	for word := buffer; len(word) >= 8; word = word[8:] {
		binary.NativeEndian.PutUint64(word, binary.NativeEndian.Uint64(word)|0x2020202020202020)
	}
	return buffer[:len(text)]
}

package audit

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"hash"
	"strconv"
	"time"
)

// A record's line has a fixed frame, so that it can be placed and checked without being decoded:
//
//	{"chain":"…","seq":1,"time":"…",…,"mac":"…"}
const (
	formatVersion = 1

	chainMember = `{"chain":"`
	seqMember   = `","seq":`
	timeMember  = `,"time":"`
	macMember   = `,"mac":"`
	lineEnd     = `"}`

	chainLength  = 16
	trailerBytes = len(macMember) + len(mac{}) + len(lineEnd)
	maxLineBytes = 16 << 20
)

// mac is the first 128 bits of an HMAC-SHA-256, in hexadecimal.
type mac [32]byte

func macFrom(text string) (m mac) {
	copy(m[:], text)
	return m
}

func (m mac) String() string { return string(m[:]) }

// What comes before the first line of a chain, and before a line that stands alone.
var (
	chainOrigin = macFrom("00000000000000000000000000000000")
	tipOrigin   = macFrom("--------------------------------")
)

// signer makes and checks MACs under one key, for one goroutine at a time.
type signer struct {
	hmac    hash.Hash
	scratch [sha256.Size]byte
}

func newSigner(key []byte) *signer { return &signer{hmac: hmac.New(sha256.New, key)} }

func (s *signer) sum(previous mac, content []byte) (m mac) {
	s.hmac.Reset()
	s.scratch = previous
	s.hmac.Write(s.scratch[:])
	s.hmac.Write(content)
	hex.Encode(m[:], s.hmac.Sum(s.scratch[:0])[:len(m)/2])
	return m
}

// finish ends the line that begins at b[start] with its MAC.
func (s *signer) finish(b []byte, start int, previous mac) ([]byte, mac) {
	m := s.sum(previous, b[start:])
	return append(append(append(b, macMember...), m[:]...), lineEnd+"\n"...), m
}

// check returns the MAC of a line, and whether it is the right one after previous.
func (s *signer) check(line []byte, previous mac) (mac, bool) {
	if !hasTrailer(line) {
		return mac{}, false
	}
	content := len(line) - trailerBytes
	m := s.sum(previous, line[:content])
	return m, hmac.Equal(m[:], line[content+len(macMember):][:len(m)])
}

func hasTrailer(line []byte) bool {
	return len(line) > trailerBytes && bytes.HasSuffix(line, []byte(lineEnd)) &&
		bytes.HasPrefix(line[len(line)-trailerBytes:], []byte(macMember))
}

func appendFrame(b []byte, chain string, seq uint64, at time.Time) []byte {
	b = append(append(append(b, chainMember...), chain...), seqMember...)
	b = append(strconv.AppendUint(b, seq, 10), timeMember...)
	return append(at.AppendFormat(b, time.RFC3339Nano), '"')
}

// frame is the beginning of a record's line, of which its slices are parts.
type frame struct {
	chain []byte
	seq   uint64
	time  []byte
	body  []byte
}

func parseFrame(line []byte) (f frame, ok bool) {
	rest, ok := bytes.CutPrefix(line, []byte(chainMember))
	if !ok || len(rest) < chainLength {
		return frame{}, false
	}
	f.chain = rest[:chainLength]
	rest, hasSeq := bytes.CutPrefix(rest[chainLength:], []byte(seqMember))
	digits, rest, hasTime := bytes.Cut(rest, []byte(timeMember))
	seq, err := strconv.ParseUint(string(digits), 10, 64)
	f.seq = seq
	f.time, f.body, ok = bytes.Cut(rest, []byte(`"`))
	return f, ok && hasSeq && hasTime && err == nil
}

// headerBody begins the body of the first record of every file.
const headerBody = `,"event":"log","format":`

// header is what that record adds, so that a file can be checked once those before it are gone.
type header struct {
	Time     time.Time `json:"time"`
	Format   int       `json:"format"`
	Key      string    `json:"key"`
	Previous string    `json:"previous"`
}

func (f frame) isHeader() bool { return bytes.HasPrefix(f.body, []byte(headerBody)) }

// stoppedBody is the last record of a chain that was closed.
var stoppedBody = appendBody(nil, &Record{Event: Upkeep, Decision: "stopped"})

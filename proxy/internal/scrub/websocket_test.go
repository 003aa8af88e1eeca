package scrub_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/leasegate/leasegate/proxy/internal/scrub"
)

const (
	continuation = 0x00
	textFrame    = 0x01
	closeFrame   = 0x08
	ping         = 0x09
	final        = 0x80
)

func frame(bits byte, payload string) string {
	header := []byte{bits, byte(len(payload))}
	if len(payload) > 0xffff {
		header = binary.BigEndian.AppendUint64([]byte{bits, 127}, uint64(len(payload)))
	} else if len(payload) > 125 {
		header = binary.BigEndian.AppendUint16([]byte{bits, 126}, uint16(len(payload)))
	}
	return string(header) + payload
}

func TestWebSocketKeepsFramesUnderAnyFragmentation(t *testing.T) {
	for seed := range uint64(60) {
		random := rand.New(rand.NewPCG(seed, 0))
		var sent, want strings.Builder
		for range 3 {
			echo, tail := escape(random, token, 50), token[:random.IntN(20)]
			tail = strings.Repeat("~", random.IntN(2)*70_000) + tail
			message, scrubbed, bits := "~"+echo+tail, "~"+stars(echo)+tail, byte(textFrame)
			for range random.IntN(5) {
				n := 1 + random.IntN(min(len(message)-1, 300)+1)
				if n >= len(message) {
					break
				}
				sent.WriteString(frame(bits, message[:n]))
				want.WriteString(frame(bits, scrubbed[:n]))
				message, scrubbed, bits = message[n:], scrubbed[n:], continuation
			}
			sent.WriteString(frame(bits|final, message))
			want.WriteString(frame(bits|final, scrubbed))
		}
		r := setOf(token).WebSocket(chop(strings.NewReader(sent.String()), random))
		if got := readAll(t, r); got != want.String() || r.Count() != 3 {
			t.Fatalf("seed %d: the frames differ; count %d", seed, r.Count())
		}
	}
}

func TestWebSocketDelaysNoMessage(t *testing.T) {
	var wire bytes.Buffer
	r := setOf(password).WebSocket(stalled{t, &wire})
	long := strings.Repeat("~", 64<<10-2)
	for _, step := range []struct{ sent, want string }{
		{frame(textFrame|final, "p@ss"), frame(textFrame|final, "p@ss")},
		{frame(textFrame|final, long+"p@ss"), frame(textFrame|final, long+"p@ss")},
		{frame(textFrame, password[:4]) + frame(continuation, "") + frame(ping|final, password), frame(ping|final, stars(password))},
		{frame(final, password[4:]), frame(textFrame, "****") + frame(final, stars(password[4:]))},
		{frame(textFrame, long+password), frame(textFrame, long+"**") + frame(continuation, stars(password[2:]))},
		{frame(final, ""), frame(final, "")},
		{frame(closeFrame|final, "\x03\xe8"+password), frame(closeFrame|final, "\x03\xe8"+stars(password))},
	} {
		wire.WriteString(step.sent)
		wantAtOnce(t, r, step.want)
	}
}

func TestBadWebSocketFramesEndTheStream(t *testing.T) {
	for name, c := range map[string]struct {
		sent string
		want error
	}{
		"compressed":         {frame(textFrame|final|0x40, "x"), scrub.ErrUninspectable},
		"masked":             {"\x81\x81abcdx", scrub.ErrUninspectable},
		"negative length":    {"\x81\x7f\xff\xff\xff\xff\xff\xff\xff\xff", scrub.ErrUninspectable},
		"long ping":          {frame(ping|final, token), scrub.ErrUninspectable},
		"stray continuation": {frame(final, "x"), scrub.ErrUninspectable},
		"nested message":     {frame(textFrame, token[:9]) + frame(textFrame|final, "x"), scrub.ErrUninspectable},
		"cut in a frame":     {frame(textFrame|final, token)[:700], io.ErrUnexpectedEOF},
		"cut in a message":   {frame(textFrame, token[:700]), io.ErrUnexpectedEOF},
	} {
		if got, err := io.ReadAll(setOf(token).WebSocket(strings.NewReader(c.sent))); !errors.Is(err, c.want) || len(got) > 0 {
			t.Errorf("%s: %q and %v", name, got, err)
		}
	}
}

package scrub_test

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"testing"

	"github.com/leasegate/leasegate/proxy/internal/scrub"
	"github.com/leasegate/leasegate/secret"
)

var benchSecrets = map[string][]string{"jwt": {token, jwt(3)}, "password": {"c0rrect-h0rse", "user:c0rrect-h0rse"}}

func repeat(size int, piece func(i uint64) string) (out []byte) {
	for i := uint64(0); len(out) < size; i++ {
		out = append(out, piece(i)...)
	}
	return out[:size]
}

func record(i uint64) string {
	return fmt.Sprintf(`{"id":%d,"etag":"W/\"%x\"","name":"Ada Lovelace","url":"https://example.com/people?id=%d&view=full","note":"first line\nsecond line","active":true},`, i, noise(i, 8), i)
}

func BenchmarkSmallReply(b *testing.B) {
	body, header := repeat(1024, record), http.Header{}
	for i := range 10 {
		header.Set(fmt.Sprint("X-Header-", i), "application/json; charset=utf-8")
	}
	for name, secrets := range benchSecrets {
		b.Run(name, func(b *testing.B) {
			set := setOf(secrets...)
			b.ReportAllocs()
			for b.Loop() {
				set.Header(header)
				set.Bytes(body)
			}
		})
	}
}

func BenchmarkLargeBody(b *testing.B) {
	const size = 4 << 20
	for kind, body := range map[string][]byte{
		"random":     noise(9, size),
		"json":       repeat(size, record),
		"base64":     base64.StdEncoding.AppendEncode(nil, noise(9, size)),
		"other-jwts": repeat(size, func(i uint64) string { return jwt(i%200 + 10) }),
		"escapes":    repeat(size, func(uint64) string { return `%65\u0065&#101;` }),
	} {
		for name, secrets := range benchSecrets {
			b.Run(kind+"/"+name, func(b *testing.B) {
				set, buffer := setOf(secrets...), make([]byte, 32<<10)
				b.SetBytes(int64(len(body)))
				for b.Loop() {
					_, _ = io.CopyBuffer(struct{ io.Writer }{io.Discard}, set.Reader(bytes.NewReader(body)), buffer)
				}
			})
		}
	}
}

func BenchmarkNew(b *testing.B) {
	value := secret.New(token)
	b.ReportAllocs()
	for b.Loop() {
		scrub.New(value)
	}
}

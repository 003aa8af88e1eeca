package scrub_test

import (
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"io"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/leasegate/leasegate/proxy/internal/scrub"
	"github.com/leasegate/leasegate/secret"
)

const (
	password   = "p@ss/w0rd+é"
	connection = `postgres://app:s3%40cret@db:5432/crm?a=1&b=two words\x`
)

var token = jwt(1)

// jwt returns 800 bytes, of which the first 300 are the same for every seed.
func jwt(seed uint64) string {
	encode := base64.RawURLEncoding.EncodeToString
	shared := encode([]byte(`{"alg":"RS256","typ":"JWT"}`)) + "." + encode(noise(0, 300))
	return shared[:300] + encode(noise(seed, 375))
}

func noise(seed uint64, n int) []byte {
	b := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{byte(seed), byte(seed >> 8)}).Read(b)
	return b
}

func setOf(texts ...string) *scrub.Set {
	var values []secret.Value
	for _, text := range texts {
		values = append(values, secret.New(text))
	}
	return scrub.New(values...)
}

func stars(text string) string { return strings.Repeat("*", len(text)) }

// encodings returns text in hex and in base64, without the characters that depend on its neighbours.
func encodings(text string) []string {
	all := []string{text, hex.EncodeToString([]byte(text))}
	for _, encoding := range []*base64.Encoding{base64.RawStdEncoding, base64.RawURLEncoding} {
		for before := range 3 {
			encoded := encoding.EncodeToString(append(make([]byte, before), text...))
			all = append(all, encoded[(8*before+5)/6:8*(before+len(text))/6])
		}
	}
	return all
}

// spellings lists the ways to write r under one layer of escaping.
func spellings(r rune) []string {
	all := []string{string(r), fmt.Sprintf("&#%d;", r), fmt.Sprintf("&#x%x;", r)}
	for _, verb := range []string{"x", "X"} {
		var url, json string
		for _, b := range []byte(string(r)) {
			url += fmt.Sprintf("%%%02"+verb, b)
		}
		for _, unit := range utf16.Encode([]rune{r}) {
			json += fmt.Sprintf(`\u%04`+verb, unit)
		}
		all = append(all, url, json)
	}
	return append(all, map[rune][]string{
		'/': {`\/`, "&sol;"}, '\\': {`\\`}, '"': {`\"`, "&quot;"}, ' ': {"+"}, '&': {"&amp;"},
	}[r]...)
}

// escape spells about one character in every so many in a random way.
func escape(random *rand.Rand, text string, every int) string {
	var out strings.Builder
	for _, r := range text {
		if ways := spellings(r); random.IntN(every) == 0 {
			out.WriteString(ways[random.IntN(len(ways))])
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}

// oracle matches the secrets in every encoding under one layer of escaping.
func oracle(secrets ...string) *regexp.Regexp {
	var patterns []string
	for _, text := range secrets {
		for _, encoded := range encodings(text) {
			var pattern strings.Builder
			for _, r := range encoded {
				ways := spellings(r)
				for i := range ways {
					ways[i] = regexp.QuoteMeta(ways[i])
				}
				pattern.WriteString("(?:" + strings.Join(ways, "|") + ")")
			}
			patterns = append(patterns, pattern.String())
		}
	}
	matcher := regexp.MustCompile(strings.Join(patterns, "|"))
	matcher.Longest()
	return matcher
}

// choppy reads random amounts of up to most bytes.
type choppy struct {
	io.Reader
	random *rand.Rand
	most   int
}

func (c choppy) Read(p []byte) (int, error) {
	return c.Reader.Read(p[:min(len(p), 1+c.random.IntN(c.most))])
}

func chop(r io.Reader, random *rand.Rand) io.Reader {
	return choppy{r, random, 1 << random.IntN(12)}
}

func readAll(t testing.TB, r io.Reader) string {
	t.Helper()
	all, err := io.ReadAll(r)
	if err != nil {
		t.Fatal(err)
	}
	return string(all)
}

// stalled is a source that has sent all it will for now. Waiting for more fails the test.
type stalled struct {
	t    *testing.T
	sent io.Reader
}

func (s stalled) Read(p []byte) (int, error) {
	n, err := s.sent.Read(p)
	if err != nil {
		s.t.Fatal("waited for more input instead of passing on what had arrived")
	}
	return n, nil
}

// wantAtOnce reads want from r, through a buffer as large as a proxy's.
func wantAtOnce(t *testing.T, r io.Reader, want string) {
	t.Helper()
	var got []byte
	for buffer := make([]byte, 32<<10); len(got) < len(want); {
		n, err := r.Read(buffer)
		if got = append(got, buffer[:n]...); err != nil {
			t.Fatal(err)
		}
	}
	if string(got) != want {
		t.Fatalf("got %q, want %q", got, want)
	}
}

package scrub_test

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"html"
	"io"
	"math/rand/v2"
	"net/http"
	"net/url"
	"reflect"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/leasegate/leasegate/proxy/internal/scrub"
	"github.com/leasegate/leasegate/secret"
)

func Example() {
	set := scrub.New(secret.New("open/sesame"))
	fmt.Println(set.String(`{"error":"bad key open\/sesame"}`))
	// Output: {"error":"bad key ************"} 1
}

func jsonEscape(text string) string {
	quoted, _ := json.Marshal(text)
	return strings.ReplaceAll(string(quoted[1:len(quoted)-1]), "/", `\/`)
}

func TestRealEscapersInEveryPair(t *testing.T) {
	escapers := map[string]func(string) string{
		"none": strings.Clone, "query": url.QueryEscape, "path": url.PathEscape, "json": jsonEscape, "html": html.EscapeString,
	}
	for _, text := range []string{token, password, connection, "sixsix", `"<'>"😀\`, "100%25&amp;"} {
		set := setOf("another secret", text)
		for _, encoded := range append(encodings(text), fmt.Sprintf("%X", text)) {
			for innerName, inner := range escapers {
				for outerName, outer := range escapers {
					echo := outer(inner(encoded))
					if got, n := set.String("(" + echo + ")"); got != "("+stars(echo)+")" || n != 1 {
						t.Errorf("%s within %s: %q became %q, count %d", innerName, outerName, echo, got, n)
					}
				}
			}
		}
	}
}

func TestBasicString(t *testing.T) {
	got, n := setOf("pw", "alice:pw").String("Basic " + base64.StdEncoding.EncodeToString([]byte("alice:pw")))
	if want := "Basic **********c="; got != want || n != 1 {
		t.Errorf("got %q and %d, want %q", got, n, want)
	}
}

func TestInnocentTextIsLeftAlone(t *testing.T) {
	set := setOf(token, password, "short", "", "      \n")
	for _, text := range []string{"", jwt(2), token[:799], token[1:], strings.ToUpper(password), "short", `%\&#;%2\u12`, "       "} {
		if got, n := set.String(text); got != text || n != 0 {
			t.Errorf("%q became %q", text, got)
		}
		if allocations := testing.AllocsPerRun(10, func() { set.String(text) }); allocations != 0 {
			t.Errorf("%q took %v allocations", text, allocations)
		}
	}
	if got := readAll(t, scrub.New().Reader(strings.NewReader(token))); got != token {
		t.Errorf("an empty set made %q", got)
	}
}

func TestSetDoesNotPrintItsSecrets(t *testing.T) {
	if printed := fmt.Sprintf("%+v %#v", setOf(password), setOf(password)); strings.Contains(printed, password) {
		t.Error(printed)
	}
}

func TestHeader(t *testing.T) {
	h := http.Header{"Location": {"/ok", "/?k=" + url.QueryEscape(password)}, "Date": {"today"}}
	h.Set("x-sk-AbCdEf", "sk-AbCdEf")
	want := http.Header{"Location": {"/ok", "/?k=" + stars(url.QueryEscape(password))}, "Date": {"today"}, "X-*********": {"*********"}}
	if n := setOf(password, "sk-AbCdEf").Header(h); n != 3 || !reflect.DeepEqual(h, want) {
		t.Errorf("got %v and %d, want %v", h, n, want)
	}
}

func TestAnyChunkingAgreesWithTheOracle(t *testing.T) {
	for _, secrets := range [][]string{
		{token[250:350], token[250:330] + "another-ending"},
		{password, "user:" + password},
		{connection},
		{"sixsix", "sixsixty"},
		{strings.Repeat("x", 40) + "y"},
		{strings.Repeat("xxxxxxxxxxxxxxxxxxxxy", 3) + "z"},
	} {
		set, matcher, total := setOf(secrets...), oracle(secrets...), 0
		for seed := range uint64(25) {
			random := rand.New(rand.NewPCG(seed, 0))
			var built strings.Builder
			for range random.IntN(8) {
				all := encodings(secrets[random.IntN(len(secrets))])
				piece := []rune(all[random.IntN(len(all))*random.IntN(2)])
				if random.IntN(2) == 0 {
					piece = piece[:random.IntN(len(piece))]
				}
				built.WriteString(escape(random, string(piece), 1<<random.IntN(8)))
				built.WriteString(strings.Repeat("~", random.IntN(2)*random.IntN(150)))
			}
			text := built.String()
			want, count := matcher.ReplaceAllStringFunc(text, stars), len(matcher.FindAllString(text, -1))
			total += count

			whole := []byte(text)
			if n := set.Bytes(whole); string(whole) != want || n != count {
				t.Fatalf("seed %d: Bytes(%q)\n got %q, %d\nwant %q, %d", seed, text, whole, n, want, count)
			}
			r := set.Reader(chop(strings.NewReader(text), random))
			if got := readAll(t, chop(r, random)); got != want || r.Count() != count {
				t.Fatalf("seed %d: Reader(%q)\n got %q, %d\nwant %q, %d", seed, text, got, r.Count(), want, count)
			}
		}
		if total == 0 {
			t.Errorf("no text held any of %q", secrets)
		}
	}
}

func TestReaderHoldsBackOnlyWhatCouldBeginASecret(t *testing.T) {
	for sent, want := range map[string]string{
		"data: " + token[:400] + "\n\n": "data: " + token[:400] + "\n\n",
		"data: 100%\n\n":                "data: 100%\n\n",
		"data: a&b\n\n":                 "data: a&b\n\n",
		`{"done":true}`:                 `{"done":true}`,
		"key " + token:                  "key " + stars(token),
		"key " + token[:799]:            "key ",
		"key %6":                        "key ",
	} {
		wantAtOnce(t, setOf(token+"\n").Reader(stalled{t, strings.NewReader(sent)}), want)
	}
}

func TestReaderReleasesItsTailOnlyAtACleanEnd(t *testing.T) {
	text := "key " + token[:799]
	if err := iotest.TestReader(setOf(token).Reader(strings.NewReader(text)), []byte(text)); err != nil {
		t.Error(err)
	}
	broken := fmt.Errorf("connection lost: %w", io.EOF)
	got, err := io.ReadAll(setOf(token).Reader(io.MultiReader(strings.NewReader(text), iotest.ErrReader(broken))))
	if string(got) != "key " || !errors.Is(err, broken) {
		t.Errorf("got %q and %v", got, err)
	}
}

// Starting afresh at each position would take hours here.
func TestSecretThatRepeatsItself(t *testing.T) {
	text := strings.Repeat("a", 200_000) + "b"
	for _, unit := range []string{"a", "%61"} {
		got, n := setOf(text).String(strings.Repeat(unit, 400_000) + "b")
		if half := strings.Repeat(unit, 200_000); n != 1 || got != half+stars(half+"b") {
			t.Errorf("%s: count %d", unit, n)
		}
	}
}

// Trying each way to read the backslashes would never end.
func TestSecretThatLooksLikeEscapes(t *testing.T) {
	if _, n := setOf(strings.Repeat(`\`, 40) + "!").String(strings.Repeat(`\`, 200) + "?"); n != 0 {
		t.Errorf("count %d", n)
	}
}

func FuzzScrub(f *testing.F) {
	f.Add(password, "before %", `\u00`, uint64(1))
	f.Add(connection, "postgres://", "&amp;", uint64(2))
	f.Add(strings.Repeat("ab", 20)+"c", "abab%61b", "", uint64(3))
	f.Fuzz(func(t *testing.T, text, before, after string, seed uint64) {
		text = strings.TrimSpace(strings.ToValidUTF8(text, ""))
		if len(text) < scrub.MinLength || len(text) > 64 || strings.ContainsAny(text, "*\x00") {
			t.Skip()
		}
		random, set, all := rand.New(rand.NewPCG(seed, 0)), setOf(text), encodings(text)
		echo := escape(random, all[random.IntN(len(all))], 1<<random.IntN(5))
		body := before + echo + after

		want, count := set.String(body)
		if len(want) != len(body) || !strings.Contains(want[len(before):len(before)+len(echo)], "*") {
			t.Fatalf("%q became %q", body, want)
		}
		for _, encoded := range all {
			if strings.Contains(want, encoded) {
				t.Fatalf("%q is left in %q", encoded, want)
			}
		}
		r := set.Reader(chop(strings.NewReader(body), random))
		if got := readAll(t, chop(r, random)); got != want || r.Count() != count {
			t.Fatalf("streamed %q, whole %q", got, want)
		}
		_, _ = io.Copy(io.Discard, set.WebSocket(strings.NewReader(body))) // arbitrary frames must not panic
	})
}

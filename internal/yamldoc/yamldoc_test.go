package yamldoc_test

import (
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/leasegate/leasegate/internal/yamldoc"
)

type section struct {
	Name  string        `yaml:"name"`
	Wait  time.Duration `yaml:"wait"`
	Count int           `yaml:"count"`
	On    bool          `yaml:"enabled"`
	Tags  []string      `yaml:"tags"`
}

type document struct {
	First  section  `yaml:"first"`
	Second *section `yaml:"second"`
}

func read(text string) (doc document, canonical string, err error) {
	problems := &yamldoc.Problems{File: "f"}
	if root := yamldoc.Parse([]byte(text), problems); root != nil {
		(&yamldoc.Decoder{Problems: problems}).Decode(root, &doc)
		encoded, _ := root.MarshalJSON()
		canonical = string(encoded)
	}
	return doc, canonical, problems.Err()
}

const plain = `first:
  name: 007
  wait: 90s
  tags: [a/b, é]
second:
  name: b
  wait: 90s
  tags: [a/b, é]
`

func TestEveryWayOfSavingReadsTheSame(t *testing.T) {
	want, wantCanonical, err := read(plain)
	if err != nil || want.First.Name != "007" || want.Second.Wait != 90*time.Second {
		t.Fatalf("got %+v, %v", want, err)
	}
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(plain)
	const asJSON = `{"second":{"name":"b","wait":"90s","tags":["a\/b","\u00e9"]},"first":{"name":"007","wait":"90s","tags":["a/b","é"]}}`
	for name, text := range map[string]string{
		"CRLF":              strings.ReplaceAll(plain, "\n", "\r\n"),
		"BOM":               "\ufeff" + plain,
		"UTF-16":            utf16,
		"no last newline":   strings.TrimSpace(plain),
		"markers, comments": "%YAML 1.2\n---\n# a\n" + strings.ReplaceAll(plain, "\n", "  # b\n") + "...\n",
		"JSON":              asJSON,
		"JSON with tabs":    strings.NewReplacer("{", "{\n\t", ",", ",\n\t", ":", ":\t").Replace(asJSON),
		"alias":             "first: {name: !!str 007, wait: &w 90s, tags: &t [a/b, é]}\nsecond: {name: b, wait: *w, tags: *t}",
		"merge":             "first: &f\n  name: '007'\n  wait: 90s\n  tags: [a/b, é]\nsecond:\n  name: b\n  <<: *f\n",
		"merge of a list":   "first: &f {name: '007', wait: 90s, tags: [a/b, é]}\nsecond:\n  <<: [{name: b}, *f]\n",
		"block scalar":      strings.Replace(plain, "name: b", "name: >-\n    b", 1),
	} {
		if got, canonical, err := read(text); err != nil || !reflect.DeepEqual(got, want) || canonical != wantCanonical {
			t.Errorf("%s: got %s, %v", name, canonical, err)
		}
	}
}

func TestScalars(t *testing.T) {
	got, _, err := read("first: {wait: 7d, count: 1_000, enabled: True, tags: one}")
	if want := (section{Wait: 7 * 24 * time.Hour, Count: 1000, On: true, Tags: []string{"one"}}); err != nil || !reflect.DeepEqual(got.First, want) {
		t.Errorf("got %+v, %v", got.First, err)
	}
	if got, _, err := read(`{"first": {"count": 60.0}}`); err != nil || got.First.Count != 60 {
		t.Errorf("got %+v, %v", got.First, err)
	}
}

func TestAFaultNamesItsLineAndQuotesNoValue(t *testing.T) {
	for text, want := range map[string]string{
		"first:\n\tname: CANARY":                         "f:2: this line is indented with a tab",
		"first:\n  name: a\n\twait: CANARY\n":            "f:3: this line is indented with a tab",
		"first:\r\n  name: a\r\n\r\n  name: CANARY\r\n":  `f:4: duplicate key "name": it is already set on line 2`,
		`{"first": {},` + "\n" + `"first": {}}`:          `f:2: duplicate key "first"`,
		"first:\n  namme: CANARY":                        `f:2: first: unknown key "namme"; did you mean "name"?`,
		"first:\n  labels: CANARY":                       `f:2: first: unknown key "labels"; the nearest valid key is`,
		"first: {name: a,CANARY}":                        "f:1: first: unknown key; the nearest",
		"first:\n  sk-9CANARY7: a":                       "f:2: first: unknown key; the nearest",
		"first:\n  wait: CANARY":                         "f:2: first.wait: must be a duration",
		"first:\n  wait: 60":                             "f:2: first.wait: must be a duration",
		"first:\n  wait: -1s":                            "f:2: first.wait: must be a duration",
		"first:\n  count: 99999999999999999999":          "f:2: first.count: must be a whole number",
		"first:\n  count: 1.000":                         "f:2: first.count: must be a whole number",
		"first:\n  enabled: CANARY":                      "f:2: first.enabled: must be true or false",
		"first:\n  tags:\n":                              "f:2: first.tags: has no value",
		"first:\n  tags:\n  - a\n  - [CANARY]":           "f:4: first.tags[1]: must be a single value, not a list",
		"first:\n  name:\u00a0CANARY\n  wait: 1s":        "f:2: this line holds a no-break space",
		"first:\n  name: @CANARY":                        "f:2: not valid YAML: text that begins with ` or @ needs quotes",
		strings.Repeat("a:\n", 20_000):                   "f:10001: a mapping has more than 10000 keys",
		strings.Repeat("CANARY", 200) + ": a":            "f:1: a key is longer than",
		strings.Repeat("---\n", 1000):                    "f:4: a second document",
		"first: CANARY":                                  "f:1: first: must be a mapping",
		"first:\n  name: \"CANARY":                       "f:2: not valid YAML",
		"first:\n  name: *CANARY":                        "f:2: first.name: this alias has no anchor",
		"first:\n  name: !CANARY a":                      "f:2: first.name: YAML tags are not supported",
		"%YAML CANARY\n---\nfirst: {}":                   "f:1: not valid YAML",
		"first: &a\n  tags: *a":                          "f:2: first.tags: this alias has no anchor",
		"first: {name: ${identity}}":                     "f:1: not valid YAML: inside { } or [ ], a value with a ${placeholder} needs quotes",
		"first: {}\n---\nsecond: {}":                     "f:3: a second document",
		"first:\n  <<: CANARY":                           "f:2: first.<<: must be a mapping",
		strings.Repeat("[", 100_000):                     "f:1: values are nested more than 32 deep",
		strings.Repeat("- ", 100_000):                    "f:1: values are nested more than 32 deep",
		strings.Repeat("#", yamldoc.MaxBytes) + "CANARY": "f:1: the file is larger than",
	} {
		_, _, err := read(text)
		if got := fmt.Sprint(err); !strings.HasPrefix(got, want) || strings.Contains(got, "CANARY") || strings.Contains(got, "\n") {
			t.Errorf("%.60q: got %q, want %q", text, got, want)
		}
	}
}

func TestAnAliasBombIsRefused(t *testing.T) {
	for _, seed := range []string{"x", strings.Repeat("x", 100_000)} {
		text := "a0: &a0 " + seed + "\n"
		for i := range 9 {
			text += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i+1, strings.Repeat(fmt.Sprintf("*a%d, ", i), 9))
		}
		if _, _, err := read(text); err == nil || !strings.Contains(err.Error(), "with its aliases expanded") {
			t.Errorf("got %.200v", err)
		}
	}
}

func TestTheLimitOnKeysIsForEachMapping(t *testing.T) {
	var problems yamldoc.Problems
	if yamldoc.Parse([]byte("list:\n"+strings.Repeat("- a: 1\n  b: {c: 1}\n", 11_000)), &problems); problems.Err() != nil {
		t.Error(problems.Err())
	}
}

func TestAFloodOfFaultsIsCutShort(t *testing.T) {
	_, _, err := read("first:\n  tags: [" + strings.Repeat("[], ", 5000) + "]")
	if lines := strings.Split(fmt.Sprint(err), "\n"); len(lines) != 101 || !strings.Contains(lines[100], "more") {
		t.Errorf("got %d lines", len(lines))
	}
}

func FuzzRead(f *testing.F) {
	for _, seed := range []string{plain, "a: &a {b: [*a]}\n? c\n: !!str |\n d\n<<: *a", `{"first": {"tags": ["a"]}}`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if _, _, err := read(text); err != nil && !strings.HasPrefix(err.Error(), "f:") {
			t.Errorf("a fault without its place: %v", err)
		}
	})
}

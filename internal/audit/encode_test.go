package audit

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"flag"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"pgregory.net/rapid"

	"github.com/leasegate/leasegate/lease"
)

func encode(r *Record) []byte {
	return append(appendBody(appendFrame(nil, r.Chain, r.Seq, r.Time), r), '}')
}

func decode(line []byte) (r Record) {
	check(json.Unmarshal(line, &r))
	return r
}

func property(t *testing.T, holds func(*rapid.T)) {
	check(flag.Set("rapid.seed", "1"))
	check(flag.Set("rapid.nofailfile", "true"))
	rapid.Check(t, holds)
}

// fill goes by reflection, so that a field that the encoder forgets fails the test.
func fill(t *rapid.T, v reflect.Value) {
	text := rapid.OneOf(rapid.StringN(0, 40, -1), rapid.Map(rapid.SliceOfN(rapid.Byte(), 0, 40), func(b []byte) string { return string(b) }))
	for field, value := range v.Fields() {
		if !field.IsExported() {
			continue
		}
		switch target := value.Addr().Interface().(type) {
		case *time.Time:
			*target = time.Unix(rapid.Int64Range(0, 1<<34).Draw(t, field.Name), rapid.Int64Range(0, 1e9-1).Draw(t, "nanos")).UTC()
		case *json.RawMessage:
			*target = must(json.MarshalIndent(rapid.MapOfN(text, text, 0, 1).Draw(t, field.Name), "", "\t"))
		case *[]string:
			*target = rapid.SliceOfN(text, 0, 4).Draw(t, field.Name)
		case **Party:
			*target = &Party{}
			fill(t, value.Elem())
		case *uint64:
			*target = rapid.Uint64().Draw(t, field.Name)
		case *int, *int64:
			value.SetInt(int64(rapid.Int().Draw(t, field.Name)))
		default:
			value.SetString(text.Draw(t, field.Name))
		}
	}
}

func TestEncodingAgreesWithEncodingJSON(t *testing.T) {
	property(t, func(t *rapid.T) {
		var r Record
		fill(t, reflect.ValueOf(&r).Elem())
		r.Chain = "0123456789abcdef"
		for range 2 { // the second time from the cache
			line := encode(&r)
			var got, want any
			check(json.Unmarshal(line, &got))
			check(json.Unmarshal(must(json.Marshal(&r)), &want))
			if !reflect.DeepEqual(got, want) || decode(line).Of != r.Of || !utf8.Valid(line) || bytes.ContainsAny(line, "\r\n\x1b") {
				t.Fatalf("encoded %s\nwant %v", line, want)
			}
		}
	})
}

func TestChangedCopyOfPartyIsNotLoggedAsTheOriginal(t *testing.T) {
	original := &Party{}
	original.members()
	for field := range reflect.TypeFor[Party]().Fields() {
		if !field.IsExported() {
			continue
		}
		changed := *original
		if value := reflect.ValueOf(&changed).Elem().FieldByIndex(field.Index); value.Kind() == reflect.String {
			value.SetString("changed")
		} else {
			value.Set(reflect.ValueOf([]string{"changed"}))
		}
		if !bytes.Contains(changed.members(), []byte("changed")) {
			t.Errorf("a change of %s was not logged", field.Name)
		}
	}
}

func TestCapabilitiesAreReplaced(t *testing.T) {
	id := lease.NewID()
	session, _ := lease.NewSession(id.Key())
	for _, capability := range []string{string(id), session} {
		var percent, unicode string
		for _, c := range []byte(capability) {
			percent, unicode = percent+fmt.Sprintf("%%%02X", c), unicode+fmt.Sprintf(`\u%04x`, c)
		}
		texts := []string{capability, "/a/" + capability + "/b", percent, capability[:len(capability)-2], strings.Repeat(capability, 100)}
		for before := maxTextBytes - len(capability); before < maxTextBytes; before++ {
			texts = append(texts, strings.Repeat("/", before)+capability)
		}
		records := []*Record{{Context: []byte(`{"` + unicode + `":["` + unicode + `"]}`)}, {Context: []byte("not JSON " + capability)}}
		for _, text := range texts {
			records = append(records, &Record{
				Party: &Party{Identity: text, User: text}, Reason: text, Detail: text, Method: text, Path: text, TraceID: text,
				QueryKeys: []string{text}, Scopes: []string{text}, Context: must(json.Marshal(map[string]string{text: text})),
			})
		}
		for _, r := range records {
			line := string(encode(r))
			for _, spelling := range []string{capability[6:16], percent[18:48], unicode[36:96]} {
				if strings.Contains(line, spelling) || !json.Valid([]byte(line)) {
					t.Fatalf("logged %s", line)
				}
			}
		}
	}
	if got, want := Redact("/t/"+string(id)+"/x"), "/t/[lease "+id.String()+"]/x"; got != want {
		t.Errorf("redacted to %q, want %q", got, want)
	}
	const innocent = "/releases/lease-agreement/a%20b/%41/lgs_short"
	if got := Redact(innocent); got != innocent {
		t.Errorf("redacted to %q", got)
	}
}

func TestJWTsAreReplaced(t *testing.T) {
	const header, signature = "eyJhbGciOiJSUzI1NiJ9", "c2lnbmF0dXJlLW9mLXRoZS10b2tlbg"
	payload := "eyJzdWIiOiJjYXJvbCJ9" + strings.Repeat("A", 2*maxTextBytes)
	token := header + "." + payload + "." + signature
	for _, r := range []*Record{
		{Context: []byte(`{"auth":"Bearer ` + token + `"}`)},
		{Context: []byte(`{"auth":"\u0065` + token[1:] + `"}`)},
		{Context: []byte(`{"auth":"\u001` + token + `"}`)},
		{Context: []byte(`{"` + strings.Repeat(" ", maxContextBytes-100) + `":"` + token + `"}`)},
		{Context: []byte(`{"encrypted":"` + header + "..aXYtaXYtaXY." + payload + "." + signature + `"}`)},
		{Path: "/keyJustIssued-" + token},
		{Path: "/surveyJanuary2027." + token},
		{Path: "/login/" + strings.ReplaceAll(token, ".", "%2E"), Detail: token},
	} {
		if line := string(encode(r)); strings.Contains(line, payload[:20]) || strings.Contains(line, signature) || !json.Valid([]byte(line)) {
			t.Errorf("logged %.300s", line)
		}
	}
	for _, kid := range []string{"1", "12", "123"} { // each moves alg to another place in base64's groups
		header := base64.RawURLEncoding.EncodeToString([]byte(`{"kid":"` + kid + `","alg":"ES256"}`))
		if got := Redact(header + ".e30." + signature); got != "[jwt]" {
			t.Errorf("redacted to %q", got)
		}
	}
	const innocent = "/surveyJanuary2027.final.csv"
	if got := Redact(innocent + " " + token); got != innocent+" [jwt]" {
		t.Errorf("redacted to %.300q", got)
	}
}

func TestLongTextIsClipped(t *testing.T) {
	long := strings.Repeat("é\x00", 1<<18)
	many := slices.Repeat([]string{long}, 1000)
	line := encode(&Record{Path: long, QueryKeys: many, Affected: many, Context: must(json.Marshal([]string{long}))})
	r := decode(line)
	if !strings.HasSuffix(r.Path, ellipsis) || len(r.Path) > maxTextBytes+len(ellipsis) || strings.ContainsRune(r.Path, utf8.RuneError) {
		t.Errorf("path of %d bytes", len(r.Path))
	}
	if last := r.QueryKeys[len(r.QueryKeys)-1]; last != fmt.Sprintf("…%d more", len(many)-len(r.QueryKeys)+1) {
		t.Errorf("the list ends with %q", last)
	}
	if len(line) > 1<<20 {
		t.Errorf("line of %d bytes", len(line))
	}
}

func TestEncodingDoesNotAllocate(t *testing.T) {
	request, _ := typicalRecords()
	b := make([]byte, 0, 1024)
	if n := testing.AllocsPerRun(100, func() { appendBody(b, request) }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

package links_test

import (
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/leasegate/leasegate/proxy/internal/links"
)

const base = "https://gateway.example/t/lease"

var rewriter = links.Rewriter{
	Upstream: &url.URL{Scheme: "https", Host: "api.example", Path: "/v2"},
	BaseURL:  base,
	Path:     "/v2/items/7",
}

func TestLink(t *testing.T) {
	for link, want := range map[string]string{
		"https://api.example/v2/a%2Fb?x=%20&y#z": base + "/a%2Fb?x=%20&y#z",
		"https://api.example/v2":                 base,
		"https://api.example/v2?page=2":          base + "?page=2",
		"HTTPS://API.example:443/v2/a":           base + "/a",
		"//api.example/v2/a":                     base + "/a",
		"/v2/a{/sha}":                            base + "/a{/sha}",
		"/v2/.well-known/x":                      base + "/.well-known/x",
		"../other":                               base + "/other",
		"/v2/a/../b?c":                           base + "/b?c",

		"/mcp":                          "https://api.example/mcp",
		"/v20/a":                        "https://api.example/v20/a",
		"../../login":                   "https://api.example/login",
		"https://api.example/v2/../mcp": "https://api.example/mcp",

		"8":                                     "",
		"?page=2":                               "",
		"mailto:a@api.example":                  "",
		"//other.example/v2/a":                  "",
		"http://api.example/v2/a":               "",
		"https://api.example:8443/v2/a":         "",
		"https://api.example.other.example/v2":  "",
		"https://api.example@other.example/v2/": "",
		"https://other.example/?next=https://api.example/v2/a": "",
	} {
		if want == "" {
			want = link
		}
		if got := rewriter.Link(link); got != want {
			t.Errorf("%s became %s, want %s", link, got, want)
		}
	}
}

func TestHeader(t *testing.T) {
	for _, c := range []struct{ name, value, want string }{
		{"Link", `</v2/a,b>; rel="next"; title="see </v2/c>", <https://api.example/v2/z>; rel=last`,
			`<$B/a,b>; rel="next"; title="see </v2/c>", <$B/z>; rel=last`},
		{"Refresh", `5; URL='/v2/done'`, `5; URL='$B/done'`},
		{"Refresh", `0;/v2/done`, `0;$B/done`},
		{"Refresh", `30`, `30`},
	} {
		header := http.Header{c.name: {c.value}}
		rewriter.Header(header, c.name)
		if got := strings.ReplaceAll(header.Get(c.name), base, "$B"); got != c.want {
			t.Errorf("%s: got %s, want %s", c.name, got, c.want)
		}
	}
}

// checkStreams checks each input whole and a byte at a time. An empty want is the input.
func checkStreams(t *testing.T, rewrite func(io.Reader) io.Reader, cases map[string]string) {
	t.Helper()
	for input, want := range cases {
		if want == "" {
			want = input
		}
		for _, source := range []io.Reader{strings.NewReader(input), iotest.OneByteReader(strings.NewReader(input))} {
			got, err := io.ReadAll(rewrite(source))
			if err != nil || string(got) != strings.ReplaceAll(want, "$B", base) {
				t.Errorf("%.200q became %.200q, %v", input, got, err)
			}
		}
	}
}

func TestJSON(t *testing.T) {
	checkStreams(t, rewriter.JSON, map[string]string{
		`{"@odata.nextLink": "https://api.example/v2/users?$skiptoken=a"}`: `{"@odata.nextLink": "$B/users?$skiptoken=a"}`,
		`["https:\/\/api.example\/v2\/a","https://api.example:443/v2"]`:    `["$B\/a","$B"]`,
		`["\\","","https://api.example/v2/a"]`:                             `["\\","","$B/a"]`,
		strings.Repeat(`"https://api.example/v2/a",`, 2000):                strings.Repeat(`"$B/a",`, 2000),

		`["see https://api.example/v2/a", "say \"https://api.example/v2/a\""]`: "",
		`["https://api.example/v20", "https://api.example/v1/a", "/v2/a"]`:     "",
		`"https://api.exa`: "",
	})
}

func TestEvents(t *testing.T) {
	checkStreams(t, rewriter.Events, map[string]string{
		"event: endpoint\ndata: /v2/m?s=1\n\ndata: /v2/x\n\n":             "event: endpoint\ndata: $B/m?s=1\n\ndata: /v2/x\n\n",
		": hi\r\n\r\nevent:endpoint\r\ndata:/v2/m\r\n\r\n":                ": hi\r\n\r\nevent:endpoint\r\ndata:$B/m\r\n\r\n",
		"retry: 5\n\ndata: https://api.example/v2/m\nevent: endpoint\n\n": "retry: 5\n\ndata: $B/m\nevent: endpoint\n\n",

		"data: /v2/m\n\nevent: endpoint\ndata: /v2/m\n\n": "",
		"event: endpoints\ndata: /v2/m\n\n":               "",
		"data: " + strings.Repeat("x", 10_000) + "\n\n":   "",
		"data: unfinished":                                "",
	})
}

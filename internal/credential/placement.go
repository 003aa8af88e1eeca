package credential

import (
	"cmp"
	"errors"
	"net/http"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/leasegate/leasegate/exchangers"
	"github.com/leasegate/leasegate/internal/yamldoc"
)

const (
	secretPlaceholder = "${secret}"
	authorization     = "Authorization"
)

// transportHeaders frame or route a request, and so cannot carry a credential.
var transportHeaders = []string{"Connection", "Content-Length", "Host", "Keep-Alive", "Proxy-Connection", "Te", "Trailer", "Transfer-Encoding", "Upgrade"}

// commonKeys are the fields of every type.
type commonKeys struct {
	CAFile string `yaml:"ca_file"`

	Header string `yaml:"header"`
	Query  string `yaml:"query"`
	// Template is the text to send, with ${secret} for the token.
	Template string `yaml:"template"`
	// BasicUsername sends the token as this user's Basic password.
	BasicUsername string `yaml:"basic_username"`
}

func (c *commonKeys) place() Place {
	if c.Query != "" {
		return Place{Query: c.Query}
	}
	return Place{Header: http.CanonicalHeaderKey(cmp.Or(c.Header, authorization))}
}

// check reports the faults of the placement, and whether it has a placeholder.
func (c *commonKeys) check(node *yamldoc.Node, exchanger exchangers.Exchanger, problems *yamldoc.Problems) (placeholders bool) {
	if c.Header != "" && (!httpguts.ValidHeaderFieldName(c.Header) || slices.Contains(transportHeaders, http.CanonicalHeaderKey(c.Header))) {
		problems.Add(node.At("header"), "must be the name of a header that can carry a credential, as in X-Api-Key")
	}
	if strings.ContainsAny(c.Query, "&=#${ ") {
		problems.Add(node.At("query"), "must be the name of one query parameter, as in api_key")
	}
	if c.Header != "" && c.Query != "" {
		problems.Add(node.At("query"), "a credential goes in a header or in the query, not both")
	}
	if c.Template != "" && (!strings.Contains(c.Template, secretPlaceholder) || !httpguts.ValidHeaderFieldValue(c.Template)) {
		problems.Reject(node.At("template"), "must be one line that holds %s, which stands for the secret or token", secretPlaceholder)
	}
	_, isBasic := exchanger.(*basicAuth)
	for _, key := range []string{"query", "template"} {
		if (isBasic || c.BasicUsername != "") && node.At(key).Given() {
			problems.Add(node.At(key), "does not go with Basic authentication")
		}
	}
	if isBasic && c.BasicUsername != "" {
		problems.Add(node.At("basic_username"), "does not go with basic_auth, which has username")
	}
	texts := map[string]string{"template": strings.ReplaceAll(c.Template, secretPlaceholder, " "), "basic_username": c.BasicUsername}
	for key, text := range texts {
		_, has, err := outline(text)
		if placeholders = placeholders || has; err != nil {
			problems.Add(node.At(key), "%v", err)
		}
	}
	return placeholders
}

// placement says how a token goes on a request.
type placement struct {
	place Place
	// around is the text on either side of each copy of the token. It is nil for Basic.
	around   []string
	username string
}

var bare, bearer = []string{"", ""}, []string{"Bearer ", ""}

func (b *binding) place(common *commonKeys, exchanger exchangers.Exchanger) (p placement, err error) {
	p.place = common.place()
	_, isCustom := exchanger.(*custom)
	basic, isBasic := exchanger.(*basicAuth)
	field := "template"
	switch {
	case isCustom && common.Header == "" && common.Query == "":
		return p, errors.New("a custom credential needs header or query, to say where it goes")
	case isBasic:
		field, p.username = "username", basic.Username
	case common.BasicUsername != "":
		field = "basic_username"
		p.username, err = b.expand(common.BasicUsername, inText)
	case common.Template != "":
		p.around = strings.Split(common.Template, secretPlaceholder)
		for i := 0; i < len(p.around) && err == nil; i++ {
			p.around[i], err = b.expand(p.around[i], inHeader)
		}
	case p.place.Header == authorization && !isCustom:
		p.around = bearer
	default:
		p.around = bare
	}
	if err == nil && strings.Contains(p.username, ":") {
		err = errors.New("a Basic user name cannot hold a colon")
	}
	if err != nil {
		return p, &exchangers.FieldError{Field: field, Problem: err.Error()}
	}
	return p, nil
}

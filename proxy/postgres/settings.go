package postgres

import (
	"errors"
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"strings"
)

// errSettings never comes with any of the text, which holds a password.
var errSettings = errors.New("the connection settings are not valid")

// settings are the keywords of a connection string. They are read here because
// pgconn's parser mixes in the process's environment and home folder.
type settings map[string]string

var (
	urlForm     = regexp.MustCompile(`^postgres(?:ql)?://(?:([^:/?]*)(?::([^/]*))?@)?([^/?@]*)(?:/([^?]*))?(?:\?(.*))?$`)
	hostAndPort = regexp.MustCompile(`^(?:\[(.+)\]|([^:]*))(?::(\d*))?$`)
	keywordPair = regexp.MustCompile(`(?s)^([\w.]+)\s*=\s*(?:'((?:[^'\\]|\\.)*)'|((?:[^\s'\\]|\\.)(?:[^\s\\]|\\.)*)|$)\s*`)
	keyword     = regexp.MustCompile(`^[\w.]+$`)
	escaped     = regexp.MustCompile(`(?s)\\(.)`)
	quoter      = strings.NewReplacer(`\`, `\\`, `'`, `\'`)
)

// parseSettings reads either form that libpq takes.
func parseSettings(text string) (settings, error) {
	if text = strings.TrimSpace(text); urlForm.MatchString(text) {
		return parseURL(text)
	}
	s := settings{}
	for text != "" {
		pair := keywordPair.FindStringSubmatch(text)
		if pair == nil {
			return nil, fmt.Errorf("%w: they are neither a postgres:// URL nor keyword=value pairs", errSettings)
		}
		s.set(pair[1], escaped.ReplaceAllString(pair[2]+pair[3], "$1"))
		text = text[len(pair[0]):]
	}
	return s, nil
}

func parseURL(text string) (settings, error) {
	parts := urlForm.FindStringSubmatch(text)
	var hosts, ports []string
	for address := range strings.SplitSeq(parts[3], ",") {
		found := hostAndPort.FindStringSubmatch(address)
		if found == nil {
			return nil, fmt.Errorf("%w: the URL has a malformed host or port", errSettings)
		}
		hosts, ports = append(hosts, found[1]+found[2]), append(ports, found[3])
	}
	pairs := []string{"user=" + parts[1], "password=" + parts[2], "host=" + strings.Join(hosts, ","), "port=" + strings.Join(ports, ","), "dbname=" + parts[4]}
	s := settings{}
	for _, pair := range append(pairs, strings.FieldsFunc(parts[5], func(r rune) bool { return r == '&' })...) {
		name, encoded, _ := strings.Cut(pair, "=")
		value, err := url.PathUnescape(encoded)
		if err != nil || !keyword.MatchString(name) {
			return nil, fmt.Errorf("%w: the URL has a malformed parameter or %%-escape", errSettings)
		}
		s.set(name, value)
	}
	return s, nil
}

func (s settings) set(name, value string) {
	switch name = strings.ToLower(name); {
	case name == "database":
		s.set("dbname", value)
	case name == "ssl" && value == "true":
		s.set("sslmode", "require")
	case value == "":
		delete(s, name)
	default:
		s[name] = value
	}
}

// defaults gives a value to everything that pgconn would otherwise look for around it.
var defaults = settings{
	"port": "5432", "dbname": "", "password": "", "passfile": "", "connect_timeout": "0", "target_session_attrs": "any",
	"sslmode": "prefer", "sslrootcert": "", "sslcert": "", "sslkey": "", "sslpassword": "", "sslcertmode": "allow",
	"sslsni": "1", "sslnegotiation": "postgres", "channel_binding": "prefer", "require_auth": "",
	"min_protocol_version": "3.0", "max_protocol_version": "3.0",
}

// complete returns a connection string that leaves nothing to the environment.
func (s settings) complete() string {
	all := maps.Clone(defaults)
	maps.Copy(all, s)
	var text strings.Builder
	for name, value := range all {
		fmt.Fprintf(&text, "%s='%s' ", name, quoter.Replace(value))
	}
	return text.String()
}

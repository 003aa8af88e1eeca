package conformance

import (
	_ "embed"
	"errors"
	"net"
	"net/netip"
	"regexp"
	"strings"
	"text/template"
)

// DefaultListen is where the suite's upstream and token endpoint listen.
const DefaultListen = "127.0.0.1:7790"

//go:embed setup.yaml.tmpl
var setupText string

var (
	setupTemplate = template.Must(template.New("setup").Parse(setupText))
	variableName  = regexp.MustCompile(`^[A-Za-z_]\w*$`)
	hostAndPort   = regexp.MustCompile(`^([\w.-]+|\[[[:xdigit:]:.]+\]):[1-9]\d*$`)
)

// Setup returns what a provider needs for every check to run, given the address
// at which it reaches the suite. It is a Leasegate configuration, whose consumer's
// token is in tokenVariable, under a comment that says the same for any provider.
func Setup(listen, tokenVariable string) (string, error) {
	if !hostAndPort.MatchString(listen) {
		return "", errors.New("the suite's address must be a host and a port, as in " + DefaultListen)
	}
	if !variableName.MatchString(tokenVariable) {
		return "", errors.New("the token's variable must be a name of letters, digits and underscores")
	}
	host, _, _ := net.SplitHostPort(listen) // checked above
	address, _ := netip.ParseAddr(host)     // a name is not loopback
	var text strings.Builder
	err := setupTemplate.Execute(&text, object{
		"URL": "http://" + listen, "Remote": !address.IsLoopback(), "TokenVariable": tokenVariable,
		"Key": CanaryKey, "ClientSecret": CanaryClientSecret, "Identities": identityPrefix,
		"Static": staticService, "Brokered": brokeredService, "Denied": deniedService, "Approval": approvalService, "Quarantine": quarantineService,
	})
	return text.String(), err
}

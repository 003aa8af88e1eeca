// Package weburl checks the URLs that a configuration names, and says where they
// lead. Its errors never quote a URL, which may hold a password.
package weburl

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// Parse reads an absolute URL with one of the schemes, and no password or fragment.
func Parse(text string, schemes ...string) (*url.URL, error) {
	u, err := url.Parse(text)
	if err != nil || !slices.Contains(schemes, u.Scheme) || u.Hostname() == "" {
		return nil, fmt.Errorf("must be a URL that begins with %s:// and a host", strings.Join(schemes, ":// or "))
	}
	if _, has := u.User.Password(); has || u.Query().Has("password") {
		return nil, errors.New("must not hold a password: a secret is given by reference, in a key of its own")
	}
	if _, err := strconv.ParseUint(u.Port(), 10, 16); err != nil && u.Port() != "" {
		return nil, errors.New("has a port above 65535")
	}
	if u.Fragment != "" {
		return nil, errors.New("must not have a #fragment")
	}
	return u, nil
}

// ParseHTTP reads an https:// URL, or an http:// one on loopback or where that is allowed.
func ParseHTTP(text string, allowPlaintext bool) (*url.URL, error) {
	u, err := Parse(text, "https", "http")
	switch {
	case err != nil:
		return nil, err
	case u.User != nil:
		return nil, errors.New("must not hold a user name or token: a secret is given by reference, in a key of its own")
	case u.Scheme == "http" && !allowPlaintext && !IsLoopback(u.Hostname()):
		return nil, errors.New("plain http:// is accepted only on loopback; use https://, or set allow_plaintext: true")
	}
	return u, nil
}

// IsLoopback reports whether host can only be this machine.
func IsLoopback(host string) bool {
	addr, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && addr.IsLoopback()
}

// DefaultPort returns the port of an http or https URL that names none, and "" for any other scheme.
func DefaultPort(scheme string) string {
	switch scheme {
	case "http":
		return "80"
	case "https":
		return "443"
	}
	return ""
}

// Address returns the host:port that an http or https URL is served at.
func Address(u *url.URL) string {
	return net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), DefaultPort(u.Scheme)))
}

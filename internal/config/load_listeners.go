package config

import (
	"cmp"
	"net"
	"net/netip"
	"net/url"
	"strconv"
	"strings"

	"github.com/leasegate/leasegate/internal/weburl"
	"github.com/leasegate/leasegate/internal/yamldoc"
)

// listener is what the sections that listen have in common.
type listener struct {
	at      *yamldoc.Node
	address string
	tls     *TLS
	// publicURL is nil for a listener that does not speak HTTP.
	publicURL *string
}

func (l *loader) listeners(root *yamldoc.Node) {
	c := l.cfg
	c.Listen = cmp.Or(c.Listen, "127.0.0.1:7700")
	all := []listener{{root, c.Listen, c.TLS, &c.PublicURL}}
	if admin, at := c.Admin, root.At("admin"); admin != nil {
		admin.Listen = cmp.Or(admin.Listen, "127.0.0.1:7701")
		all = append(all, listener{at, admin.Listen, admin.TLS, &admin.PublicURL})
		l.operators(at.At("operators"), admin.Operators)
	}
	if proxy, at := c.ForwardProxy, root.At("forward_proxy"); proxy != nil {
		l.require(at, "listen")
		all = append(all, listener{at, proxy.Listen, proxy.TLS, &proxy.PublicURL})
		if l.locate(&proxy.CACertFile); at.At("ca_cert_file").Given() || at.At("ca_key").Given() {
			l.require(at, "ca_cert_file", "ca_key")
		}
	}
	if postgres, at := c.Postgres, root.At("postgres"); postgres != nil {
		l.require(at, "listen")
		all = append(all, listener{at, postgres.Listen, postgres.TLS, nil})
		if _, err := weburl.Parse(postgres.PublicURL, "postgres", "postgresql"); err != nil && postgres.PublicURL != "" {
			l.Add(at.At("public_url"), "%v", err)
		}
	}
	taken := map[string]bool{}
	for _, each := range all {
		l.listener(each)
		if taken[each.address] && !strings.HasSuffix(each.address, ":0") {
			l.Add(each.at.At("listen"), "another listener has this address")
		}
		taken[each.address] = true
	}
}

func (l *loader) listener(each listener) {
	l.keyPair(each.at.At("tls"), each.tls)
	host, port, ok := splitAddress(each.address)
	switch {
	case !ok:
		l.Reject(each.at.At("listen"), "must be a host and a port, as in 127.0.0.1:7700")
	case each.tls == nil && !l.cfg.AllowPlaintext && !weburl.IsLoopback(host):
		l.Add(each.at.At("listen"), "a listener without TLS is accepted only on loopback; add tls, or set allow_plaintext: true at the top level")
	}
	switch {
	case each.publicURL == nil:
	case *each.publicURL != "":
		if u := l.baseURL(each.at.At("public_url"), *each.publicURL, true); u != nil {
			*each.publicURL = u.String()
		}
	case port != "0":
		*each.publicURL = localURL(each.address, each.tls != nil)
	}
}

// localURL returns the URL at which this machine reaches a listener of its own.
func localURL(address string, secure bool) string {
	host, port, _ := net.SplitHostPort(address)
	if addr, err := netip.ParseAddr(host); host == "" || err == nil && addr.IsUnspecified() {
		host = "127.0.0.1" // [::] takes IPv4 too
	}
	u := url.URL{Scheme: "http", Host: net.JoinHostPort(host, port)}
	if secure {
		u.Scheme = "https"
	}
	return u.String()
}

func splitAddress(address string) (host, port string, ok bool) {
	host, port, err := net.SplitHostPort(address)
	_, portErr := strconv.ParseUint(port, 10, 16)
	return host, port, err == nil && portErr == nil && !strings.ContainsAny(host, "/@ ")
}

// baseURL reads a URL that paths are added to, and takes any slash off its end.
func (l *loader) baseURL(at *yamldoc.Node, text string, allowPlaintext bool) *url.URL {
	switch u, err := weburl.ParseHTTP(text, allowPlaintext); {
	case err != nil:
		l.Add(at, "%v", err)
	case u.RawQuery != "" || u.ForceQuery:
		l.Add(at, "must not have a ?query")
	default:
		u, _ = url.Parse(strings.TrimRight(u.String(), "/")) // it has just been parsed
		return u
	}
	return nil
}

func (l *loader) keyPair(at *yamldoc.Node, t *TLS) {
	if t != nil {
		l.require(at, "cert_file", "key")
		l.locate(&t.CertFile)
		t.clientCAs = l.certPool(at.At("client_ca_file"), &t.ClientCAFile)
	}
}

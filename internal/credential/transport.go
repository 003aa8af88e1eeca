package credential

import (
	"crypto/tls"
	"net"
	"net/http"
	"time"

	"github.com/leasegate/leasegate/internal/secrets"
)

// transportFor returns the one transport of all identities that trust caFile.
// It ignores the environment's proxy, which would see root secrets unasked.
func (t *Template) transportFor(caFile string) (*http.Transport, error) {
	if transport := t.transports[caFile]; transport != nil {
		return transport, nil
	}
	roots, err := secrets.ReadCertPool(secrets.Abs(t.around.Dir, caFile))
	if err != nil {
		return nil, err
	}
	transport := &http.Transport{
		DialContext:            (&net.Dialer{Timeout: 10 * time.Second}).DialContext,
		TLSClientConfig:        &tls.Config{MinVersion: tls.VersionTLS12, RootCAs: roots},
		TLSHandshakeTimeout:    10 * time.Second,
		ForceAttemptHTTP2:      true,
		HTTP2:                  &http.HTTP2Config{SendPingTimeout: 15 * time.Second, PingTimeout: 5 * time.Second},
		MaxIdleConnsPerHost:    256,
		IdleConnTimeout:        90 * time.Second,
		MaxResponseHeaderBytes: 256 << 10,
	}
	if t.around.Proxy != nil {
		transport.Proxy = http.ProxyURL(t.around.Proxy)
	}
	t.transports[caFile] = transport
	return transport, nil
}

package cmd

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/leasegate/leasegate/crp"
	"github.com/leasegate/leasegate/internal/config"
)

const (
	urlVariable       = "LEASEGATE_URL"
	tokenVariable     = "LEASEGATE_TOKEN"
	tokenFileVariable = "LEASEGATE_TOKEN_FILE"

	// gatewayTimeout leaves time for a mint at a slow identity provider.
	gatewayTimeout = 2 * time.Minute
)

// connection is the flags that say how to reach a gateway.
type connection struct {
	url, caFile, certFile, keyFile string
	// token, when set, takes the place of the usual variables.
	token string
}

// register adds the flags to a command and to those beneath it.
func (c *connection) register(command *cobra.Command) *cobra.Command {
	flags := command.PersistentFlags()
	flags.StringVar(&c.url, "url", "", "the gateway's base `URL` (default $"+urlVariable+", else from the configuration)")
	flags.StringVar(&c.caFile, "ca-file", "", "PEM `file` of the CA that signed the gateway's certificate")
	flags.StringVar(&c.certFile, "cert-file", "", "PEM `file` of a client certificate")
	flags.StringVar(&c.keyFile, "key-file", "", "PEM `file` of the client certificate's key")
	command.MarkFlagsRequiredTogether("cert-file", "key-file")
	return command
}

// connect returns a client of the gateway, as a consumer. It reads the
// configuration only for what the flags and the environment leave open.
func (a *app) connect(c *connection) (*crp.Client, error) {
	client := &crp.Client{URL: cmp.Or(c.url, os.Getenv(urlVariable)), Token: tokenFromEnvironment(c.token)}
	if err := checkGatewayURL(client.URL); client.URL != "" && err != nil {
		return nil, err
	}
	// A bearer would take the place of the certificate.
	needsToken := client.Token == nil && c.certFile == ""
	var listener *config.TLS
	if client.URL == "" || needsToken && a.hasConfig() {
		if !a.hasConfig() {
			return nil, withHint(fmt.Errorf("no gateway to call: %s does not exist", a.configPath), "give --url, set "+urlVariable+", or name a configuration with --config")
		}
		cfg, err := a.load()
		if err != nil {
			return nil, err
		}
		client.URL, listener = cmp.Or(client.URL, cfg.PublicURL), cfg.TLS
		if needsToken {
			client.Token = soleConsumerToken(cfg)
		}
	}
	if needsToken && client.Token == nil {
		return nil, withHint(errors.New("no consumer token"), "set "+tokenVariable+" or "+tokenFileVariable+", or give --cert-file and --key-file")
	}
	var err error
	client.HTTP, err = c.httpClient(listener)
	return client, err
}

func checkGatewayURL(address string) error {
	if u, err := url.Parse(address); err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return usagef("the gateway's URL must begin with http:// or https://")
	}
	return nil
}

func tokenFromEnvironment(given string) func(context.Context) (string, error) {
	if token := cmp.Or(given, os.Getenv(tokenVariable)); token != "" {
		return crp.StaticToken(token)
	}
	if path := os.Getenv(tokenFileVariable); path != "" {
		return crp.FileToken(path)
	}
	return nil
}

// soleConsumerToken returns nil unless exactly one consumer's token can be had here.
func soleConsumerToken(cfg *config.Config) func(context.Context) (string, error) {
	var tokens []string
	for _, consumer := range cfg.Consumers {
		if consumer.Token.IsZero() {
			continue
		}
		if token, err := cfg.Secrets.Resolve(consumer.Token); err == nil {
			tokens = append(tokens, token.Reveal())
		}
	}
	if len(tokens) != 1 {
		return nil
	}
	return crp.StaticToken(tokens[0])
}

// httpClient trusts --ca-file alone. Without it, it trusts the system's
// authorities and the certificate that the listener is configured with, if any.
func (c *connection) httpClient(listener *config.TLS) (*http.Client, error) {
	settings := &tls.Config{}
	switch {
	case c.caFile != "":
		pem, err := os.ReadFile(c.caFile)
		if err != nil {
			return nil, fmt.Errorf("--ca-file: %w", err)
		}
		if settings.RootCAs = x509.NewCertPool(); !settings.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("--ca-file: %s holds no PEM certificate", c.caFile)
		}
	case listener != nil:
		pem, err := os.ReadFile(listener.CertFile)
		if err == nil {
			settings.RootCAs, err = x509.SystemCertPool()
		}
		if err != nil {
			return nil, withHint(err, "give --ca-file")
		}
		settings.RootCAs.AppendCertsFromPEM(pem)
	}
	if c.certFile != "" {
		// Read for each connection, since a workload's certificate can be shorter-lived than its command.
		settings.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
			pair, err := tls.LoadX509KeyPair(c.certFile, c.keyFile)
			return &pair, err
		}
		if _, err := settings.GetClientCertificate(nil); err != nil {
			return nil, fmt.Errorf("the client certificate: %w", err)
		}
	}
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.TLSClientConfig = settings
	return &http.Client{Transport: transport, Timeout: gatewayTimeout}, nil
}

// advise adds what usually mends a failed call by a consumer.
func advise(err error) error {
	if refusal, ok := errors.AsType[*crp.Error](err); ok {
		switch {
		case refusal.Status == http.StatusUnauthorized && os.Getenv(tokenVariable) == "" && os.Getenv(tokenFileVariable) != "":
			return withHint(err, "the gateway knows no consumer by this token, or it has expired; check "+tokenFileVariable)
		case refusal.Status == http.StatusUnauthorized:
			return withHint(err, "the gateway knows no consumer by this token or certificate; check "+tokenVariable)
		case refusal.Status == http.StatusNotFound && refusal.Data.Name == "":
			return withHint(err, "--url and "+urlVariable+" take the base URL of the gateway's main listener, without /mcp")
		case refusal.Code == crp.RequireApproval:
			return withHint(err, "ask again with --wait, or once an operator has run `leasegate approval approve "+refusal.Data.ApprovalID+"`")
		}
	}
	if _, ok := errors.AsType[x509.UnknownAuthorityError](err); ok {
		return withHint(err, "give the gateway's CA with --ca-file")
	}
	if failed, ok := errors.AsType[*net.OpError](err); ok && failed.Op == "dial" {
		return withHint(err, "start the gateway with `leasegate serve`, or say where it is with --url")
	}
	return err
}

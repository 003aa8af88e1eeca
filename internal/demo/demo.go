// Package demo runs the real gateway beside a sample identity provider and API,
// all on loopback, and checks each step of the main job aloud.
package demo

import (
	"context"
	"crypto/rand"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/leasegate/leasegate/crp"
	"github.com/leasegate/leasegate/exchangers"
	"github.com/leasegate/leasegate/internal/config"
	"github.com/leasegate/leasegate/internal/gateway"
)

//go:embed leasegate.yaml
var configuration string

// Demo is a running gateway with its surroundings.
type Demo struct {
	out           io.Writer
	dir           string
	samples       *samples
	server        *http.Server
	gateway       *gateway.Gateway
	client        *crp.Client
	token         string
	operatorToken string
}

// Start brings everything up in a temporary folder, which Close removes.
func Start(kinds exchangers.Kinds, out io.Writer) (_ *Demo, err error) {
	d := &Demo{out: out, samples: newSamples(), token: rand.Text(), operatorToken: rand.Text()}
	d.server = &http.Server{Handler: d.samples.handler(), ReadHeaderTimeout: 10 * time.Second}
	if d.dir, err = os.MkdirTemp("", "leasegate-demo-"); err != nil {
		return nil, err
	}
	if err := d.start(kinds); err != nil {
		return nil, errors.Join(err, d.Close())
	}
	return d, nil
}

func (d *Demo) start(kinds exchangers.Kinds) error {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	go func() { _ = d.server.Serve(listener) }() // until Close

	for name, content := range map[string]string{
		"leasegate.yaml": strings.ReplaceAll(configuration, "SAMPLES", "http://"+listener.Addr().String()),
		"platform.token": d.token, "operator.token": d.operatorToken,
		"client.secret": d.samples.clientSecret, "api.key": d.samples.apiKey,
	} {
		if err := os.WriteFile(filepath.Join(d.dir, name), []byte(content), 0o600); err != nil {
			return err
		}
	}
	cfg, err := config.Load(d.configPath(), kinds)
	if err != nil {
		return err
	}
	if d.gateway, err = gateway.Start(cfg, gateway.Options{Logger: slog.New(slog.DiscardHandler)}); err != nil {
		return err
	}
	d.client = &crp.Client{URL: d.gateway.URL(), Token: crp.StaticToken(d.token)}
	fmt.Fprintf(d.out, "Gateway on %s, sample identity provider and API on http://%s\n\n", d.gateway.URL(), listener.Addr())
	return nil
}

func (d *Demo) configPath() string { return filepath.Join(d.dir, "leasegate.yaml") }

// Close stops everything and removes the folder.
func (d *Demo) Close() (err error) {
	if d.gateway != nil {
		err = d.gateway.Shutdown(context.Background())
	}
	return errors.Join(err, d.server.Close(), os.RemoveAll(d.dir))
}

// call makes a request as an agent would: with the URL and nothing else.
func call(ctx context.Context, method, url string) (status int, body string, err error) {
	request, err := http.NewRequestWithContext(ctx, method, url, nil)
	if err != nil {
		return 0, "", err
	}
	reply, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, "", err
	}
	defer reply.Body.Close()
	content, err := io.ReadAll(reply.Body)
	return reply.StatusCode, string(content), err
}

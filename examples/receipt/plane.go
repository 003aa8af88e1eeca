package main

import (
	"context"
	"crypto/rand"
	_ "embed"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/leasegate/leasegate/cmd"
	"github.com/leasegate/leasegate/crp"
	"github.com/leasegate/leasegate/exchangers/builtin"
	"github.com/leasegate/leasegate/internal/config"
	"github.com/leasegate/leasegate/internal/gateway"
)

//go:embed leasegate.yaml
var configuration string

// api is the upstream. It takes one key, and carelessly repeats it in its answer.
type api struct {
	key string

	mu   sync.Mutex
	seen []http.Header
}

func (a *api) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.seen = append(a.seen, r.Header.Clone())
	if r.Header.Get("X-Api-Key") != a.key {
		http.Error(w, "wrong key", http.StatusUnauthorized)
		return
	}
	fmt.Fprint(w, "healthy; asked with ", a.key)
}

func (a *api) requests() []http.Header {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.Clone(a.seen)
}

// plane is the control plane: a gateway with the API's key in its vault.
type plane struct {
	dir      string
	gateway  *gateway.Gateway
	client   *crp.Client
	shutdown func() error
}

func startPlane(ctx context.Context, dir string, upstream *httptest.Server, key string) (*plane, error) {
	p, token := &plane{dir: dir}, rand.Text()
	if err := os.Setenv("LEASEGATE_ADMIN_TOKEN", rand.Text()); err != nil {
		return nil, err
	}
	for name, content := range map[string]string{
		"leasegate.yaml": strings.Replace(configuration, "UPSTREAM", upstream.URL, 1),
		"consumer.token": token,
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
			return nil, err
		}
	}
	if _, err := p.leasegate(ctx, key, "secret", "set", "deploys"); err != nil {
		return nil, err
	}
	cfg, err := config.Load(filepath.Join(dir, "leasegate.yaml"), builtin.Kinds())
	if err != nil {
		return nil, err
	}
	if p.gateway, err = gateway.Start(cfg, gateway.Options{Logger: slog.New(slog.DiscardHandler)}); err != nil {
		return nil, err
	}
	p.client = &crp.Client{URL: p.gateway.URL(), Token: crp.StaticToken(token)}
	p.shutdown = sync.OnceValue(func() error { return p.gateway.Shutdown(ctx) })
	return p, nil
}

// leasegate runs a command as an operator would. When it fails, the error is what it said.
func (p *plane) leasegate(ctx context.Context, stdin string, args ...string) (string, error) {
	var stdout, stderr strings.Builder
	args = append(args, "--config", filepath.Join(p.dir, "leasegate.yaml"))
	if cmd.Run(ctx, builtin.Kinds(), args, strings.NewReader(stdin), &stdout, &stderr) != 0 {
		return "", errors.New(strings.TrimSpace(stderr.String()))
	}
	return stdout.String(), nil
}

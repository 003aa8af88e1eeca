package cmd

import (
	"context"
	"fmt"
	"io"
	"log"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/leasegate/leasegate/internal/config"
	"github.com/leasegate/leasegate/internal/gateway"
	"github.com/leasegate/leasegate/internal/harden"
	"github.com/leasegate/leasegate/internal/heap"
)

// configPoll is how often the configuration file is looked at for a change.
const configPoll = time.Second

func (a *app) serveCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "serve",
		Short: "Run the gateway",
		Long: `Run the gateway. It logs JSON to standard error.

SIGHUP, or a change to the file, reloads the configuration. SIGTERM drains, and
a second one stops at once.`,
		Example: "  leasegate serve --config /etc/leasegate/leasegate.yaml",
		Args:    cobra.NoArgs,
		RunE:    func(command *cobra.Command, _ []string) error { return a.serve(command.Context()) },
	}
}

func (a *app) serve(ctx context.Context) error {
	if err := harden.Process(); err != nil {
		return fmt.Errorf("protecting the process's memory: %w", err)
	}
	heap.Pace()
	log.SetOutput(io.Discard) // net/http quotes an upstream's stray bytes there, which could be a secret
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, syscall.SIGHUP, syscall.SIGTERM, os.Interrupt)
	defer signal.Stop(signals)

	file := config.Watch(a.configPath)
	cfg, err := a.load()
	if err != nil {
		return err
	}
	level := new(slog.LevelVar)
	logger := slog.New(slog.NewJSONHandler(a.stderr, &slog.HandlerOptions{Level: level}))
	g, err := gateway.Start(cfg, gateway.Options{Logger: logger, Stdout: a.stdout})
	if err != nil {
		return err
	}
	announce := func(event string, cfg *config.Config) {
		_ = level.UnmarshalText([]byte(cfg.Telemetry.LogLevel)) // the loader has checked it
		logger.Info(event, "url", g.URL(), "configHash", cfg.Hash)
		if err := cfg.CheckSecrets(); err != nil {
			logger.Error("some secrets cannot be read, so what needs them is refused", "error", err)
		}
	}
	reload := func() {
		if err := g.Reload(a.load); err != nil {
			logger.Error("keeping the old configuration", "error", err)
			return
		}
		announce("configuration reloaded", g.Broker().Config())
	}
	announce("serving", cfg)

	poll := time.NewTicker(configPoll)
	defer poll.Stop()
	for {
		select {
		case <-poll.C:
			if file.Changed() {
				reload()
			}
			continue
		case received := <-signals:
			if received == syscall.SIGHUP {
				file = config.Watch(a.configPath)
				reload()
				continue
			}
		case err = <-g.Failed():
		case <-ctx.Done():
		}
		logger.Info("draining")
		hurry, stop := signal.NotifyContext(context.WithoutCancel(ctx), syscall.SIGTERM, os.Interrupt)
		defer stop()
		if stopping := g.Shutdown(hurry); err == nil {
			err = stopping
		}
		return err
	}
}

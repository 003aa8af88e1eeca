// Package webhook announces new approvals, signed as Standard Webhooks says.
//
// An announcement is a courtesy: it never holds up the request that caused it, and
// one that is lost leaves the approval waiting in the console all the same.
package webhook

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/leasegate/leasegate/broker"
	"github.com/leasegate/leasegate/internal/config"
	"github.com/leasegate/leasegate/internal/mask"
	"github.com/leasegate/leasegate/internal/wait"
	"github.com/leasegate/leasegate/secret"
)

const (
	queueLength = 256
	senders     = 4
	attempts    = 4
	// firstPause grows fourfold with each attempt.
	firstPause = time.Second
	patience   = 10 * time.Second
)

// Sender delivers announcements to the webhook of the configuration in force.
type Sender struct {
	config  func() *config.Config
	log     *slog.Logger
	queue   chan broker.Approval
	stop    context.CancelFunc
	workers sync.WaitGroup
}

// Start runs a sender until Close.
func Start(current func() *config.Config, log *slog.Logger) *Sender {
	ctx, stop := context.WithCancel(context.Background())
	s := &Sender{config: current, log: log, queue: make(chan broker.Approval, queueLength), stop: stop}
	for range senders {
		s.workers.Go(func() { s.work(ctx) })
	}
	return s
}

// Announce queues an approval, or drops it if the queue is full.
func (s *Sender) Announce(approval broker.Approval) {
	if s.config().Approvals.Webhook == nil {
		return
	}
	select {
	case s.queue <- approval:
	default:
		s.log.Warn("an approval was not announced", "approval", approval.ID, "error", "the webhook's queue is full")
	}
}

// Close abandons what has not been delivered.
func (s *Sender) Close() error {
	s.stop()
	s.workers.Wait()
	return nil
}

func (s *Sender) work(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case approval := <-s.queue:
			if err := s.deliver(ctx, approval); err != nil {
				s.log.Warn("an approval was not announced", "approval", approval.ID, "error", err)
			}
		}
	}
}

func (s *Sender) deliver(ctx context.Context, approval broker.Approval) error {
	for attempt, pause := 1, firstPause; ; attempt, pause = attempt+1, 4*pause {
		err := post(ctx, s.config(), approval)
		if status, answered := errors.AsType[statusError](err); err == nil || attempt == attempts || answered && !status.passing() {
			return err
		}
		if !wait.For(ctx, pause) {
			return err
		}
	}
}

type statusError int

func (s statusError) Error() string {
	return fmt.Sprintf("the webhook answered with status %d", int(s))
}

func (s statusError) passing() bool {
	return s >= http.StatusInternalServerError || s == http.StatusTooManyRequests || s == http.StatusRequestTimeout
}

type event struct {
	Type      string          `json:"type"`
	Timestamp time.Time       `json:"timestamp"`
	Data      broker.Approval `json:"data"`
}

func post(ctx context.Context, cfg *config.Config, approval broker.Approval) error {
	hook := cfg.Approvals.Webhook
	if hook == nil {
		return nil // a reload has removed it
	}
	request, err := newRequest(ctx, cfg, approval)
	if err != nil {
		return err
	}
	client := http.Client{
		// Announcements are rare, and a reload must leave no connection behind.
		Transport:     &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: &tls.Config{RootCAs: hook.RootCAs}, DisableKeepAlives: true},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Timeout:       patience,
	}
	reply, err := client.Do(request)
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return failed.Err // a webhook's URL is often a secret itself
	}
	if reply.Body.Close(); reply.StatusCode/100 != 2 {
		return statusError(reply.StatusCode)
	}
	return nil
}

func newRequest(ctx context.Context, cfg *config.Config, approval broker.Approval) (*http.Request, error) {
	body, err := mask.JSON(cfg, event{"approval.requested", approval.RequestedAt, approval})
	if err != nil {
		return nil, err
	}
	key, err := cfg.Secrets.Resolve(cfg.Approvals.Webhook.Secret)
	if err != nil {
		return nil, err
	}
	now := strconv.FormatInt(time.Now().Unix(), 10)
	signature, err := sign(key, approval.ID, now, body)
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, cfg.Approvals.Webhook.URL, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header = http.Header{
		"Content-Type": {"application/json"}, "Webhook-Id": {approval.ID}, "Webhook-Timestamp": {now}, "Webhook-Signature": {signature},
	}
	return request, nil
}

// sign takes a secret that begins with whsec_ as base64, and any other as it is.
func sign(key secret.Value, id, timestamp string, body []byte) (_ string, err error) {
	raw := []byte(key.Reveal())
	if encoded, ok := strings.CutPrefix(key.Reveal(), "whsec_"); ok {
		if raw, err = base64.StdEncoding.DecodeString(encoded); err != nil {
			return "", errors.New("the webhook's secret begins with whsec_, but the rest is not base64")
		}
	}
	mac := hmac.New(sha256.New, raw)
	fmt.Fprintf(mac, "%s.%s.%s", id, timestamp, body)
	return "v1," + base64.StdEncoding.EncodeToString(mac.Sum(nil)), nil
}

package cmd

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/leasegate/leasegate/internal/audit"
	"github.com/leasegate/leasegate/internal/duration"
	"github.com/leasegate/leasegate/lease"
)

// into sets an optional value when its flag is given.
func into[T any](target **T, parse func(string) (T, error)) func(string) error {
	return func(text string) error {
		value, err := parse(text)
		*target = &value
		return err
	}
}

func atLeast[T int | int64](least T) func(string) (T, error) {
	return func(text string) (T, error) {
		n, err := strconv.Atoi(text)
		if err != nil || T(n) < least {
			return 0, fmt.Errorf("must be a whole number, %d or more", least)
		}
		return T(n), nil
	}
}

// parseTTL also takes a bare number of seconds, as the protocol does.
func parseTTL(text string) (int64, error) {
	if seconds, err := atLeast[int64](1)(text); err == nil {
		return seconds, nil
	}
	ttl, err := duration.Parse(text)
	if err != nil || ttl < time.Second {
		return 0, errors.New("must be a second or more, as in 90s, 1h or 1d")
	}
	return int64(ttl / time.Second), nil
}

func jsonObjectFlag(name, text string) (map[string]json.RawMessage, error) {
	members := map[string]json.RawMessage{}
	if text != "" && (json.Unmarshal([]byte(text), &members) != nil || members == nil) {
		return nil, usagef("--%s must be a JSON object", name)
	}
	return members, nil
}

// setAttribute takes the value as it is, where pflag's own map would split it at commas.
func setAttribute(attributes *map[string]string) func(string) error {
	return func(text string) error {
		name, value, ok := strings.Cut(text, "=")
		if !ok || name == "" {
			return errors.New("must be NAME=VALUE")
		}
		if *attributes == nil {
			*attributes = map[string]string{}
		}
		(*attributes)[name] = value
		return nil
	}
}

func setMoment(moment *time.Time) func(string) error {
	return func(text string) error {
		if fromNow, err := duration.Parse(text); err == nil {
			*moment = time.Now().Add(fromNow).UTC()
		} else if *moment, err = time.Parse(time.RFC3339, text); err != nil {
			return errors.New("must be a duration such as 24h or 7d, or a time such as 2030-01-01T09:00:00Z")
		}
		return nil
	}
}

var fingerprintPattern = regexp.MustCompile(fmt.Sprintf(`^[0-9a-f]{%d}$`, lease.FingerprintLength))

// parseFingerprint also takes a lease's ID, and lets nothing that may be one leave the process.
func parseFingerprint(text string) (string, error) {
	if id := lease.ID(text); id.WellFormed() {
		return id.String(), nil
	}
	if text = strings.ToLower(text); !fingerprintPattern.MatchString(text) {
		return "", usagef("a lease must be named by its fingerprint of %d hexadecimal digits, or by its whole ID", lease.FingerprintLength)
	}
	return text, nil
}

func auditEventNames() string { return strings.Trim(fmt.Sprint(audit.Events()), "[]") }

func addAuditEvents(events *[]audit.Event) func(string) error {
	return func(text string) error {
		for name := range strings.SplitSeq(text, ",") {
			if !slices.Contains(audit.Events(), audit.Event(name)) {
				return errors.New("must be among: " + auditEventNames())
			}
			*events = append(*events, audit.Event(name))
		}
		return nil
	}
}

func setSince(since *time.Time) func(string) error {
	return func(text string) (err error) {
		if ago, err := duration.Parse(text); err == nil {
			*since = time.Now().Add(-ago.Abs())
			return nil
		}
		for _, layout := range []string{time.RFC3339, time.DateOnly} {
			if *since, err = time.Parse(layout, text); err == nil {
				return nil
			}
		}
		return errors.New("must be a duration such as 24h or 7d, a date such as 2030-01-01, or a time such as 2030-01-01T09:00:00Z")
	}
}

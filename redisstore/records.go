package redisstore

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/leasegate/leasegate/lease"
)

var (
	swapScript       = newScript(ifRoom, "mark", "swap")
	urgentSwapScript = newScript(always, "mark", "swap")

	globEscaper = strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`)
)

// Record implements [lease.Records].
func (s *Store) Record(ctx context.Context, name string) ([]byte, error) {
	read := readScript.marked(shardOf(name), []string{recordKey(name)})
	if err := s.read(ctx, read); err != nil {
		return nil, err
	}
	if value, ok := at[string](read.reply.list(1), 0); ok {
		return []byte(value), nil
	}
	return nil, nil
}

// Swap implements [lease.Records]. Durable writes and deletions go through even
// when Redis is out of memory.
func (s *Store) Swap(ctx context.Context, w lease.Write) error {
	script := swapScript
	if w.Durable || w.New == nil {
		script = urgentSwapScript
	}
	var lives int64
	if !w.ExpiresAt.IsZero() {
		now := s.Now()
		if lives = lifetime(now, w.ExpiresAt); !w.ExpiresAt.After(now) {
			w.New = nil
		}
	}
	swap := script.marked(shardOf(w.Name), []string{recordKey(w.Name)}, optional(w.Old), optional(w.New), lives, w.Durable)
	swap.durable = w.Durable
	return s.runMarked(ctx, swap)
}

// optional lets a script tell no value from an empty one.
func optional(value []byte) string {
	if value == nil {
		return ""
	}
	return "=" + string(value)
}

// RecordNames implements [lease.Records]. It can miss a record whose slot moves
// between a cluster's nodes meanwhile.
func (s *Store) RecordNames(ctx context.Context, kind string) ([]string, error) {
	if err := s.Ready(); err != nil {
		return nil, err
	}
	primaries, err := s.servers.shards(ctx)
	if err != nil {
		return nil, fmt.Errorf("redis: %w", err)
	}
	var names []string
	for primary := range primaries {
		keys, err := scan(ctx, primary, "leasegate:{??}:record:"+globEscaper.Replace(kind)+":*")
		if err != nil {
			return nil, fmt.Errorf("redis: %w", err)
		}
		for _, key := range keys {
			_, name, _ := strings.Cut(key, ":record:")
			names = append(names, name)
		}
	}
	if err := s.history.check(ctx); err != nil {
		return nil, fmt.Errorf("redis: %w", err)
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}

func scan(ctx context.Context, server *redis.Client, pattern string) (keys []string, err error) {
	for position := uint64(0); ; {
		var page []string
		ctx, cancel := context.WithTimeout(ctx, patience)
		page, position, err = server.Scan(ctx, position, pattern, 2000).Result()
		cancel()
		if keys = append(keys, page...); err != nil || position == 0 {
			return keys, err
		}
	}
}

package redisstore

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"
)

// Severity is how much a finding matters.
type Severity int

// The severities, from least to most.
const (
	// OK needs no change.
	OK Severity = iota
	// Warning means that the store works, but some failure costs more than it need.
	Warning
	// Fatal means that the store cannot work, or cannot keep its promises.
	Fatal
)

// Finding is a judgement of one setting.
type Finding struct {
	Setting, Value string
	// Advice is empty when the setting is OK.
	Advice   string
	Severity Severity
}

// Check judges the settings of every primary, and writes nothing. What several
// primaries have in common is reported once.
func Check(ctx context.Context, o Options) (findings []Finding, err error) {
	s, err := o.connect(nil)
	if err != nil {
		return nil, err
	}
	defer s.client.Close()
	primaries, err := s.shards(ctx)
	if err != nil {
		return nil, fmt.Errorf("redis: %w", err)
	}
	byAddress := func(a, b *redis.Client) int { return strings.Compare(a.Options().Addr, b.Options().Addr) }
	for _, primary := range slices.SortedFunc(maps.Keys(primaries), byAddress) {
		text, err := primary.Info(ctx).Result()
		if err != nil {
			return nil, fmt.Errorf("redis: %w", err)
		}
		// Only CONFIG tells this. Where it is blocked, the finding says less.
		fsync := primary.ConfigGet(ctx, "appendfsync").Val()["appendfsync"]
		server := parseInfo(text)
		for _, f := range []Finding{judgeVersion(server), judgePersistence(server, fsync), judgeEviction(server), judgeReplicas(server)} {
			if !slices.Contains(findings, f) {
				findings = append(findings, f)
			}
		}
	}
	return findings, nil
}

func (f Finding) with(severity Severity, advice string) Finding {
	f.Severity, f.Advice = severity, advice
	return f
}

func judgeVersion(server info) Finding {
	f := Finding{Setting: "version", Value: "Redis " + server["redis_version"]}
	if valkey := server["valkey_version"]; valkey != "" {
		f.Value = "Valkey " + valkey
	}
	if !server.atLeast(7, 0) {
		return f.with(Fatal, "use Redis 7.0 or later, or Valkey")
	}
	return f
}

func judgePersistence(server info, fsync string) Finding {
	f := Finding{Setting: "persistence", Value: "appendonly yes"}
	if fsync != "" {
		f.Value += ", appendfsync " + fsync
	}
	switch {
	case !server.logged():
		f.Value = "appendonly no"
		return f.with(Warning, "set appendonly yes: without it, a restart of Redis voids every lease and loses recent records")
	case server["aof_last_write_status"] == "err":
		return f.with(Fatal, "Redis cannot write its append-only file; see its log")
	case fsync == "always":
		return f
	case !server.canWaitForDisk():
		return f.with(Warning, "set appendfsync always, or use Redis 7.2 or later: a power cut can undo the latest revocations")
	case fsync == "no":
		return f.with(Fatal, "set appendfsync always or everysec: revocations wait for an fsync, and none would come")
	case fsync == "everysec":
		return f.with(Warning, "each revocation waits up to a second for the next fsync; appendfsync always avoids that")
	}
	return f
}

func judgeEviction(server info) Finding {
	f := Finding{Setting: "maxmemory-policy", Value: server["maxmemory_policy"]}
	const advice = "set maxmemory-policy noeviction: an evicted key can lift a quarantine or undo a revocation"
	switch {
	case f.Value == "noeviction":
		return f
	case f.Value == "" || server["maxmemory"] == "0":
		return f.with(Warning, advice)
	}
	return f.with(Fatal, advice)
}

func judgeReplicas(server info) Finding {
	f := Finding{Setting: "replicas", Value: strconv.Itoa(server.onlineReplicas())}
	switch {
	case server.isReplica():
		return Finding{Setting: "role", Value: "replica"}.with(Fatal, "give the address of the primary")
	case server.onlineReplicas() == 0:
		return f.with(Warning, "add a replica: while this server is down, every request is refused")
	case server["min_slaves_good_slaves"] == "":
		return f.with(Warning, "set min-replicas-to-write 1: a primary that is cut off otherwise goes on serving beside its successor")
	}
	return f
}

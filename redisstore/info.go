package redisstore

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"
)

// info is what a server says of itself. Hosted Redis often blocks CONFIG, so
// nothing here rests on that.
type info map[string]string

// readInfo asks for each section by itself, in one round trip.
func readInfo(ctx context.Context, server redis.Cmdable, sections ...string) (info, error) {
	pipe := server.Pipeline()
	answers := make([]*redis.StringCmd, len(sections))
	for i, section := range sections {
		answers[i] = pipe.Info(ctx, section)
	}
	if _, err := pipe.Exec(ctx); err != nil {
		return nil, err
	}
	var text strings.Builder
	for _, answer := range answers {
		text.WriteString(answer.Val())
	}
	return parseInfo(text.String()), nil
}

func parseInfo(text string) info {
	fields := info{}
	for line := range strings.Lines(text) {
		if name, value, ok := strings.Cut(strings.TrimSpace(line), ":"); ok {
			fields[name] = value
		}
	}
	return fields
}

func (i info) number(name string) int64 {
	n, _ := strconv.ParseInt(i[name], 10, 64)
	return n
}

func (i info) logged() bool     { return i["aof_enabled"] == "1" }
func (i info) isReplica() bool  { return i["role"] == "slave" }
func (i info) isSentinel() bool { return i["sentinel_masters"] != "" }
func (i info) inCluster() bool  { return i["cluster_enabled"] == "1" }

// wasReplica reports whether this process has ever taken data from a primary.
func (i info) wasReplica() bool { return i.number("total_net_repl_input_bytes") > 0 }

// formerReplID names the history that a promoted server continues, if any.
func (i info) formerReplID() string {
	if strings.Trim(i["master_replid2"], "0") == "" {
		return ""
	}
	return i["master_replid2"]
}

func (i info) origin() origin { return origin{i["run_id"], i["master_replid"], i.logged()} }

func (i info) onlineReplicas() (online int) {
	for n := range i.number("connected_slaves") {
		if strings.Contains(i[fmt.Sprint("slave", n)], "state=online") {
			online++
		}
	}
	return online
}

// atLeast compares versions of Redis. Valkey gives the one that it is compatible with.
func (i info) atLeast(major, minor int) bool {
	var hasMajor, hasMinor int
	_, _ = fmt.Sscanf(i["redis_version"], "%d.%d", &hasMajor, &hasMinor) // unreadable is oldest
	return hasMajor > major || hasMajor == major && hasMinor >= minor
}

func (i info) canWaitForDisk() bool { return i.atLeast(7, 2) }

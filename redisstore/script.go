package redisstore

import (
	"embed"
	"errors"
	"fmt"
	"regexp"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/leasegate/leasegate/lease"
)

//go:embed lua/*.lua
var luaFiles embed.FS

var luaComment = regexp.MustCompile(`(?m)\s*-- .*$`)

// A script's first line says whether it runs when Redis is out of memory. None is
// declared read-only, so a demoted primary refuses reads as well as writes.
const (
	ifRoom = "#!lua\n"
	always = "#!lua flags=allow-oom\n"
)

// script is Lua that answers with a list: a status, and then its values.
type script struct{ source, sha string }

func newScript(shebang string, files ...string) *script {
	source := shebang
	for _, name := range files {
		text, err := luaFiles.ReadFile("lua/" + name + ".lua")
		if err != nil {
			panic(err)
		}
		source += luaComment.ReplaceAllString(string(text), "")
	}
	return &script{source, redis.NewScript(source).Hash()}
}

// step is one run of a script, on keys of one slot.
type step struct {
	script *script
	keys   []string
	args   []any
	// durable steps wait for replicas and the disk.
	durable bool
	// spelled steps carry their source, because the server has not got it.
	spelled bool

	reply reply
	err   error
}

func (s *script) step(keys []string, args ...any) *step {
	return &step{script: s, keys: keys, args: args}
}

func (s *step) command() []any {
	words := append(make([]any, 0, 3+len(s.keys)+len(s.args)), "evalsha", s.script.sha, len(s.keys))
	if s.spelled {
		words[0], words[1] = "eval", s.script.source
	}
	for _, key := range s.keys {
		words = append(words, key)
	}
	return append(words, s.args...)
}

// What the fleet's scripts can come to.
var (
	errStale     = errors.New("the store's epoch has ended")
	errBackwards = errors.New("the stream of notices ran backwards")
	errUnheard   = errors.New("a replica has not heard the notice")
)

// outcome is the step's failure, or else what its status means.
func (s *step) outcome() error {
	if s.reply == nil {
		return fmt.Errorf("redis: %w", s.err)
	}
	switch status := s.reply.text(0); status {
	case "ok":
		return s.err
	case "gone":
		return lease.ErrGone
	case "conflict":
		return lease.ErrConflict
	case "used up":
		return lease.ErrUsedUp
	case string(lease.RateCap), string(lease.ConcurrencyCap), string(lease.RollCap):
		return &lease.FullError{Cap: lease.Cap(status), RetryAfter: time.Duration(s.reply.number(1)) * time.Millisecond}
	case "stale":
		return errStale
	case "backwards":
		return errBackwards
	case "unheard":
		return errUnheard
	default:
		return errors.New("redis: a script gave an unknown answer")
	}
}

func firstFailure(steps []*step) error {
	for _, s := range steps {
		if err := s.outcome(); err != nil {
			return err
		}
	}
	return nil
}

// reply is a list from Redis. What is missing or of another type reads as zero.
type reply []any

func at[T any](r reply, i int) (value T, ok bool) {
	if i < len(r) {
		value, ok = r[i].(T)
	}
	return value, ok
}

func (r reply) text(i int) string  { value, _ := at[string](r, i); return value }
func (r reply) number(i int) int64 { value, _ := at[int64](r, i); return value }
func (r reply) list(i int) reply   { value, _ := at[[]any](r, i); return value }

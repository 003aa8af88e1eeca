package redisstore

import (
	"fmt"
	"hash/crc32"

	"github.com/leasegate/leasegate/lease"
)

// shard numbers a hash tag. Leases, records and rolls spread over the first 256,
// and the last holds the fleet's own keys.
type shard int

const (
	fleetShard shard = 256
	shardCount       = fleetShard + 1
)

// prefixes begin every key. Redis heeds only the first braces of a key, so no
// name that follows can choose a slot.
var prefixes = func() (p [shardCount]string) {
	for s := range fleetShard {
		p[s] = fmt.Sprintf("leasegate:{%02x}:", int(s))
	}
	p[fleetShard] = "leasegate:{fleet}:"
	return p
}()

var (
	fleetKey  = fleetShard.key("state")
	streamKey = fleetShard.key("notices")
)

func (s shard) key(rest string) string { return prefixes[s] + rest }
func (s shard) markKey() string        { return s.key("mark") }

func shardOf(name string) shard { return shard(byte(crc32.ChecksumIEEE([]byte(name)))) }

func recordKey(name string) string { return prefixes[shardOf(name)] + "record:" + name }
func rollKey(name string) string   { return prefixes[shardOf(name)] + "roll:" + name }

// leaseKeys names what Redis holds of one lease. The scripts that walk a tree
// spell these names too.
type leaseKeys struct {
	shard shard
	hex   string
}

func keysOf(key lease.Key) leaseKeys { return leaseKeys{shard(key.Shard()), key.String()} }

func (k leaseKeys) lease() string    { return prefixes[k.shard] + "lease:" + k.hex }
func (k leaseKeys) meter() string    { return prefixes[k.shard] + "meter:" + k.hex }
func (k leaseKeys) slots() string    { return prefixes[k.shard] + "slots:" + k.hex }
func (k leaseKeys) children() string { return prefixes[k.shard] + "children:" + k.hex }

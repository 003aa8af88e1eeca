// Package redisstore keeps a fleet's state in Redis 7.0 or later, or in Valkey: one
// server, a Sentinel group or a cluster.
//
// # Invariants
//
// Redis holds only sealed bytes, names and counts. Every step is one script over
// one hash slot, and a delegation tree lies in one slot. A step is sent again only
// when Redis has said that it did not run, so nothing is spent twice. While Redis
// is down a call fails within about a second, and at once when that is known.
//
// A replica is fresh for one second from the start of its last completed read of
// the stream of notices. [Store.Publish] returns when every registered replica has
// acknowledged, or when that second has passed.
//
// Time is Redis's. The fleet counts how far that is set back, by the monotonic clocks
// of its replicas, and [Store.Lag] tells any replica, also one that starts later.
//
// A revocation waits for every Redis replica that is online, and on Redis 7.2 or
// later for the append-only file.
//
// The epoch ends when a primary may have gone back in time. Each shard has a mark
// that names the epoch and the server that held it, and counts its durable writes.
// A new connection is used only after its server's marks have been judged against
// INFO and against the counts that this replica has witnessed, and each read of a
// lease or a record brings its mark along. A failover, or a restart from an
// append-only file, keeps the epoch only if a running replica finds nothing missing,
// or, for a restart, if the file ends with every replica having left.
//
// # Outside the promise
//
// A revocation can be undone, or go unheard, in these cases:
//
//   - Two primaries serve at once, and replicas of the gateway use both, until the
//     old one steps down or its clients are redirected. In a partition,
//     min-replicas-to-write bounds that time.
//   - Redis loses a revocation in a failover or a restart, and the replica that
//     judges it never heard of that revocation. The epoch then ends only when one
//     that did hear reconnects.
//   - Redis restarts from an old append-only file while no replica is running, and
//     the copy was made while none was running either, or is of a cluster node other
//     than the one with the fleet's keys.
//   - A proxy hides a restart or a failover, by keeping connections open, for up to
//     a second; or for good, if INFO does not show it. Witnessed counts still apply.
//   - Single keys are evicted, deleted or written back.
//   - A replica's machine is suspended, and its monotonic clock with it: on waking
//     it may trust its cache for the rest of its second.
//
// Only revocations and durable writes are waited for. A failover or a crash that
// keeps the epoch may still lose the latest leases and spends.
package redisstore

package redisstore

import "slices"

// Why an epoch ends.
const (
	lostKeys     = "keys are missing, as after FLUSHALL, eviction or a restart without persistence"
	lostEpoch    = "it holds an earlier epoch"
	lostWrites   = "it lacks a revocation or another durable write"
	lostSnapshot = "it restarted without an append-only file"
	lostLog      = "it restarted from an append-only file that lacks later writes"
	lostLineage  = "its primary does not descend from the last one"
	// unwitnessed may be no loss at all, but only a replica that was there can say.
	unwitnessed = "it restarted or failed over, and no running replica can confirm that nothing was lost"
)

// fleetState is the fleet's hash, as lua/fleet.lua describes it.
type fleetState struct {
	epoch, head int64
	settled     bool
	// attended means that a replica was running when the state was last written.
	attended bool
}

// judge says how Redis may have gone back in time, or "" if it has not.
func judge(state fleetState, holders []holder, seen *testimony) (loss string) {
	witness := seen.epoch == state.epoch
	switch {
	case state.epoch < seen.epoch:
		return lostEpoch
	case !witness:
		seen = new(testimony)
	case seen.doubted != nil:
		return *seen.doubted
	case state.head < seen.head:
		return errBackwards.Error()
	}
	for _, h := range holders {
		switch {
		case h.any(func(m mark) bool { return m.epoch != state.epoch }):
			return lostKeys
		case h.any(func(m mark) bool { return m.writes < seen.writes[m.shard] }):
			return lostWrites
		}
		if found := h.judgeDescent(state, seen, witness); found == unwitnessed {
			loss = found
		} else if found != "" {
			return found
		}
	}
	return loss
}

// judgeDescent asks how the marks came to be on this server.
func (h holder) judgeDescent(state fleetState, seen *testimony, witness bool) (loss string) {
	now, former := h.info.origin(), h.info.formerReplID()
	switch {
	case h.any(func(m mark) bool { return m.origin.run == now.run && (m.origin.replID == now.replID || former == "") }):
		// The same process. Its replication ID changes when a first replica attaches.
		return ""

	case h.info.wasReplica():
		if !h.any(func(m mark) bool { return m.origin.replID == former }) {
			return lostLineage
		}
		if !witness {
			return unwitnessed
		}
		return ""

	case now.logged && h.any(func(m mark) bool { return m.origin.logged }):
		if h.any(func(m mark) bool { return m.beats < seen.beats[m.shard] }) {
			return lostLog
		}
		// A log that ends with every replica having left was not cut short under them.
		if !witness && state.attended {
			return unwitnessed
		}
		return ""

	case h.info.inCluster() && !now.logged && h.info["rdb_last_load_keys_loaded"] == "0":
		// It started empty, so it was handed its slots by a running node.
		return ""
	}
	return lostSnapshot
}

func (h holder) any(holds func(mark) bool) bool { return slices.ContainsFunc(h.marks, holds) }

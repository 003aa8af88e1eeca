package fleettest

import (
	"fmt"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"
)

// maxNodes bounds the leases of one tree, so that a set of them fits in a word.
const maxNodes = 32

// node is a lease, as the model knows it.
type node struct {
	id     int
	parent *node
	uses   int // zero in a tree without limits
}

type nodeSet uint32

func (n *node) alone() nodeSet { return 1 << n.id }

// lineage is the lease and its ancestors.
func (n *node) lineage() (set nodeSet) {
	for ; n != nil; n = n.parent {
		set |= n.alone()
	}
	return set
}

type (
	verb    string
	outcome string
)

const (
	grant  verb = "grant" // crp/use, for a root or for a child
	spend  verb = "spend"
	revoke verb = "revoke"
	// confirm is the moment at which a revocation returns.
	confirm verb = "confirm"

	done    outcome = "done"
	revoked outcome = "revoked"
	usedUp  outcome = "used up"
	// unknown is a 503, a broken connection, or a request that was cut short.
	unknown outcome = "unknown"
)

// event is one call and its answer.
type event struct {
	verb    verb
	node    *node
	outcome outcome
	// affected is what a revocation says that it ended.
	affected   nodeSet
	began, end int64
}

func (e event) String() string {
	return fmt.Sprintf("[%d, %d] %s %d (lineage %b, uses %d): %s, affected %b", e.began, e.end, e.verb, e.node.id, e.node.lineage(), e.node.uses, e.outcome, e.affected)
}

// tree is the specification: what a single gateway would know of one delegation tree.
//
// A revocation takes effect at one instant for grants and for metered requests.
// An unmetered request is answered from a cache, so between that instant and the
// revocation's return one replica may admit it while another refuses.
type tree struct {
	// below holds each granted lease with its descendants.
	below              [maxNodes]nodeSet
	revoked, confirmed nodeSet
	// doubtful counts requests that may have spent a use, or have spent it and given it back.
	used, doubtful [maxNodes]int16
}

// step returns the tree after an event, and whether the event can happen in it.
func (t tree) step(e event) (tree, bool) {
	n := e.node
	live := t.revoked&n.lineage() == 0
	switch {
	case e.outcome == revoked:
		return t, !live
	case e.verb == grant && e.outcome == unknown: // nobody has its ID
		return t, true
	case e.verb == grant:
		for above := n; above != nil; above = above.parent {
			t.below[above.id] |= n.alone()
		}
		return t, live
	case e.verb == revoke:
		ended := t.below[n.id] &^ t.revoked
		t.revoked |= ended
		return t, !live || e.outcome == unknown || e.affected == ended
	case e.verb == confirm:
		t.confirmed |= n.alone()
		return t, true
	case n.uses == 0:
		return t, e.outcome == unknown || e.outcome == done && t.confirmed&n.lineage() == 0
	}

	room, perhapsFull := true, false
	for ; n != nil; n = n.parent {
		room = room && int(t.used[n.id]) < n.uses
		perhapsFull = perhapsFull || int(t.used[n.id]+t.doubtful[n.id]) >= n.uses
		switch e.outcome {
		case done:
			t.used[n.id]++
		case unknown:
			t.doubtful[n.id]++
		}
	}
	return t, e.outcome == unknown || live && (e.outcome == done && room || e.outcome == usedUp && perhapsFull)
}

var model = porcupine.Model{
	Init: func() any { return tree{} },
	Step: func(state, input, _ any) (bool, any) {
		next, possible := state.(tree).step(input.(event))
		return possible, next
	},
}

func check(history []event) porcupine.CheckResult {
	var operations []porcupine.Operation
	add := func(e event) {
		operations = append(operations, porcupine.Operation{Input: e, Call: e.began, Return: e.end})
	}
	for _, e := range history {
		switch {
		case e.verb == revoke && e.outcome == done:
			add(event{verb: confirm, node: e.node, outcome: done, began: e.end, end: e.end})
		case e.verb == revoke && e.outcome == unknown:
			e.end = math.MaxInt64 // it may take effect at any later time, or never
		case e.outcome == unknown:
			e.end = e.began // it only widens what may follow, so the earliest place serves for all
		}
		add(e)
	}
	return porcupine.CheckOperationsTimeout(model, operations, 2*time.Minute)
}

func TestTheModelTellsGoodHistoriesFromBad(t *testing.T) {
	root, plain := &node{uses: 2}, &node{}
	child, plainChild := &node{id: 1, parent: root, uses: 2}, &node{id: 1, parent: plain}
	at := func(began, end int64, v verb, n *node, o outcome) event {
		return event{verb: v, node: n, outcome: o, affected: 0b11, began: began, end: end}
	}
	for name, c := range map[string]struct {
		history []event
		legal   bool
	}{
		"admitted after a revocation":           {[]event{at(3, 4, revoke, root, done), at(5, 6, spend, child, done)}, false},
		"admitted from a cache after one":       {[]event{at(3, 4, revoke, plain, done), at(5, 6, spend, plainChild, done)}, false},
		"admitted during one":                   {[]event{at(3, 9, revoke, root, done), at(5, 6, spend, child, done)}, true},
		"metered, and refused then admitted":    {[]event{at(3, 9, revoke, root, done), at(4, 5, spend, child, revoked), at(6, 7, spend, child, done)}, false},
		"unmetered, and refused then admitted":  {[]event{at(3, 9, revoke, plain, done), at(4, 5, spend, plain, revoked), at(6, 7, spend, plain, done)}, true},
		"refused for no reason":                 {[]event{at(3, 4, spend, plain, revoked)}, false},
		"a child granted after a revocation":    {[]event{at(3, 4, revoke, root, done), at(5, 6, grant, &node{id: 2, parent: child}, done)}, false},
		"a child that a revocation left out":    {[]event{at(3, 6, revoke, root, done), at(4, 5, grant, &node{id: 2, parent: child}, done)}, false},
		"a budget multiplied":                   {[]event{at(3, 9, spend, root, done), at(3, 9, spend, child, done), at(3, 9, spend, child, done)}, false},
		"a use lost":                            {[]event{at(3, 4, spend, root, done), at(5, 6, spend, child, usedUp)}, false},
		"a use lost with its answer":            {[]event{at(3, 4, spend, root, done), at(3, 4, spend, root, unknown), at(5, 6, spend, child, usedUp)}, true},
		"an unanswered revocation, taking hold": {[]event{at(3, 4, revoke, root, unknown), at(5, 6, spend, child, done), at(7, 8, spend, child, revoked)}, true},
		"an unanswered revocation, undone":      {[]event{at(3, 4, revoke, root, unknown), at(5, 6, spend, child, revoked), at(7, 8, spend, child, done)}, false},
	} {
		granted := []event{at(0, 0, grant, root, done), at(1, 1, grant, child, done)}
		if legal := check(slices.Concat(granted, c.history)) == porcupine.Ok; legal != c.legal {
			t.Errorf("%s: legal is %v", name, legal)
		}
	}
}

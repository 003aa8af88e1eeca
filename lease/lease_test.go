package lease_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/leasegate/leasegate/lease"
)

func ExampleLease_Child() {
	now := time.Now()
	parent := &lease.Lease{ID: lease.NewID(), ExpiresAt: now.Add(time.Minute), Terms: lease.Terms{
		Service: "crm", Scopes: []string{"read", "write"}, Limits: lease.Limits{Uses: 10}, MaxDepth: 1,
	}}
	child, _ := parent.Child(lease.Terms{Scopes: []string{"read"}, MaxDepth: 5}, now, time.Hour)
	fmt.Println(child.Terms.Scopes, child.Terms.Limits.Uses, child.Lifetime())

	_, err := child.Child(lease.Terms{MaxDepth: 5}, now, time.Hour)
	fmt.Println(errors.Is(err, lease.ErrTooDeep))
	// Output:
	// [read] 10 1m0s
	// true
}

func TestAChildSharesItsParentsShard(t *testing.T) {
	parent := &lease.Lease{ID: lease.NewID(), Terms: lease.Terms{MaxDepth: 1}}
	for range 20 {
		child, err := parent.Child(lease.Terms{MaxDepth: 1}, time.Now(), time.Minute)
		if err != nil || child.ID.Key().Shard() != parent.ID.Key().Shard() || !child.ID.WellFormed() {
			t.Fatalf("%v, %v", child, err)
		}
	}
}

func TestAnIDPrintsAsItsFingerprint(t *testing.T) {
	l := lease.Lease{ID: lease.NewID()}
	encoded, err := json.Marshal(l)
	shown := fmt.Sprintf("%v %s %s", l, l.ID, encoded)
	if err != nil || strings.Contains(shown, lease.IDPrefix) || !strings.Contains(shown, l.ID.Key().Fingerprint()) {
		t.Errorf("%s, %v", shown, err)
	}
}

func TestPattern(t *testing.T) {
	const guid = "0f8fad5b-d9cb-469f-a165-70867728950e"
	for _, c := range []struct {
		pattern lease.Pattern
		name    string
		want    bool
	}{
		{"a", "a", true}, {"a", "ab", false}, {"a", "A", false}, {"*", "", true}, {"a*", "a/b", true},
		{"a*a", "a", false}, {"a*b*c", "abbc", true}, {"a*b*c", "acb", false}, {"a.c", "abc", false},
		{"0F8FAD5B-*", guid, true}, {guid, strings.ToUpper(guid), true},
	} {
		if got := c.pattern.Match(c.name); got != c.want {
			t.Errorf("%q on %q: got %v", c.pattern, c.name, got)
		}
	}
}

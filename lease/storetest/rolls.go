package storetest

import (
	"fmt"
	"net/url"
	"slices"
	"time"

	"github.com/leasegate/leasegate/lease"
)

var never time.Time

func (s subject) page(roll, cursor string, limit int) (members []string, next string) {
	s.t.Helper()
	members, next, err := s.Members(s.t.Context(), roll, cursor, limit)
	s.is(err, nil)
	equal(s, "the cursor in a URL", url.QueryEscape(next), next)
	return members, next
}

func (s subject) count(rolls ...string) int {
	s.t.Helper()
	count, err := s.Count(s.t.Context(), rolls...)
	s.is(err, nil)
	return count
}

func (s subject) lists(roll string, want ...string) {
	s.t.Helper()
	equal(s, "count", s.count(roll), len(want))
	members, next := s.page(roll, "", max(len(want), 1))
	same(s, "members", members, want...)
	equal(s, "the last page's cursor", next, "")
}

var rollCases = map[string]func(subject){
	"members come in order of expiry and then of name": func(s subject) {
		ctx, roll, soon := s.t.Context(), lease.Roll{Name: unique("roll:{x}")}, s.Now().Add(time.Hour)
		for member, expiry := range map[string]time.Time{"a": never, "z": soon, "\x00": soon, "m": soon.Add(time.Second), "gone": soon.Add(-2 * time.Hour)} {
			s.is(s.Enroll(ctx, roll, member, expiry), nil)
		}
		s.lists(roll.Name, "\x00", "z", "m", "a")
		s.is(s.Enroll(ctx, roll, "a", soon), nil)
		s.is(s.Strike(ctx, roll.Name, "m", "absent"), nil)
		s.is(s.Strike(ctx, roll.Name), nil)
		s.lists(roll.Name, "\x00", "a", "z")
	},

	"pages miss nobody when members are struck between them": func(s subject) {
		roll, later := lease.Roll{Name: unique("roll:")}, s.Now().Add(time.Hour)
		var want, got []string
		for _, expiry := range []time.Time{later, never} {
			for i := range 10 {
				member := string([]byte{byte(i * 28)}) + fmt.Sprint(expiry.IsZero())
				s.is(s.Enroll(s.t.Context(), roll, member, expiry), nil)
				want = append(want, member)
			}
		}
		for page, next := s.page(roll.Name, "", 3); ; page, next = s.page(roll.Name, next, 3) {
			if got = append(got, page...); next == "" || len(got) > len(want) {
				break
			}
			if len(got)%2 == 0 {
				s.is(s.Strike(s.t.Context(), roll.Name, page[len(page)-1]), nil)
			}
		}
		same(s, "members", got, want...)
	},

	"a cursor that the store did not make is refused": func(s subject) {
		for _, cursor := range []string{"x", "not a cursor", "AAAAAAAAAAAAAAAAAAAAAAAA"} {
			_, _, err := s.Members(s.t.Context(), unique("roll:"), cursor, 10)
			s.is(err, lease.ErrConflict)
		}
	},

	"a cap counts only live members, and not one who moves": func(s subject) {
		ctx, roll := s.t.Context(), lease.Roll{Name: unique("roll:"), Cap: 1}
		s.is(s.Enroll(ctx, roll, "first", never), nil)
		s.full(s.Enroll(ctx, roll, "second", never), lease.RollCap)
		expiry := s.Now().Add(20 * time.Millisecond)
		s.is(s.Enroll(ctx, roll, "first", expiry), nil)
		s.awaitPast(expiry)
		s.is(s.Enroll(ctx, roll, "second", never), nil)
		s.lists(roll.Name, "second")
	},

	"rolls are counted together": func(s subject) {
		rolls := []lease.Roll{{Name: unique("roll:")}, {Name: unique("roll:")}}
		first := s.create(root, rolls...)
		s.create(root, rolls[0])
		equal(s, "count", s.count(rolls[0].Name, rolls[1].Name, unique("roll:")), 3)
		s.is(s.Strike(s.t.Context(), rolls[0].Name, slices.Repeat([]string{string(first.Key[:])}, 10000)...), nil)
		equal(s, "count", s.count(rolls[0].Name, rolls[1].Name), 2)
		equal(s, "count of no rolls", s.count(), 0)
	},
}

package broker_test

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/leasegate/leasegate/broker"
	"github.com/leasegate/leasegate/crp"
	"github.com/leasegate/leasegate/internal/authn/authntest"
	"github.com/leasegate/leasegate/internal/gatewaytest"
	"github.com/leasegate/leasegate/lease"
)

// laggingStore lists nothing, as a store whose rolls lag may, and lets a test in
// once before a standing is written.
type laggingStore struct {
	lease.Store
	before atomic.Pointer[func()]
}

func (*laggingStore) Members(context.Context, string, string, int) ([]string, string, error) {
	return nil, "", nil
}

func (s *laggingStore) Swap(ctx context.Context, w lease.Write) error {
	if strings.HasPrefix(w.Name, "standing:") {
		if before := s.before.Swap(nil); before != nil {
			(*before)()
		}
	}
	return s.Store.Swap(ctx, w)
}

func TestARenewalDoesNotUndoARacingRevocation(t *testing.T) {
	t.Parallel()
	var store laggingStore
	f := start(t, false, "", gatewaytest.WithStore(func(s lease.Store) lease.Store {
		store.Store = s
		return &store
	}))
	h := f.a.Use(t, withTTL(crm("ann"), 300))
	store.before.Store(new(func() {
		if _, err := f.a.Broker().RevokeAs(t.Context(), "ops", broker.Revocation{Agent: "ann"}); err != nil {
			t.Error(err)
		}
	}))
	refused(t, crp.LeaseNotFound, errOf(f.a.Client().Renew(t.Context(), renewal(h, 3000))))
	f.expect(t, h, 403, "lease_revoked")
}

func TestAnApprovalDoesNotCoverAnotherSubjectToken(t *testing.T) {
	t.Parallel()
	issuer := authntest.NewIssuer(t)
	more, _ := podsOf(t, issuer)
	f := start(t, false, more+"\n  - {effect: require_approval}")
	ctx, params := t.Context(), crp.UseParams{Service: "mail", SubjectToken: issuer.Token("ann")}
	ok(t, errOf(f.a.Broker().Decide(ctx, "ops", f.askApproval(t, params), broker.Approved)))
	renew := renewal(f.a.Use(t, params), 300)
	ok(t, errOf(f.a.Client().Renew(ctx, renew)))

	renew.SubjectToken = issuer.Token("ann", authntest.Claims{"scope": "everything"})
	id := refused(t, crp.RequireApproval, errOf(f.a.Client().Renew(ctx, renew))).Data.ApprovalID
	ok(t, errOf(f.a.Broker().Decide(ctx, "ops", id, broker.Approved)))
	ok(t, errOf(f.a.Client().Renew(ctx, renew)))
}

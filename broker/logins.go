package broker

import (
	"cmp"
	"context"
	"time"

	"github.com/leasegate/leasegate/broker/internal/records"
	"github.com/leasegate/leasegate/internal/audit"
	"github.com/leasegate/leasegate/lease"
)

// Login is a login that the whole fleet knows. It rests on its caller's standing
// as a lease does, so revoking the caller or its consumer ends it too.
type Login struct {
	// Data is the login method's own.
	Data      []byte    `cbor:"1,keyasint"`
	Consumer  string    `cbor:"2,keyasint"`
	Subject   string    `cbor:"3,keyasint"`
	ExpiresAt time.Time `cbor:"4,keyasint"`

	// The broker sets these.
	Epoch       uint64   `cbor:"5,keyasint"`
	Generations []uint64 `cbor:"6,keyasint"`
}

func (l *Login) caller() lease.Caller { return lease.Caller{Consumer: l.Consumer, Subject: l.Subject} }

func (l *Login) parties() []string {
	return []string{consumerParty(l.Consumer), callerParty(l.caller())}
}

func loginName(id string) string { return kindLogin + ":" + id }

// PutLogin stores a login, or replaces one. The id is stored as it is, so it must
// be a hash of the bearer, not the bearer. It is what [lease.Mandate.Login] names.
func (b *Broker) PutLogin(ctx context.Context, id string, login Login) error {
	login.Generations = nil
	for _, party := range login.parties() {
		s, err := b.standingUntil(ctx, party, b.now(), login.ExpiresAt)
		if err != nil {
			return err
		}
		login.Generations = append(login.Generations, s.Generation)
	}
	login.Epoch = b.store.Epoch()
	replaced := false
	_, err := records.Update(ctx, b.book, loginName(id), func(old *Login) (records.Write, error) {
		replaced, *old = old.Consumer != "", login
		return records.Write{ExpiresAt: login.ExpiresAt.Add(lease.Grace)}, nil
	})
	if err == nil && replaced {
		err = b.store.Publish(ctx, loginName(id))
	}
	return err
}

// Login returns a login, or nil if there is none or it has been revoked. One that
// has just expired is returned too, so that its holder can be told.
func (b *Broker) Login(ctx context.Context, id string) (*Login, error) {
	login, err := b.logins.Get(ctx, loginName(id))
	if login == nil || login.Epoch != b.store.Epoch() {
		return nil, err
	}
	for i, party := range login.parties() {
		if s, err := b.standingAt(ctx, party, login.Generations[i]); s == nil || s.Generation != login.Generations[i] {
			return nil, err
		}
	}
	return login, nil
}

// RevokeLogin ends a login and its leases on every replica.
func (b *Broker) RevokeLogin(ctx context.Context, id string) error {
	ctx = context.WithoutCancel(ctx)
	login, err := records.Read[Login](ctx, b.book, loginName(id))
	if login == nil {
		return err
	}
	// Its leases go first, so that a retry still finds the login. They go again
	// after it, for the sake of one that was granted in between.
	if err := b.endLeasesOf(ctx, loginParty(id)); err != nil {
		return err
	}
	_, err = records.Update(ctx, b.book, loginName(id), func(*Login) (records.Write, error) { return records.Write{Remove: true, Durable: true}, nil })
	err = cmp.Or(b.confirm(ctx, err, loginName(id)), b.endLeasesOf(ctx, loginParty(id)))
	record := &audit.Record{Event: audit.Login, Decision: "revoked", Party: &audit.Party{Consumer: login.Consumer, Subject: login.Subject}}
	_, err = b.cleanUp(ctx, LeaseFilter{Consumer: login.Consumer, Subject: login.Subject}, record, err)
	return err
}

// Mark notes fleet-wide that something single-use has been used, and reports whether
// this call was the first. Marks are lost with the store's epoch, so whatever they
// guard must be bound to [Broker.Epoch].
func (b *Broker) Mark(ctx context.Context, id string, until time.Time) (first bool, err error) {
	_, err = records.Update(ctx, b.book, kindMark+":"+id, func(marked *bool) (records.Write, error) {
		first, *marked = !*marked, true
		return records.Write{Skip: !first, ExpiresAt: until}, nil
	})
	return first && err == nil, err
}

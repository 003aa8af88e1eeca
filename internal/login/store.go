package login

import (
	"context"
	"encoding/json"
	"errors"
	"strconv"
	"time"

	"github.com/leasegate/leasegate/broker"
	"github.com/leasegate/leasegate/credat"
	"github.com/leasegate/leasegate/internal/audit"
	"github.com/leasegate/leasegate/secret"
)

const via = "credat"

// store is a [credat.Store] on the broker.
type store struct {
	broker *broker.Broker
	audit  *audit.Log
}

// Keys come from the fleet's key, which outlasts a rotation of the master key. That for
// nonces changes with the store's epoch, when their marks may have been lost.
func (s store) Keys(ctx context.Context) (credat.Keys, error) {
	session, err := s.broker.Digest(ctx, "credat session")
	if err != nil {
		return credat.Keys{}, err
	}
	nonce, err := s.broker.Digest(ctx, "credat nonce", strconv.FormatUint(s.broker.Epoch(), 10))
	return credat.Keys{Nonce: secret.New(string(nonce[:])), Session: secret.New(string(session[:]))}, err
}

func (s store) Spend(ctx context.Context, nonce string, until time.Time) (bool, error) {
	return s.broker.Mark(ctx, nonce, until)
}

func (s store) Save(ctx context.Context, login *credat.Login, until time.Time) error {
	consumer := consumerOf(s.broker.Config(), login.Owner)
	if consumer == "" {
		return errors.New("the configuration is being reloaded")
	}
	data, err := json.Marshal(login)
	if err != nil {
		return err
	}
	if err := s.audit.Write(&audit.Record{
		Event: audit.Login, Via: via, Decision: "allow", Party: &audit.Party{Consumer: consumer, Subject: login.Agent},
		Detail: "delegation " + login.ID + " from " + login.Owner, Scopes: login.Scopes, ExpiresAt: login.ExpiresAt,
	}); err != nil {
		return err
	}
	return s.broker.PutLogin(ctx, string(login.Session), broker.Login{Data: data, Consumer: consumer, Subject: login.Agent, ExpiresAt: until})
}

// Load does not let a login pass to another consumer when a reload moves its owner.
func (s store) Load(ctx context.Context, session credat.Session) (*credat.Login, error) {
	stored, err := s.broker.Login(ctx, string(session))
	if stored == nil {
		return nil, err
	}
	var login credat.Login
	if err := json.Unmarshal(stored.Data, &login); err != nil || consumerOf(s.broker.Config(), login.Owner) != stored.Consumer {
		return nil, err
	}
	return &login, nil
}

func (s store) Delete(ctx context.Context, session credat.Session) error {
	return s.broker.RevokeLogin(ctx, string(session))
}

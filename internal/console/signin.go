package console

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"time"

	"github.com/leasegate/leasegate/internal/admin"
	"github.com/leasegate/leasegate/internal/audit"
	"github.com/leasegate/leasegate/internal/authn"
	"github.com/leasegate/leasegate/internal/httpjson"
)

// prove returns the operator, of those given, who holds a token.
func (c *Console) prove(ctx context.Context, operators []*authn.Operator, token string) (proven, error) {
	holder, err := authn.NewOperators(operators, c.broker.Config().Secrets).Prove(ctx, token)
	who := proven{Holder: holder}
	_ = json.Unmarshal(holder.Claims, &who.claims) // a plain token has none
	return who, err
}

type proven struct {
	authn.Holder
	claims struct {
		Expiry float64 `json:"exp"`
		Nonce  string  `json:"nonce"`
	}
}

// state is what the page needs to begin.
type state struct {
	// Operator is nil for someone who has yet to sign in.
	Operator *admin.Operator `json:"operator,omitempty"`
	// Issuers names an operator for each way of signing in through OIDC.
	Issuers []string `json:"issuers"`
}

func (c *Console) showSession(w http.ResponseWriter, r *http.Request) {
	s := state{Issuers: []string{}}
	for _, operator := range c.broker.Config().Admin.Operators {
		if sharing := c.sharingClient(operator.Name); len(sharing) > 0 && sharing[0] == operator {
			s.Issuers = append(s.Issuers, operator.Name)
		}
	}
	operator, err := c.Identify(r)
	if err == nil {
		s.Operator = new(admin.Operator(operator))
	} else if errors.Is(err, errNoSession) {
		err = nil
	}
	httpjson.Respond(w, s, err)
}

type welcome struct {
	PageKey string `json:"pageKey"`
}

func (c *Console) signInWithToken(w http.ResponseWriter, r *http.Request) {
	pageKey, err := c.takeToken(w, r)
	if err != nil {
		c.noteFailure(err)
		httpjson.Problem(w, admin.Refuse(err))
		return
	}
	httpjson.Write(w, http.StatusOK, welcome{pageKey})
}

func (c *Console) takeToken(w http.ResponseWriter, r *http.Request) (pageKey string, err error) {
	if c.origins.Check(r) != nil {
		return "", errForged
	}
	who, err := c.prove(r.Context(), c.broker.Config().Admin.Operators, authn.Bearer(r))
	if err != nil {
		return "", err
	}
	life := sessionLife
	if who.Operator.JWT != nil { // or whoever found a short-lived one could trade it for a longer life
		life = min(life, time.Until(time.Unix(int64(who.claims.Expiry), 0)))
	}
	return c.begin(r.Context(), w, who, life)
}

func (c *Console) signOut(w http.ResponseWriter, r *http.Request) {
	if err := c.end(r); err != nil {
		httpjson.Problem(w, err)
		return
	}
	c.clearCookie(w, sessionCookie)
	w.WriteHeader(http.StatusNoContent)
}

func (c *Console) noteFailure(err error) {
	c.audit.NoteAnonymous(&audit.Record{Event: audit.Refusal, Via: "console", Decision: "sign_in_failed", Reason: err.Error()})
}

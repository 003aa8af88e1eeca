// Command exchanger is all of Leasegate plus one credential type, acme_session,
// which trades a password for a session token.
package main

import (
	"context"
	"net/http"
	"time"

	"github.com/leasegate/leasegate/cmd"
	"github.com/leasegate/leasegate/exchangers"
	"github.com/leasegate/leasegate/exchangers/builtin"
	"github.com/leasegate/leasegate/secret"
)

type acmeSession struct {
	LoginURL exchangers.URL `yaml:"login_url,required"`
	Account  string         `yaml:"account"`
	Password secret.Value   `yaml:"password,required"`
}

func (a *acmeSession) Exchange(ctx context.Context, req exchangers.Request) (exchangers.Token, error) {
	login, err := http.NewRequestWithContext(ctx, http.MethodPost, string(a.LoginURL), nil)
	if err != nil {
		return exchangers.Token{}, err
	}
	login.SetBasicAuth(a.Account, a.Password.Reveal())
	var reply struct {
		Session string `json:"session"`
		Seconds int32  `json:"seconds"`
	}
	if err := req.Call(login, &reply); err != nil {
		return exchangers.Token{}, err
	}
	return exchangers.NewToken(reply.Session, time.Duration(reply.Seconds)*time.Second)
}

func main() {
	kinds := builtin.Kinds()
	kinds["acme_session"] = func() exchangers.Exchanger { return &acmeSession{Account: "${identity}"} }
	cmd.Main(kinds)
}

package exchangertest_test

import (
	"context"
	"fmt"
	"net/http"
	"testing"

	"github.com/leasegate/leasegate/exchangers"
	"github.com/leasegate/leasegate/exchangers/exchangertest"
	"github.com/leasegate/leasegate/secret"
)

type login struct {
	url      exchangers.URL
	password secret.Value
}

func (l *login) Exchange(ctx context.Context, req exchangers.Request) (exchangers.Token, error) {
	call, _ := http.NewRequestWithContext(ctx, http.MethodPost, string(l.url), nil)
	call.SetBasicAuth("agent", l.password.Reveal())
	var reply struct {
		Token string `json:"access_token"`
	}
	if err := req.Call(call, &reply); err != nil {
		return exchangers.Token{}, err
	}
	return exchangers.NewToken(reply.Token, 0)
}

var subject = exchangertest.Subject{
	New: func(provider exchangers.URL, password secret.Value) exchangers.Exchanger {
		return &login{provider, password}
	},
}

func TestCallAndNewTokenAreEnoughToPass(t *testing.T) { exchangertest.Run(t, subject) }

func ExampleSubject() {
	// A test passes the subject to exchangertest.Run, which makes exchangers like this:
	exchanger := subject.New("http://127.0.0.1:8080", secret.New("password"))
	fmt.Printf("%T\n", exchanger)
	// Output: *exchangertest_test.login
}

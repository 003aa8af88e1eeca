package main

import (
	"encoding/json"
	"net/http"
	"testing"

	"github.com/leasegate/leasegate/exchangers"
	"github.com/leasegate/leasegate/exchangers/exchangertest"
	"github.com/leasegate/leasegate/secret"
)

func TestContract(t *testing.T) {
	exchangertest.Run(t, exchangertest.Subject{
		New: func(provider exchangers.URL, password secret.Value) exchangers.Exchanger {
			return &acmeSession{LoginURL: provider, Account: "agent", Password: password}
		},
		Issue: func(w http.ResponseWriter, _ *http.Request, token string) {
			_ = json.NewEncoder(w).Encode(map[string]any{"session": token, "seconds": 600})
		},
	})
}

package amount_test

import (
	"errors"
	"testing"

	"github.com/leasegate/leasegate/proxy/internal/amount"
)

type reading struct {
	input string
	value float64
	err   error
}

func check(t *testing.T, read func(string) (float64, error), readings []reading) {
	t.Helper()
	for _, want := range readings {
		if value, err := read(want.input); value != want.value || !errors.Is(err, want.err) {
			t.Errorf("%s: got %v, %v; want %v, %v", want.input, value, err, want.value, want.err)
		}
	}
}

func TestInJSON(t *testing.T) {
	check(t, func(body string) (float64, error) { return amount.InJSON([]byte(body), "payment.amount") }, []reading{
		{`{"payment": {"amount": 12.5, "note": {"amount": 9}}, "amount": 7}`, 12.5, nil},
		{`{"payment": {"amount": "40"}}`, 40, nil},
		{`{"payment": {"\u0061mount": 0}}`, 0, nil},
		{`{"payment": {"amount": 1, "amount": 900}}`, 0, amount.ErrAmbiguous},
		{`{"payment": {"amount": 1, "\u0061mount": 900}}`, 0, amount.ErrAmbiguous},
		{`{"payment": {"amount": 1, "Amount": 900}}`, 0, amount.ErrAmbiguous},
		{`{"payment": {"amount": 1, "amount\u0000x": 900}}`, 0, amount.ErrAmbiguous},
		{`{"payment": {"amount": 1}, "PAYMENT": {"amount": 900}}`, 0, amount.ErrAmbiguous},
		{`{"payment": {"amount": 1}} {"payment": {"amount": 900}}`, 0, amount.ErrNotJSON},
		{`{"payment": {"amount": 1}`, 0, amount.ErrNotJSON},
		{`[{"payment": {"amount": 1}}]`, 0, amount.ErrMissing},
		{`{"payment": 1}`, 0, amount.ErrMissing},
		{`{"payment": {"amount": -900}}`, 0, amount.ErrNotNumber},
		{`{"payment": {"amount": "900e-3"}}`, 0, amount.ErrNotNumber},
		{`{"payment": {"amount": "NaN"}}`, 0, amount.ErrNotNumber},
		{`{"payment": {"amount": [1]}}`, 0, amount.ErrNotNumber},
		{`{"payment": {"amount": null}}`, 0, amount.ErrNotNumber},
	})
}

func TestInForm(t *testing.T) {
	check(t, func(form string) (float64, error) { return amount.InForm(form, "amount") }, []reading{
		{"currency=eur&amount=12.5&amount_tax=2&meta[amount]=3", 12.5, nil},
		{"%61mount=3", 3, nil},
		{"amount=1&amount=900", 0, amount.ErrAmbiguous},
		{"amount=1&AMOUNT=900", 0, amount.ErrAmbiguous},
		{"amount=1&amount[]=900", 0, amount.ErrAmbiguous},
		{"amount=1&amount[0]=900", 0, amount.ErrAmbiguous},
		{"amount=1&+amount=900", 0, amount.ErrAmbiguous},
		{"amount=1&x=;amount=900", 0, amount.ErrAmbiguous},
		{"amount=1,000", 0, amount.ErrNotNumber},
		{"amount=0x10", 0, amount.ErrNotNumber},
		{"amount=", 0, amount.ErrNotNumber},
		{"total=1", 0, amount.ErrMissing},
	})
}

package secret_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"github.com/leasegate/leasegate/secret"
)

func Example() {
	key := secret.New("hunter2")
	fmt.Printf("%v %q %d\n", key, key, len(key.Reveal()))
	// Output: [redacted] [redacted] 7
}

func TestNeverPrints(t *testing.T) {
	value := secret.New("hunter2")
	holder := struct {
		Public   secret.Value
		Sealable secret.Sealable
		private  secret.Value
	}{value, secret.Sealable{Value: value}, value}

	var out bytes.Buffer
	for _, verb := range []string{"%v", "%+v", "%#v", "%s", "%q", "%x", "%d"} {
		fmt.Fprintf(&out, verb+verb+verb, value, holder, &holder)
	}
	slog.New(slog.NewTextHandler(&out, nil)).Info("", "a", value, "b", holder)
	slog.New(slog.NewJSONHandler(&out, nil)).Info("", "a", value, "b", holder)
	if err := json.NewEncoder(&out).Encode(holder); err != nil {
		t.Fatal(err)
	}
	for _, form := range []string{"hunter2", fmt.Sprintf("%x", "hunter2")} {
		if strings.Contains(out.String(), form) {
			t.Errorf("printed the secret:\n%s", &out)
		}
	}
}

func TestEqual(t *testing.T) {
	if a := secret.New("a"); !a.Equal(secret.New("a")) || a.Equal(secret.New("ab")) || a.Equal(secret.Value{}) {
		t.Error("Equal does not follow the text")
	}
}

func TestParseRef(t *testing.T) {
	if ref, err := secret.ParseRef("file:a:b"); err != nil || ref != (secret.Ref{Scheme: secret.File, Name: "a:b"}) {
		t.Errorf("got %v, %v", ref, err)
	}
	for _, literal := range []string{"hunter2", "user:hunter2", "env:", ""} {
		if _, err := secret.ParseRef(literal); !errors.Is(err, secret.ErrLiteral) {
			t.Errorf("%q: got %v", literal, err)
		}
	}
}

package config_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/leasegate/leasegate/internal/config"
)

func TestCredatMistakesAreLocated(t *testing.T) {
	const key = "JHkDEM6OwNSjl0wL4oqsGovbgMmqJg2VEf5qmg0eQh4"
	for _, c := range []struct{ credat, line, want string }{
		{"owner: owner.example.com", ":4:", "must be a DID"},
		{"owner: did:key:z6Mk", ":4:", "does not hold"},
		{"owner: did:example:1", ":4:", "pinned key"},
		{"owner: did:web:a\n      owner_key: AAAA", ":5:", "33 bytes"},
		{"owner: did:web:a\n      owner_key: {kty: RSA}", ":5:", "not a public P-256 or Ed25519 key"},
		{"owner: did:web:a\n      agent_keys:\n        agent: " + key, ":6:", "a DID looks like"},
		{"owner: did:web:a\n      agent_keys:\n        did:web:b: '!'", ":6:", "neither base64url nor a JWK"},
		{"owner: did:web:a\n  - {name: twin, credat: {owner: 'did:web:a'}}", ":5:", "duplicate"},
	} {
		path := filepath.Join(t.TempDir(), "leasegate.yaml")
		if err := os.WriteFile(path, []byte("consumers:\n  - name: fleet\n    credat:\n      "+c.credat+"\n"), 0o600); err != nil {
			t.Fatal(err)
		}
		_, err := config.Load(path, nil)
		if err == nil || !strings.Contains(err.Error(), path+c.line) || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "\n") {
			t.Errorf("%q: got %v, want one problem at %s with %q", c.credat, err, c.line, c.want)
		}
	}
}

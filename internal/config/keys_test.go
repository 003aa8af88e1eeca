package config_test

import (
	"crypto/tls"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/leasegate/leasegate/internal/authn/authntest"
	"github.com/leasegate/leasegate/internal/seal"
	"github.com/leasegate/leasegate/internal/secrets"
)

func TestCheckSecretsLocatesEachFault(t *testing.T) {
	t.Setenv("LEASEGATE_TEST_SHORT", "CANARY")
	t.Setenv("LEASEGATE_TEST_LINES", "CANARY\nCANARY")
	c := load(t, `master_key: env:LEASEGATE_TEST_SHORT
tls: {cert_file: c.yaml, key: "env:LEASEGATE_TEST_SHORT"}
consumers: [{name: c, token: "file:none"}]
services:
- {name: a, upstream: "https://a.test", credential: {type: api_key, secret: "vault:none"}}
- {name: b, upstream: "https://a.test", credential: {type: api_key, secret: "env:LEASEGATE_TEST_LINES"}}
- {name: c, upstream: "https://a.test", credential: {type: api_key, secret: "file:s/${identity}"}}
forward_proxy: {listen: "localhost:1", ca_cert_file: c.yaml, ca_key: "env:LEASEGATE_TEST_SHORT"}
`)
	got := strings.Split(fmt.Sprint(c.CheckSecrets()), "\n")
	want := []string{"32 bytes in base64", "certificate", "the file does not exist", "no such secret", "line break", "certificate"}
	if len(got) != len(want) {
		t.Fatalf("got %q", got)
	}
	for i, line := range []int{1, 2, 3, 5, 6, 8} {
		if !strings.Contains(got[i], fmt.Sprintf("c.yaml:%d:", line)) || !strings.Contains(got[i], want[i]) || strings.Contains(got[i], "CANARY") {
			t.Errorf("got %q, want %q on line %d", got[i], want[i], line)
		}
	}
	if _, err := os.Stat(c.DataDir); err == nil {
		t.Error("checking wrote to the data folder")
	}
}

func TestAGeneratedKeyCanBecomeAFleetsOtherKey(t *testing.T) {
	alone := load(t, "{}")
	first, err := alone.Keyring()
	if err != nil {
		t.Fatal(err)
	}
	record := first.Seal("name", []byte("text"))
	if err := alone.KeyFile().Rotate(); err != nil {
		t.Fatal(err)
	}
	t.Setenv("LEASEGATE_TEST_KEY", seal.GenerateKey().Reveal())
	fleet, err := load(t, "master_key: env:LEASEGATE_TEST_KEY\nother_keys: file:"+string(alone.KeyFile())).Keyring()
	if err != nil {
		t.Fatal(err)
	}
	if text, err := fleet.Open("name", record); string(text) != "text" || fleet.Current(record) {
		t.Errorf("got %q, %v", text, err)
	}
}

func TestTLSFollowsARenewalAndSurvivesHalfOfOne(t *testing.T) {
	ca := authntest.NewCA(t)
	old, renewed := ca.Server("old.test"), ca.Server("renewed.test")
	synctest.Test(t, func(t *testing.T) {
		c := load(t, "tls: {cert_file: crt, key: 'file:key', client_ca_file: "+ca.File+"}")
		install := func(name, from string) {
			content, err := os.ReadFile(from)
			if err != nil {
				t.Fatal(err)
			}
			write(t, filepath.Join(filepath.Dir(c.Path), name), string(content))
			time.Sleep(2 * secrets.MaxAge)
		}
		if _, err := c.TLS.Server(c.Secrets); err == nil {
			t.Error("a listener started without its certificate")
		}
		install("crt", old.CertFile)
		install("key", old.KeyFile)
		server, err := c.TLS.Server(c.Secrets)
		if err != nil || server.ClientAuth != tls.VerifyClientCertIfGiven || !server.ClientCAs.Equal(ca.Pool) {
			t.Fatalf("got %+v, %v", server, err)
		}
		client := c.TLS.Client(c.Secrets)
		expect := func(want authntest.Certificate) {
			t.Helper()
			served, serverErr := server.GetCertificate(nil)
			shown, clientErr := client(nil)
			if serverErr != nil || clientErr != nil || !served.Leaf.Equal(want.TLS.Leaf) || !shown.Leaf.Equal(want.TLS.Leaf) {
				t.Errorf("want the certificate of %v: %v, %v", want.TLS.Leaf.DNSNames, serverErr, clientErr)
			}
		}
		expect(old)
		install("crt", renewed.CertFile)
		expect(old)
		install("key", renewed.KeyFile)
		expect(renewed)
	})
}

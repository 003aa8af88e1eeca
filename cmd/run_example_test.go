package cmd_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/leasegate/leasegate/cmd"
	"github.com/leasegate/leasegate/exchangers/builtin"
	"github.com/leasegate/leasegate/exchangers/clientcredentials"
)

func ExampleRun() {
	dir, _ := os.MkdirTemp("", "example")
	defer os.RemoveAll(dir)
	path := filepath.Join(dir, "leasegate.yaml")
	_ = os.WriteFile(path, []byte(`
consumers: [{name: platform, token: "env:PLATFORM_TOKEN"}]
services:
  - name: crm
    upstream: https://crm.example.com
    credential: {type: acme, token_url: "https://idp.example.com/token", client_id: crm, client_secret: "vault:crm"}
grants: [{consumer: platform, services: [crm]}]
`), 0o600)

	// A program's main function would pass its kinds to cmd.Main.
	kinds := builtin.Kinds()
	kinds["acme"] = clientcredentials.New
	status := cmd.Run(context.Background(), kinds, []string{"explain", "crm", "--config", path}, os.Stdin, os.Stdout, os.Stderr)
	fmt.Println("exit status", status)
	// Output:
	// effect  allow
	// grant   grants[0]
	// ttl     15m0s
	//
	// GRANT      EFFECT  MATCH
	// grants[0]  allow   yes
	// exit status 0
}

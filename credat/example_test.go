package credat_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/leasegate/leasegate/credat"
	"github.com/leasegate/leasegate/credat/credattest"
)

type email struct {
	To string `json:"to"`
}

func send(_ context.Context, _ *mcp.CallToolRequest, e email, login *credat.Login) (*mcp.CallToolResult, string, error) {
	return nil, login.Agent + " wrote to " + e.To, nil
}

func Example() {
	owner, agent := credattest.New(credattest.ES256), credattest.New(credattest.EdDSA)
	agent.DID = "did:web:agents.example.com:mailer"

	auth, err := credat.New(credat.Options{
		ServerDID: "did:web:mail.example.com",
		Owners:    []credat.Owner{{DID: owner.DID, AgentKeys: map[string]credat.PublicKey{agent.DID: agent.Key()}}},
	})
	if err != nil {
		log.Fatal(err)
	}
	server := mcp.NewServer(&mcp.Implementation{Name: "mail"}, nil)
	auth.Install(server)
	mcp.AddTool(server, &mcp.Tool{Name: "send"}, credat.Protect(auth, credat.Rule[email]{
		Scopes: []string{"email:send"},
		Action: func(_ *credat.Login, e email) credat.Action {
			_, domain, _ := strings.Cut(e.To, "@")
			return credat.Action{Domains: []string{domain}}
		},
	}, send))

	// The agent's side. A real server would run on &mcp.StdioTransport{} or over HTTP.
	ctx := context.Background()
	near, far := mcp.NewInMemoryTransports()
	go func() { _ = server.Run(ctx, far) }()
	session, err := mcp.NewClient(&mcp.Implementation{Name: "mailer"}, nil).Connect(ctx, near, nil)
	if err != nil {
		log.Fatal(err)
	}
	defer session.Close()
	call := func(tool string, arguments credattest.Object) string {
		result, err := session.CallTool(ctx, &mcp.CallToolParams{Name: tool, Arguments: arguments})
		if err != nil {
			log.Fatal(err)
		}
		return result.Content[0].(*mcp.TextContent).Text
	}

	delegation := owner.Delegate(agent.DID, credattest.Grant{
		Scopes:      []string{"email:send"},
		Constraints: credattest.Object{"allowedDomains": []string{"example.com"}},
	})
	var challenge credat.Challenge
	_ = json.Unmarshal([]byte(call("credat_challenge", nil)), &challenge)
	fmt.Println(call("credat_authenticate", credattest.Object{"presentation": agent.Present(challenge, delegation)}))
	fmt.Println(call("send", credattest.Object{"to": "sales@example.com"}))
	fmt.Println(call("send", credattest.Object{"to": "sales@example.org"}))
	// Output:
	// {"authenticated":true,"agent":"did:web:agents.example.com:mailer","scopes":["email:send"]}
	// "did:web:agents.example.com:mailer wrote to sales@example.com"
	// {"error":"the call is outside the delegation's allowedDomains","code":"CONSTRAINT_VIOLATION","details":["CONSTRAINT_VIOLATION: the call is outside the delegation's allowedDomains"]}
}

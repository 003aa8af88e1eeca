package credattest_test

import (
	"fmt"

	"github.com/leasegate/leasegate/credat"
	"github.com/leasegate/leasegate/credat/credattest"
)

func Example() {
	owner, agent := credattest.New(credattest.ES256), credattest.New(credattest.EdDSA)
	delegation := owner.Delegate(agent.DID, credattest.Grant{Scopes: []string{"email:read"}})

	challenge := credat.Challenge{Nonce: "from-the-server"}
	presentation := agent.Present(challenge, delegation)
	fmt.Println(presentation.Type, presentation.Nonce, presentation.From[:12])
	// Output: credat:presentation from-the-server did:key:z6Mk
}

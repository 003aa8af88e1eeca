// Receipt shows that an MCP server can work without a key, and give an agent direct
// access without handing one over. It records every frame between a real MCP client
// and a server in another process, and then checks what crossed.
//
//	go run ./examples/receipt [-wire FILE]
//
// The agent is a script, not a model, and it shares a process with the gateway.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
)

// serverArgument makes this program the MCP server.
const serverArgument = "keyless-server"

func main() {
	wirePath := flag.String("wire", "", "write the recorded frames to this `file`, one a line")
	flag.Parse()
	var err error
	if ctx := context.Background(); flag.Arg(0) == serverArgument {
		err = serve(ctx)
	} else {
		err = run(ctx, os.Stdout, *wirePath)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "✗", err)
		os.Exit(1)
	}
}

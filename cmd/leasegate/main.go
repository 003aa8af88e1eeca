// Command leasegate is an identity-brokering token exchange gateway.
package main

import (
	"github.com/leasegate/leasegate/cmd"
	"github.com/leasegate/leasegate/exchangers/builtin"
)

func main() { cmd.Main(builtin.Kinds()) }

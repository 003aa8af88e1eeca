// Package builtin lists the exchangers that come with Leasegate. Nothing registers
// itself: a binary has exactly the kinds that its main function passes on.
package builtin

import (
	"github.com/leasegate/leasegate/exchangers"
	"github.com/leasegate/leasegate/exchangers/clientcredentials"
	"github.com/leasegate/leasegate/exchangers/entra"
	"github.com/leasegate/leasegate/exchangers/githubapp"
	"github.com/leasegate/leasegate/exchangers/idjag"
	"github.com/leasegate/leasegate/exchangers/jwtbearer"
	"github.com/leasegate/leasegate/exchangers/sigv4"
	"github.com/leasegate/leasegate/exchangers/tokenexchange"
)

// Kinds returns a new map of every brokered and signing type, which the caller may add to.
func Kinds() exchangers.Kinds {
	return exchangers.Kinds{
		"client_credentials": clientcredentials.New,
		"jwt_bearer":         jwtbearer.New,
		"entra_agent_id":     entra.New,
		"token_exchange":     tokenexchange.New,
		"id_jag":             idjag.New,
		"github_app":         githubapp.New,
		"aws_sigv4":          sigv4.New,
	}
}

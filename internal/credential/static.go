package credential

import (
	"context"
	"maps"

	"github.com/leasegate/leasegate/exchangers"
	"github.com/leasegate/leasegate/secret"
)

// ConnectionString is the type whose secret names a database and opens it.
const ConnectionString = "connection_string"

// allKinds adds the static types to kinds.
func allKinds(kinds exchangers.Kinds) exchangers.Kinds {
	all := exchangers.Kinds{
		"api_key":        func() exchangers.Exchanger { return &fixed{typeName: "api_key"} },
		"oauth_bearer":   func() exchangers.Exchanger { return &fixed{typeName: "oauth_bearer"} },
		ConnectionString: func() exchangers.Exchanger { return &fixed{typeName: ConnectionString} },
		"custom":         func() exchangers.Exchanger { return &custom{fixed{typeName: "custom"}} },
		"basic_auth":     func() exchangers.Exchanger { return new(basicAuth) },
	}
	maps.Copy(all, kinds)
	return all
}

// fixed is a secret that is sent as it is.
type fixed struct {
	Secret secret.Value `yaml:"secret,required"`

	typeName string
}

func (f *fixed) StaticType() string { return f.typeName }

func (f *fixed) Exchange(context.Context, exchangers.Request) (exchangers.Token, error) {
	return exchangers.Token{Value: f.Secret}, nil
}

// custom has no default placement.
type custom struct {
	fixed `yaml:",inline"`
}

type basicAuth struct {
	Username string       `yaml:"username,required"`
	Password secret.Value `yaml:"password,required"`
}

func (*basicAuth) StaticType() string { return "basic_auth" }

func (b *basicAuth) Exchange(context.Context, exchangers.Request) (exchangers.Token, error) {
	return exchangers.Token{Value: b.Password}, nil
}

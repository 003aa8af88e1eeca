package config

import (
	"github.com/leasegate/leasegate/credat"
	"github.com/leasegate/leasegate/internal/authn"
	"github.com/leasegate/leasegate/internal/yamldoc"
)

// credat refuses an owner who is in seen, since the owner alone picks the consumer.
func (l *loader) credat(at *yamldoc.Node, consumer *authn.Consumer, seen firstLines[string]) {
	given := consumer.Credat
	if given == nil {
		return
	}
	l.require(at, "owner")
	seen.unique(l, at.At("owner"), given.Owner)
	owner := credat.Owner{
		DID: given.Owner, AgentKeys: map[string]credat.PublicKey{},
		RootCAs: l.certPool(at.At("ca_file"), &given.CAFile), AllowPrivateAddresses: given.AllowPrivateAddresses,
	}
	if at.At("owner_key").Given() {
		owner.Key = l.publicKey(at.At("owner_key"), given.OwnerKey)
	}
	for _, entry := range at.At("agent_keys").Children {
		if err := credat.CheckDID(entry.Key); err != nil {
			l.Reject(entry, "%v", err)
		}
		owner.AgentKeys[entry.Key] = l.publicKey(entry, given.AgentKeys[entry.Key])
	}
	if err := credat.CheckDID(owner.DID); err != nil {
		l.Add(at.At("owner"), "must be a DID: %v", err)
	} else if err := owner.Check(); err != nil && !l.Within(at) {
		l.Add(at.At("owner"), "%v", err)
	}
	l.cfg.CredatOwners = append(l.cfg.CredatOwners, CredatOwner{owner, consumer.Name})
}

func (l *loader) publicKey(at *yamldoc.Node, text authn.PublicKey) credat.PublicKey {
	key, err := credat.ParseKey(string(text))
	if err != nil {
		l.Add(at, "%v", err)
	}
	return key
}

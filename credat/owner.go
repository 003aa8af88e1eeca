package credat

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"strings"
	"time"
)

const (
	documentMaxAge   = 5 * time.Minute
	maxDocumentBytes = 64 << 10
	maxCachedDIDs    = 10_000
)

var errNoResolver = errors.New("only a did:key or a did:web can do without a pinned key")

// Owner is someone who delegates to agents, and says how their keys are found.
// A did:key holds its key, and a did:web is fetched; a pinned key overrides both.
type Owner struct {
	DID string
	// Key pins the owner's key.
	Key PublicKey
	// AgentKeys pins agents' keys, by DID.
	AgentKeys map[string]PublicKey
	// ResolveAgent, if set, finds the key of every agent that is not pinned. It hears
	// only of DIDs that the owner has delegated to.
	ResolveAgent func(ctx context.Context, did string) (PublicKey, error)

	// RootCAs verifies the hosts of DID documents and status lists. Nil is the system's.
	RootCAs *x509.CertPool
	// AllowPrivateAddresses lets those hosts be on private and loopback addresses, and
	// be reached through HTTPS_PROXY, behind which an address cannot be checked.
	AllowPrivateAddresses bool
}

// Check says why the owner could never be verified, or returns nil.
func (o Owner) Check() error {
	if err := CheckDID(o.DID); err != nil {
		return err
	}
	for did, key := range o.AgentKeys {
		if CheckDID(did) != nil || key.IsZero() {
			return fmt.Errorf("the pinned agent %q needs a DID and a key", did)
		}
	}
	var err error
	switch {
	case !o.Key.IsZero():
	case strings.HasPrefix(o.DID, keyMethod):
		_, err = multibaseKey(o.DID[len(keyMethod):])
	case strings.HasPrefix(o.DID, webMethod):
		_, err = documentURL(o.DID)
	default:
		err = errNoResolver
	}
	return err
}

// owner is an Owner with what has been fetched on its behalf. Owners share no cache,
// as they may trust different CAs.
type owner struct {
	Owner
	now       func() time.Time
	web       *web
	documents *cache[keySet]
	lists     *cache[statusList]
}

func newOwner(o Owner, now func() time.Time) *owner {
	known := &owner{Owner: o, now: now, web: newWeb(o.RootCAs, o.AllowPrivateAddresses)}
	known.documents = newCache(maxCachedDIDs, now, known.loadKeys)
	known.lists = newCache(maxCachedLists, now, known.loadStatusList)
	return known
}

// keys returns the keys with which the owner signs.
func (o *owner) keys(ctx context.Context) ([]PublicKey, error) {
	if !o.Key.IsZero() {
		return []PublicKey{o.Key}, nil
	}
	set, err := o.documents.get(ctx, o.DID, documentMaxAge)
	if err != nil {
		return nil, &Error{Code: ConfigurationError, Message: "the owner's key cannot be resolved", Cause: err}
	}
	return set.assertion, nil
}

// agentKeys returns the keys with which one of the owner's agents answers challenges.
func (o *owner) agentKeys(ctx context.Context, did string) ([]PublicKey, error) {
	var set keySet
	var err error
	if key, pinned := o.AgentKeys[did]; pinned {
		set = onlyKey(key)
	} else if o.ResolveAgent != nil {
		key, err = o.ResolveAgent(ctx, did)
		set = onlyKey(key)
	} else {
		set, err = o.documents.get(ctx, did, documentMaxAge)
	}
	if err != nil {
		return nil, &Error{Code: ConfigurationError, Message: "the key of " + did + " cannot be resolved", Cause: err}
	}
	return set.authentication, nil
}

func (o *owner) loadKeys(ctx context.Context, did string) (keySet, error) {
	if text, ok := strings.CutPrefix(did, keyMethod); ok {
		key, err := multibaseKey(text)
		return onlyKey(key), err
	}
	if !strings.HasPrefix(did, webMethod) {
		return keySet{}, errNoResolver
	}
	url, err := documentURL(did)
	if err != nil {
		return keySet{}, err
	}
	text, err := o.web.get(ctx, url, maxDocumentBytes)
	if err != nil {
		return keySet{}, err
	}
	return parseDocument(did, text)
}

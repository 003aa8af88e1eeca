package credential

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/leasegate/leasegate/exchangers"
	"github.com/leasegate/leasegate/internal/yamldoc"
	"github.com/leasegate/leasegate/lease"
	"github.com/leasegate/leasegate/secret"
)

// maxBound is how many identities of one credential stay bound.
const maxBound = 50_000

// Bound is a credential for one identity, with its secrets resolved. It never changes.
type Bound struct {
	Exchanger exchangers.Exchanger
	// Transport reaches the provider. Identities share it.
	Transport *http.Transport
	// Provider is the provider's host, or else the name of the type.
	Provider string
	// Digest covers every expanded field, secrets included, so it must not leave the process.
	Digest [sha256.Size]byte
	// Static is set when there is nothing to mint or store.
	Static       *Injection
	NeedsSubject bool

	resolver   secret.Resolver
	secrets    []heldSecret
	attributes []attribute
	placement  placement
}

type heldSecret struct {
	ref   secret.Ref
	value secret.Value
}

type attribute struct{ name, value string }

// Bind returns the credential of an identity, whose attributes in the registry are
// given. Its errors name no path or secret.
func (t *Template) Bind(identity string, attributes map[string]string) (*Bound, error) {
	switch {
	case t.PerIdentity() && identity == "":
		return nil, errors.New("this service has a credential for each identity, so it needs an identityScope")
	case t.PerIdentity():
		identity = lease.Canonical(identity)
	case identity != "" && !t.shared:
		return nil, errors.New("this service has one credential for everyone, and takes an identityScope only if that is marked shared: true")
	default:
		identity = ""
	}
	if bound, ok := t.cache.Get(identity); ok && bound.madeFrom(attributes) && bound.Current() {
		return bound, nil
	}
	v := t.listed[identity]
	if v == nil {
		if v = t.base; t.PerIdentity() && !v.placeholders {
			return nil, errors.New("the credential does not list this identity")
		}
	}
	bound, err := t.bind(v, identity, attributes)
	if err != nil {
		t.cache.Delete(identity)
		return nil, errors.New(strings.ReplaceAll(err.Error(), "\n", "; "))
	}
	t.cache.Set(identity, bound)
	return bound, nil
}

func (t *Template) bind(v *variant, identity string, attributes map[string]string) (*Bound, error) {
	common, exchanger := t.decode(v.node, new(yamldoc.Problems))
	if paths := missing(fieldsOf(exchanger), nil); len(paths) > 0 {
		return nil, fmt.Errorf("the credential has no %s for this identity", strings.Join(paths[0], "."))
	}
	bound, err := (&binding{Template: t, identity: identity, attributes: attributes}).fill(common, exchanger)
	if err != nil {
		return nil, err
	}
	bound.Transport, bound.Provider = v.transport, t.typeName
	if remote, ok := exchanger.(exchangers.Remote); ok {
		if u, err := url.Parse(string(remote.Provider())); err == nil && u.Host != "" {
			bound.Provider = u.Host
		}
	}
	if delegated, ok := exchanger.(exchangers.Delegated); ok {
		bound.NeedsSubject = delegated.NeedsSubject()
	}
	if _, ok := exchanger.(exchangers.Static); ok {
		token, err := exchanger.Exchange(context.Background(), exchangers.Request{Transport: v.transport})
		if err != nil {
			return nil, showable(err)
		}
		if bound.Static, err = bound.Inject(token); err != nil {
			return nil, err
		}
	}
	return bound, nil
}

// showable withholds the text of an error that an exchanger did not word for callers.
func showable(err error) error {
	if failure, ok := errors.AsType[*exchangers.Error](err); ok {
		return failure
	}
	return errors.New("the credential cannot be used as it is configured")
}

// Current reports whether every secret that b holds is still what its reference gives.
func (b *Bound) Current() bool {
	for _, held := range b.secrets {
		if now, err := b.resolver.Resolve(held.ref); err != nil || now.Reveal() != held.value.Reveal() {
			return false
		}
	}
	return true
}

func (b *Bound) madeFrom(attributes map[string]string) bool {
	return !slices.ContainsFunc(b.attributes, func(used attribute) bool { return attributes[used.name] != used.value })
}

package policy

import (
	"fmt"
	"slices"
	"strings"

	"github.com/leasegate/leasegate/lease"
)

// The indexes narrow all rules to the few that could match a request. They may
// offer too many, never too few: each candidate is still matched in full.

// candidates returns the rules that could match, in the order of the configuration.
func (p *Policy) candidates(req *Request) []*rule {
	var found []*rule
	for _, consumer := range [...]string{req.Caller.Consumer, ""} {
		if index := p.consumers[consumer]; index != nil {
			index.services.visit(req.Service, func(s *serviceIndex) { found = s.collect(found, req) })
		}
	}
	slices.SortFunc(found, func(a, b *rule) int { return a.position - b.position })
	return slices.Compact(found)
}

type consumerIndex struct {
	services patternIndex[serviceIndex]
	// allows holds the allow rules of every service, for who may be named at all.
	allows identityIndex
	seen   seenTerms
}

func (c *consumerIndex) add(r *rule) {
	services := r.Services
	if services == nil {
		services = lease.Patterns{"*"}
	}
	for _, service := range services {
		c.services.at(service).add(r, service)
	}
	if r.Effect == Allow && c.seen.first(fmt.Sprintf("%q %q", r.Identities, r.When)) {
		c.allows.add(r)
	}
}

type serviceIndex struct {
	allows, restrictions identityIndex
	// unconfined holds the restrictions that leave identities out.
	unconfined []*rule
	// unnamed holds the allow rules for requests that name no identity. Rules that
	// differ only in their identities are the same to those, so the first stands for all.
	unnamed []*rule
	seen    seenTerms
}

// seenTerms keeps a rule out of a list that already has one to the same effect.
type seenTerms map[string]bool

func (s *seenTerms) first(terms string) bool {
	if *s == nil {
		*s = seenTerms{}
	}
	seen := (*s)[terms]
	(*s)[terms] = true
	return !seen
}

func (s *serviceIndex) add(r *rule, service lease.Pattern) {
	switch {
	case r.Effect == Allow:
		s.allows.add(r)
		if s.seen.first(fmt.Sprintf("%q %q %q %q", service, r.Scopes, r.MaxClassification, r.When)) {
			s.unnamed = append(s.unnamed, r)
		}
	case r.Identities == nil:
		s.unconfined = append(s.unconfined, r)
	default:
		s.restrictions.add(r)
	}
}

func (s *serviceIndex) collect(found []*rule, req *Request) []*rule {
	if req.Identity == "" {
		found = append(found, s.unnamed...)
	}
	found = s.allows.collect(found, req.Identity, req.Self)
	found = s.restrictions.collect(found, req.Identity, req.Self)
	found = s.restrictions.collect(found, req.Self, req.Self)
	return append(found, s.unconfined...)
}

type identityIndex struct {
	names patternIndex[[]*rule]
	self  []*rule
}

func (x *identityIndex) add(r *rule) {
	for _, name := range r.names {
		rules := x.names.at(name)
		*rules = append(*rules, r)
	}
	if r.self {
		x.self = append(x.self, r)
	}
}

func (x *identityIndex) collect(found []*rule, identity, self string) []*rule {
	if identity == "" {
		return found
	}
	if identity == self {
		found = append(found, x.self...)
	}
	x.names.visit(identity, func(rules *[]*rule) { found = append(found, *rules...) })
	return found
}

// patternIndex files values under the text that a pattern begins with or, when
// it begins with a star, ends with. It ignores letter case, as a GUID does.
type patternIndex[T any] struct {
	exact              map[string]*T
	prefixes, suffixes affixes[T]
}

type affixes[T any] struct {
	values  map[string]*T
	lengths []int
}

func (x *patternIndex[T]) at(pattern lease.Pattern) *T {
	text := strings.ToLower(string(pattern))
	switch star := strings.IndexByte(text, '*'); {
	case star > 0:
		return x.prefixes.at(text[:star])
	case star == 0:
		return x.suffixes.at(text[strings.LastIndexByte(text, '*')+1:])
	}
	if x.exact == nil {
		x.exact = map[string]*T{}
	}
	return entry(x.exact, text)
}

func (a *affixes[T]) at(affix string) *T {
	if a.values == nil {
		a.values = map[string]*T{}
	}
	if !slices.Contains(a.lengths, len(affix)) {
		a.lengths = append(a.lengths, len(affix))
	}
	return entry(a.values, affix)
}

// visit calls found with the value of each pattern that name could fit.
func (x *patternIndex[T]) visit(name string, found func(*T)) {
	name = strings.ToLower(name)
	try := func(values map[string]*T, key string) {
		if value := values[key]; value != nil {
			found(value)
		}
	}
	try(x.exact, name)
	for _, n := range x.prefixes.lengths {
		if n <= len(name) {
			try(x.prefixes.values, name[:n])
		}
	}
	for _, n := range x.suffixes.lengths {
		if n <= len(name) {
			try(x.suffixes.values, name[len(name)-n:])
		}
	}
}

// entry returns the value under key, adding an empty one if there is none.
func entry[T any](values map[string]*T, key string) *T {
	if values[key] == nil {
		values[key] = new(T)
	}
	return values[key]
}

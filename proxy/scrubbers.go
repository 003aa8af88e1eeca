package proxy

import (
	"slices"

	"github.com/leasegate/leasegate/internal/credential"
	"github.com/leasegate/leasegate/internal/memo"
	"github.com/leasegate/leasegate/proxy/internal/scrub"
	"github.com/leasegate/leasegate/secret"
)

// maxScrubbers caps the pairs of tokens whose encodings are kept ready.
const maxScrubbers = 4096

// tokenPair is the credential that was sent and the one before it, which may be nil.
type tokenPair struct{ current, previous *credential.Injection }

func (p tokenPair) secrets() []secret.Value {
	if p.previous == nil {
		return p.current.Secrets
	}
	return slices.Concat(p.current.Secrets, p.previous.Secrets)
}

type scrubbers struct {
	cache *memo.Cache[tokenPair, *scrub.Set]
}

func newScrubbers() scrubbers {
	return scrubbers{memo.New[tokenPair, *scrub.Set](maxScrubbers)}
}

func (s scrubbers) of(tokens tokenPair) *scrub.Set {
	set, known := s.cache.Get(tokens)
	if !known {
		set = scrub.New(tokens.secrets()...)
		s.cache.Set(tokens, set)
	}
	return set
}

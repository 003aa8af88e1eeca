package tokens

import (
	"context"

	"github.com/leasegate/leasegate/broker/internal/records"
	"github.com/leasegate/leasegate/exchangers"
	"github.com/leasegate/leasegate/secret"
)

// steps keeps one identity's intermediate tokens, as fleet-wide as final ones.
type steps struct {
	cache  *Cache
	source *Source
}

func (s steps) name(ctx context.Context, key secret.Value) (string, error) {
	return s.cache.nameOf(ctx, "step", s.source.identity, key.Reveal())
}

func (s steps) Token(ctx context.Context, key secret.Value, step func(context.Context) (exchangers.Token, error)) (exchangers.Token, error) {
	name, err := s.name(ctx, key)
	if err != nil {
		return exchangers.Token{}, err
	}
	m := mint{Cache: s.cache, name: name, source: s.source, nested: true,
		exchange: func(ctx context.Context, _ *record) (exchangers.Token, error) { return step(ctx) }}
	stored, err := m.run(ctx, true)
	if err != nil {
		// A step that is due for refresh but still valid is better than none.
		if stored, _ = records.Read[record](ctx, s.cache.book, name); stored == nil || !stored.valid(s.cache.now()) {
			return exchangers.Token{}, err
		}
	}
	return stored.token(), nil
}

func (s steps) Forget(ctx context.Context, key secret.Value) {
	if name, err := s.name(ctx, key); err == nil {
		_ = s.cache.book.Remove(ctx, name) // at worst it is rejected and forgotten once more
	}
}

// uncachedSteps keeps none.
type uncachedSteps struct{}

func (uncachedSteps) Token(ctx context.Context, _ secret.Value, mint func(context.Context) (exchangers.Token, error)) (exchangers.Token, error) {
	return mint(ctx)
}

func (uncachedSteps) Forget(context.Context, secret.Value) {}

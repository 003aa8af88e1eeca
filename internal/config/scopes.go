package config

import "slices"

// ProviderScopes returns what some of the service's scopes ask of its identity provider, sorted.
func (s *Service) ProviderScopes(names []string) (scopes []string) {
	for _, name := range names {
		scopes = append(scopes, s.Scopes[name].Request...)
	}
	slices.Sort(scopes)
	return slices.Compact(scopes)
}

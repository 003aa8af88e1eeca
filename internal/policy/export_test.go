package policy

// Candidates counts the grants that a decision would try.
func (p *Policy) Candidates(req Request) int { return len(p.candidates(&req)) }

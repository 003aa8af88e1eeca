package lease

// Limits is a budget that a lease shares with its descendants. Zero is no limit.
type Limits struct {
	Uses          int64 `yaml:"uses" json:"uses,omitempty" cbor:"1,keyasint,omitempty"`
	RatePerMinute int64 `yaml:"rate_per_minute" json:"ratePerMinute,omitempty" cbor:"2,keyasint,omitempty"`
	Concurrency   int64 `yaml:"concurrency" json:"concurrency,omitempty" cbor:"3,keyasint,omitempty"`
}

// IsZero reports whether there is nothing to count.
func (l Limits) IsZero() bool { return l == Limits{} }

// Within returns the tighter of each limit.
func (l Limits) Within(ceiling Limits) Limits {
	return Limits{
		Uses:          tighter(l.Uses, ceiling.Uses),
		RatePerMinute: tighter(l.RatePerMinute, ceiling.RatePerMinute),
		Concurrency:   tighter(l.Concurrency, ceiling.Concurrency),
	}
}

// exceeded names the first limit that l sets above the ceiling's, if any.
func (l Limits) exceeded(ceiling Limits) string {
	switch within := l.Within(ceiling); {
	case l.Uses > within.Uses:
		return "uses"
	case l.RatePerMinute > within.RatePerMinute:
		return "ratePerMinute"
	case l.Concurrency > within.Concurrency:
		return "concurrency"
	}
	return ""
}

func tighter(a, b int64) int64 {
	if a == 0 || b == 0 {
		return max(a, b)
	}
	return min(a, b)
}

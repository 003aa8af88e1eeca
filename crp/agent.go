package crp

import "time"

// Registration is what a controller says about an agent (extension).
type Registration struct {
	// Consumer and Subject name the workload that acts as this agent.
	Consumer string `json:"consumer,omitempty"`
	Subject  string `json:"subject,omitempty"`
	// Attributes fill ${agent.NAME} in credentials, and conditions can read them.
	Attributes map[string]string `json:"attributes,omitempty"`
	// ExpiresAt ends the registration. Zero is never.
	ExpiresAt time.Time `json:"expiresAt,omitzero"`
}

// Agent is an entry of the registry.
type Agent struct {
	ID string `json:"id"`
	Registration
	UpdatedAt time.Time `json:"updatedAt"`
}

// AgentPage is a page of the registry. Cursor is empty on the last one.
type AgentPage struct {
	Agents []Agent `json:"agents"`
	Cursor string  `json:"cursor,omitempty"`
}

// Retirement confirms that an agent holds nothing any more.
type Retirement struct {
	ID      string `json:"id"`
	Retired bool   `json:"retired"`
	// Until is when the name may be used again without being registered anew.
	Until time.Time `json:"until"`
	// AffectedLeases holds the fingerprints of the leases that ended.
	AffectedLeases []string `json:"affectedLeases"`
}

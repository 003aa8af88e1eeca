package postgres

import (
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/leasegate/leasegate/internal/config"
)

// SetLobby changes the bounds on clients that have not logged in. Call it before starting a gateway.
func SetLobby(t *testing.T, size int, patience time.Duration) {
	oldSize, oldPatience := lobbySize, loginPatience
	lobbySize, loginPatience = size, patience
	t.Cleanup(func() { lobbySize, loginPatience = oldSize, oldPatience })
}

// Target returns how the gateway would log in with a connection string.
func Target(text string, service *config.Service) (*pgconn.Config, error) {
	s, err := parseSettings(text)
	if err != nil {
		return nil, err
	}
	return configure(s, service, nil)
}

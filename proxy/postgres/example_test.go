package postgres_test

import (
	"context"
	"fmt"
	"log"
	"log/slog"
	"net"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/leasegate/leasegate/proxy/postgres"
)

// A client that asks for what no lease allows is refused before the broker, here left out, hears of it.
func ExampleServer() {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	server := postgres.New(nil, nil, slog.Default())
	defer server.Close()
	go func() { _ = server.Serve(listener) }()

	_, err = pgconn.Connect(context.Background(), "postgres://any:LEASE@"+listener.Addr().String()+"?replication=database")
	fmt.Println(answerIn(err).Message)
	// Output: leasegate: the startup parameter "replication" is not allowed (parameter_not_allowed)
}

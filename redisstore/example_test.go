package redisstore_test

import (
	"fmt"
	"log/slog"

	"github.com/leasegate/leasegate/redisstore"
)

// Open succeeds while Redis is down. The store then refuses every step, until Redis is back.
func ExampleOpen() {
	store, err := redisstore.Open(redisstore.Options{
		URL:    "unix:///nonexistent/redis.sock",
		Logger: slog.New(slog.DiscardHandler),
	})
	if err != nil {
		fmt.Println(err)
		return
	}
	defer store.Close()
	fmt.Println("ready:", store.Ready() == nil, "fresh:", store.Fresh())
	// Output: ready: false fresh: false
}

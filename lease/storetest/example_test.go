package storetest_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/leasegate/leasegate/internal/boltstore"
	"github.com/leasegate/leasegate/lease/storetest"
)

// A store's own tests call [storetest.Run], and use a cache to see what it hears.
func ExampleNewCache() {
	dir, err := os.MkdirTemp("", "example")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	store, err := boltstore.Open(filepath.Join(dir, "store.db"))
	if err != nil {
		log.Fatal(err)
	}
	defer store.Close()

	cache := storetest.NewCache(store)
	cache.Fill("agent:a")
	cache.Fill("agent:b")
	fmt.Println(store.Publish(context.Background(), "agent:a"), cache.Holds("agent:a"), cache.Holds("agent:b"))
	// Output: <nil> false true
}

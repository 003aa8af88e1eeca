package builtin_test

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"testing"

	"github.com/leasegate/leasegate/exchangers/builtin"
	"github.com/leasegate/leasegate/internal/config"
)

func TestEveryProviderRecipeLoads(t *testing.T) {
	paths, _ := filepath.Glob("../../configs/providers/*.yaml")
	if len(paths) == 0 {
		t.Fatal("found no recipes")
	}
	for _, path := range paths {
		if _, err := config.Load(path, builtin.Kinds()); err != nil {
			t.Error(err)
		}
	}
}

func ExampleKinds() {
	fmt.Println(slices.Sorted(maps.Keys(builtin.Kinds())))
	// Output: [aws_sigv4 client_credentials entra_agent_id github_app id_jag jwt_bearer token_exchange]
}

package configs_test

import (
	"bytes"
	"encoding/json"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/goccy/go-yaml"
	"github.com/google/jsonschema-go/jsonschema"

	"github.com/leasegate/leasegate/cmd"
	"github.com/leasegate/leasegate/exchangers/builtin"
	"github.com/leasegate/leasegate/internal/config"
)

const schemaFile = "leasegate.schema.json"

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func checkAgainstSchema(text []byte) error {
	var document any
	if err := json.Unmarshal(must(yaml.YAMLToJSON(text)), &document); err != nil {
		return err
	}
	return must(config.Schema(builtin.Kinds()).Resolve(nil)).Validate(document)
}

func checkExample(t *testing.T, path string) {
	t.Helper()
	if _, err := config.Load(path, builtin.Kinds()); err != nil {
		t.Error(err)
	}
	if err := checkAgainstSchema(must(os.ReadFile(path))); err != nil {
		t.Errorf("%s: %v", path, err)
	}
}

func TestEveryExampleLoadsAndFitsTheSchema(t *testing.T) {
	checkExample(t, "../internal/starter/leasegate.yaml")
	err := filepath.WalkDir(".", func(path string, _ fs.DirEntry, err error) error {
		if path == "deploy" { // its own tests take each configuration out of its wrapping
			return fs.SkipDir
		}
		if filepath.Ext(path) == ".yaml" {
			checkExample(t, path)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
}

func TestTheManualsExamplesLoad(t *testing.T) {
	for _, page := range []string{"configuration.md", "secrets.md"} {
		for _, block := range regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllSubmatch(must(os.ReadFile("../docs/"+page)), -1) {
			path := filepath.Join(t.TempDir(), page)
			if err := os.WriteFile(path, block[1], 0o600); err != nil {
				t.Fatal(err)
			}
			checkExample(t, path)
		}
	}
}

func TestTheManualNamesEveryKey(t *testing.T) {
	page := must(os.ReadFile("../docs/configuration.md"))
	var check func(*jsonschema.Schema)
	check = func(schema *jsonschema.Schema) {
		if schema == nil {
			return
		}
		for key, property := range schema.Properties {
			if !regexp.MustCompile("[`.]" + key + "[`.]").Match(page) {
				t.Errorf("docs/configuration.md does not describe %s", key)
			}
			check(property)
		}
		check(schema.Items)
		check(schema.AdditionalProperties)
	}
	check(config.Schema(builtin.Kinds()))
}

func TestTheSchemaIsCurrent(t *testing.T) {
	var printed bytes.Buffer
	cmd.Run(t.Context(), builtin.Kinds(), []string{"schema"}, strings.NewReader(""), &printed, t.Output())
	if !bytes.Equal(printed.Bytes(), must(os.ReadFile(schemaFile))) {
		t.Errorf("run: go run ./cmd/leasegate schema > configs/%s", schemaFile)
	}
}

func TestTheSchemaCatchesMistakes(t *testing.T) {
	for _, text := range []string{
		"lisen: a", "master_key: literal", "drain_timeout: 25", "grants: [{effect: permit}]",
		"services: [{credential: {type: api_key, token_url: a}}]",
		"services: [{credential: {type: client_credentials, client_secret: literal}}]",
		"services: [{credential: {type: api_key, identities: {a: {secert: a}}}}]",
	} {
		if checkAgainstSchema([]byte(text)) == nil {
			t.Errorf("the schema accepts %q", text)
		}
	}
}

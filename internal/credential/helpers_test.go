package credential_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/leasegate/leasegate/exchangers"
	"github.com/leasegate/leasegate/internal/config"
	"github.com/leasegate/leasegate/internal/credential"
	"github.com/leasegate/leasegate/secret"
)

// probe has a field of each type that an exchanger may use.
type probe struct {
	Endpoint `yaml:",inline"`
	Client   string            `yaml:"client"`
	Secret   secret.Value      `yaml:"secret"`
	File     exchangers.Path   `yaml:"file"`
	Scopes   []string          `yaml:"scopes"`
	Params   map[string]string `yaml:"params"`
	Wait     time.Duration     `yaml:"wait"`
	ForUser  bool              `yaml:"for_user"`
	Inner    *struct {
		Key secret.Value `yaml:"key,required"`
	} `yaml:"inner"`
}

type Endpoint struct {
	URL exchangers.URL `yaml:"url,required"`
}

func (p *probe) Exchange(context.Context, exchangers.Request) (exchangers.Token, error) {
	return exchangers.Token{Value: secret.New("minted")}, nil
}

func (p *probe) Provider() exchangers.URL { return p.URL }
func (p *probe) NeedsSubject() bool       { return p.ForUser }

func (p *probe) Validate() (err error) {
	if p.Wait > time.Hour {
		err = &exchangers.FieldError{Field: "wait", Problem: "is too long"}
	}
	if strings.HasPrefix(p.Client, "bad") {
		err = errors.Join(err, &exchangers.FieldError{Field: "client", Problem: "is bad"})
	}
	return err
}

var defaultScopes = []string{"api://${identity}"}

var kinds = exchangers.Kinds{
	"probe": func() exchangers.Exchanger { return &probe{Endpoint: Endpoint{"https://idp.test/token"}} },
	"bare":  func() exchangers.Exchanger { return new(probe) },
	"personal": func() exchangers.Exchanger {
		return &probe{Endpoint: Endpoint{"https://idp.test"}, Scopes: defaultScopes}
	},
}

// folder holds a configuration and its secrets.
type folder struct {
	t   testing.TB
	dir string
}

// newFolder makes the files, each of which holds "value of " and its name.
func newFolder(t testing.TB, files ...string) folder {
	f := folder{t, t.TempDir()}
	for _, name := range files {
		f.write(name, "value of "+name)
	}
	return f
}

func (f folder) write(name, content string) {
	f.t.Helper()
	path := filepath.Join(f.dir, name)
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(content), 0o600)); err != nil {
		f.t.Fatal(err)
	}
}

// try loads a credential block that begins on line 5. More of the file may follow it.
func (f folder) try(block string, rest ...string) (*config.Config, error) {
	f.write("leasegate.yaml", "services:\n- name: s\n  upstream: https://api.test\n  credential:\n    "+
		strings.ReplaceAll(block, "\n", "\n    ")+"\n"+strings.Join(rest, "\n"))
	return config.Load(filepath.Join(f.dir, "leasegate.yaml"), kinds)
}

func (f folder) load(block string, rest ...string) *credential.Template {
	f.t.Helper()
	cfg, err := f.try(block, rest...)
	if err != nil {
		f.t.Fatal(err)
	}
	return cfg.Service("s").Credential
}

func bind(t testing.TB, template *credential.Template, identity string, attributes ...string) *credential.Bound {
	t.Helper()
	bound, err := template.Bind(identity, pairs(attributes))
	if err != nil {
		t.Fatalf("%q: %v", identity, err)
	}
	return bound
}

func pairs(list []string) map[string]string {
	attributes := map[string]string{}
	for i := 0; i < len(list); i += 2 {
		attributes[list[i]] = list[i+1]
	}
	return attributes
}

func probeOf(bound *credential.Bound) *probe { return bound.Exchanger.(*probe) }

// refused checks that an identity gets no credential, and is told why without a path or secret.
func (f folder) refused(template *credential.Template, identity, cause string, attributes ...string) {
	f.t.Helper()
	_, err := template.Bind(identity, pairs(attributes))
	if err == nil || !strings.Contains(err.Error(), cause) || strings.Contains(err.Error(), f.dir) || strings.Contains(err.Error(), "value of secrets") {
		f.t.Errorf("%q %q: got %v, want %q", identity, attributes, err, cause)
	}
}

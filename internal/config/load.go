package config

import (
	"crypto/sha256"
	"crypto/x509"
	"encoding/hex"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"

	"github.com/leasegate/leasegate/exchangers"
	"github.com/leasegate/leasegate/internal/authn"
	"github.com/leasegate/leasegate/internal/credential"
	"github.com/leasegate/leasegate/internal/secrets"
	"github.com/leasegate/leasegate/internal/yamldoc"
	"github.com/leasegate/leasegate/secret"
)

// Load reads a configuration whose brokered credentials are of the given kinds.
// Its error has a line for each problem in the file, and quotes no secret. It
// resolves no secret, writes nothing and does not use the network.
func Load(path string, kinds exchangers.Kinds) (*Config, error) {
	data, err := readFile(path)
	if err != nil {
		return nil, fmt.Errorf("reading the configuration: %w", err)
	}
	absolute, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	problems := &yamldoc.Problems{File: path}
	root := yamldoc.Parse(data, problems)
	if root == nil || !problems.Expect(root, yamldoc.Mapping) {
		return nil, problems.Err()
	}
	root = root.Without(func(entry *yamldoc.Node) bool { return extensionKey.MatchString(entry.Key) })
	cfg := &Config{Path: absolute, Hash: hashOf(root), source: source{name: path, root: root}}
	l := &loader{Problems: problems, cfg: cfg, kinds: kinds, dir: filepath.Dir(absolute)}
	if l.decode(root); l.Full() {
		return nil, problems.Err()
	}
	l.settings(root)
	l.listeners(root)
	l.consumers(root.At("consumers"))
	l.services(root.At("services"))
	l.grants(root.At("grants"))
	l.reserveOwnSecrets()
	if err := problems.Err(); err != nil {
		return nil, err
	}
	return cfg, nil
}

// readFile stops one byte past the limit, which is enough to refuse the file.
func readFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, yamldoc.MaxBytes+1))
}

// extensionKey matches the top-level keys that only hold anchors, or are meant for an editor.
var extensionKey = regexp.MustCompile(`^(x-|\$schema$)`)

func hashOf(root *yamldoc.Node) string {
	canonical, _ := root.MarshalJSON() // it holds only strings
	sum := sha256.Sum256(canonical)
	return hex.EncodeToString(sum[:8])
}

// source is the file as it was written, for reporting on it later.
type source struct {
	name    string
	root    *yamldoc.Node
	catalog credential.Catalog
}

// loader completes and checks a Config, beside the nodes that it came from.
type loader struct {
	*yamldoc.Problems
	cfg   *Config
	kinds exchangers.Kinds
	dir   string
}

func (l *loader) decode(root *yamldoc.Node) {
	decoder := yamldoc.Decoder{Problems: l.Problems, Custom: map[reflect.Type]func(*yamldoc.Node, reflect.Value){
		reflect.TypeFor[secret.Ref]():      l.decodeRef,
		reflect.TypeFor[authn.PublicKey](): l.decodePublicKey,
		// A credential is read with the rest of its service in hand.
		reflect.TypeFor[*credential.Template](): func(*yamldoc.Node, reflect.Value) {},
	}}
	decoder.Decode(root, l.cfg)
}

func (l *loader) decodeRef(n *yamldoc.Node, into reflect.Value) {
	ref, ok := credential.ReadRef(n, l.Problems)
	if ok && strings.Contains(ref.Name, "${") {
		l.Reject(n, "placeholders work only in a service's credential")
	} else if ok {
		ref = credential.Located(l.dir, ref)
		l.cfg.source.catalog.Add(ref, n)
		into.Set(reflect.ValueOf(ref))
	}
}

func (l *loader) decodePublicKey(n *yamldoc.Node, into reflect.Value) {
	switch {
	case n.At("d").Given():
		l.Reject(n, "is a private key; give only its public part")
	case n.Kind == yamldoc.Mapping:
		jwk, _ := n.MarshalJSON() // it holds only strings
		into.SetString(string(jwk))
	case l.Expect(n, yamldoc.Scalar):
		into.SetString(n.Text)
	}
}

// reserveOwnSecrets keeps placeholders off what the gateway and its commands
// use without a reference.
func (l *loader) reserveOwnSecrets() {
	catalog := &l.cfg.source.catalog
	for _, path := range []string{l.cfg.Path, l.cfg.inDataDir(keyFileName), l.cfg.inDataDir(vaultName), l.cfg.inDataDir("ca.key")} {
		catalog.Reserve(secret.Ref{Scheme: secret.File, Name: path})
	}
	for _, name := range []string{"LEASEGATE_TOKEN", "LEASEGATE_ADMIN_TOKEN", "LEASEGATE_MASTER_KEY"} {
		catalog.Reserve(secret.Ref{Scheme: secret.Env, Name: name})
	}
}

// locate makes paths absolute.
func (l *loader) locate(paths ...*string) {
	for _, path := range paths {
		*path = secrets.Abs(l.dir, *path)
	}
}

// certPool locates and reads the ca_file of a section. Without one it returns nil.
func (l *loader) certPool(at *yamldoc.Node, path *string) *x509.CertPool {
	l.locate(path)
	pool, err := secrets.ReadCertPool(*path)
	if err != nil {
		l.Add(at, "%v", err)
	}
	return pool
}

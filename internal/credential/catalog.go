package credential

import (
	"path/filepath"
	"regexp"
	"strings"

	"github.com/leasegate/leasegate/internal/secrets"
	"github.com/leasegate/leasegate/internal/yamldoc"
	"github.com/leasegate/leasegate/lease"
	"github.com/leasegate/leasegate/secret"
)

var envName = regexp.MustCompile(`^[\w.${}-]+$`)

// ReadRef reads a reference to a secret, and rejects anything else without quoting it.
func ReadRef(n *yamldoc.Node, problems *yamldoc.Problems) (ref secret.Ref, ok bool) {
	if !problems.Expect(n, yamldoc.Scalar) {
		return ref, false
	}
	switch ref, err := secret.ParseRef(n.Text); {
	case err != nil:
		problems.Reject(n, "%v", err)
	case ref.Scheme == secret.Env && !envName.MatchString(ref.Name), strings.ContainsAny(ref.Name, "\r\n"+gap):
		problems.Reject(n, "what follows %s: must be a name, not the secret itself", ref.Scheme)
	default:
		return ref, true
	}
	return ref, false
}

// Located returns ref with the path of a file made absolute, starting at dir.
func Located(dir string, ref secret.Ref) secret.Ref {
	if ref.Scheme == secret.File {
		ref.Name = secrets.Abs(dir, ref.Name)
	}
	return ref
}

// Catalog knows every secret that a configuration refers to, so that no
// placeholder can be steered onto one. It does not change once that has loaded.
// The zero value is ready to use.
type Catalog struct {
	// Literals holds the references that have no placeholder.
	Literals []Literal

	// fixed and outlines hold spellings, without and with placeholders.
	fixed, outlines map[string]bool
}

// Literal is a reference with no placeholder, and where it is written.
type Literal struct {
	Ref secret.Ref
	At  *yamldoc.Node
}

// Add records a reference that the configuration makes.
func (c *Catalog) Add(ref secret.Ref, at *yamldoc.Node) {
	if c.Reserve(ref); !strings.Contains(ref.Name, gap) {
		c.Literals = append(c.Literals, Literal{ref, at})
	}
}

// Reserve keeps placeholders off something that need not exist.
func (c *Catalog) Reserve(ref secret.Ref) {
	if c.fixed == nil {
		c.fixed, c.outlines = map[string]bool{}, map[string]bool{}
	}
	if strings.Contains(ref.Name, gap) {
		c.outlines[spelling(ref)] = true
	} else {
		c.fixed[spelling(ref)] = true
	}
}

// claimed reports whether the expansion of an outline is meant for something
// else: it is written in full elsewhere, or fits an outline with more fixed text,
// as KEY_ADMIN_a fits KEY_ADMIN_${identity} better than KEY_${identity}.
func (c *Catalog) claimed(expansion, outlined secret.Ref) bool {
	name, own := spelling(expansion), spelling(outlined)
	if c.fixed[name] {
		return true
	}
	for other := range c.outlines {
		if fixedBytes(other) > fixedBytes(own) && fits(name, other) {
			return true
		}
	}
	return false
}

func fixedBytes(outlined string) int { return len(outlined) - strings.Count(outlined, gap) }

func fits(name, outlined string) bool {
	return strings.Count(name, "/") == strings.Count(outlined, "/") &&
		lease.Pattern(strings.ReplaceAll(outlined, gap, "*")).Match(name)
}

// spelling is the same for two references that may name one secret: some systems
// ignore letter case, and a folder may be reached through a link.
func spelling(ref secret.Ref) string {
	if ref.Scheme == secret.File {
		ref.Name = filepath.ToSlash(filepath.Join(withoutLinks(filepath.Dir(ref.Name)), filepath.Base(ref.Name)))
	}
	return strings.ToLower(ref.String())
}

// withoutLinks follows the links in as much of a folder's path as exists.
func withoutLinks(folder string) string {
	if resolved, err := filepath.EvalSymlinks(folder); err == nil {
		return resolved
	}
	if parent := filepath.Dir(folder); parent != folder {
		return filepath.Join(withoutLinks(parent), filepath.Base(folder))
	}
	return folder
}

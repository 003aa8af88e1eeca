// Package config reads the configuration file. A [Config] that [Load] returns is
// valid, has its defaults filled in and its paths made absolute, and never changes.
package config

import (
	"crypto/x509"
	"sort"
	"time"

	"github.com/leasegate/leasegate/credat"
	"github.com/leasegate/leasegate/internal/authn"
	"github.com/leasegate/leasegate/internal/policy"
	"github.com/leasegate/leasegate/internal/secrets"
	"github.com/leasegate/leasegate/internal/vault"
	"github.com/leasegate/leasegate/secret"
)

// Config is the whole file. Fields tagged "-" are derived from the others.
type Config struct {
	Listen    string       `yaml:"listen"`
	PublicURL string       `yaml:"public_url"`
	DataDir   string       `yaml:"data_dir"`
	MasterKey secret.Ref   `yaml:"master_key"`
	OtherKeys []secret.Ref `yaml:"other_keys"`
	TLS       *TLS         `yaml:"tls"`
	// AllowPlaintext lets listeners off loopback go without TLS, as behind a service mesh.
	AllowPlaintext bool `yaml:"allow_plaintext"`
	// DrainDelay is how long new calls are still served after SIGTERM. It counts
	// towards DrainTimeout.
	DrainDelay   time.Duration `yaml:"drain_delay"`
	DrainTimeout time.Duration `yaml:"drain_timeout"`

	Redis        *Redis        `yaml:"redis"`
	Admin        *Admin        `yaml:"admin"`
	ForwardProxy *ForwardProxy `yaml:"forward_proxy"`
	Postgres     *Postgres     `yaml:"postgres"`
	Audit        Audit         `yaml:"audit"`
	Approvals    Approvals     `yaml:"approvals"`
	Caps         Caps          `yaml:"caps"`
	Telemetry    Telemetry     `yaml:"telemetry"`

	Consumers []*authn.Consumer `yaml:"consumers"`
	Services  []*Service        `yaml:"services"`
	Grants    []policy.Grant    `yaml:"grants"`

	// Path is the file, and Hash identifies what it says, however it was saved.
	Path string `yaml:"-"`
	Hash string `yaml:"-"`
	// Secrets resolves the references in this configuration.
	Secrets secret.Resolver `yaml:"-"`
	Policy  *policy.Policy  `yaml:"-"`
	// CredatOwners has an entry for each consumer with credat.
	CredatOwners []CredatOwner `yaml:"-"`

	services  map[string]*Service
	byName    []*Service
	consumers map[string]*authn.Consumer
	source    source
	resolver  *secrets.Resolver
	vault     *vault.Vault
}

// Service returns the service of that name, or nil.
func (c *Config) Service(name string) *Service { return c.services[name] }

// ServicesAfter returns the services whose names follow one, in that order. The caller must not change the list.
func (c *Config) ServicesAfter(name string) []*Service {
	return c.byName[sort.Search(len(c.byName), func(i int) bool { return c.byName[i].Name > name }):]
}

// Consumer returns the consumer of that name, or nil.
func (c *Config) Consumer(name string) *authn.Consumer { return c.consumers[name] }

// CredatOwner is an owner, and the consumer that its agents log in as.
type CredatOwner struct {
	credat.Owner
	Consumer string
}

// TLS is a certificate with its key, and for a listener the CA of its clients.
type TLS struct {
	CertFile     string     `yaml:"cert_file"`
	Key          secret.Ref `yaml:"key"`
	ClientCAFile string     `yaml:"client_ca_file"`

	clientCAs *x509.CertPool
}

// Redis locates the fleet's store by one of URL, Sentinel and Cluster.
type Redis struct {
	URL      string     `yaml:"url"`
	Sentinel *Sentinel  `yaml:"sentinel"`
	Cluster  *Cluster   `yaml:"cluster"`
	Username string     `yaml:"username"`
	Password secret.Ref `yaml:"password"`
	TLS      bool       `yaml:"tls"`
	CAFile   string     `yaml:"ca_file"`

	RootCAs *x509.CertPool `yaml:"-"`
}

// Sentinel finds a Redis primary through its sentinels.
type Sentinel struct {
	Master string   `yaml:"master"`
	Addrs  []string `yaml:"addrs"`
	// Password is the sentinels' own, where they have one.
	Password secret.Ref `yaml:"password"`
}

// Cluster finds a Redis Cluster from some of its nodes.
type Cluster struct {
	Addrs []string `yaml:"addrs"`
}

// Admin is the listener for operators.
type Admin struct {
	Listen string `yaml:"listen"`
	// PublicURL is the base of every approvalUrl. It defaults from Listen.
	PublicURL string            `yaml:"public_url"`
	TLS       *TLS              `yaml:"tls"`
	Operators []*authn.Operator `yaml:"operators"`
}

// ForwardProxy is the listener for tools that honour HTTPS_PROXY.
type ForwardProxy struct {
	Listen     string     `yaml:"listen"`
	PublicURL  string     `yaml:"public_url"`
	TLS        *TLS       `yaml:"tls"`
	CACertFile string     `yaml:"ca_cert_file"`
	CAKey      secret.Ref `yaml:"ca_key"`
}

// ProxyCAWarning is empty unless the replicas of a fleet would each make a CA of their own.
func (c *Config) ProxyCAWarning() string {
	if c.Redis == nil || c.ForwardProxy == nil || c.ForwardProxy.CA() != nil {
		return ""
	}
	return "each replica's forward proxy has a CA of its own; give a fleet one with ca_cert_file and ca_key"
}

// CA returns the configured certificate authority, or nil if the gateway is to make its own.
func (p *ForwardProxy) CA() *TLS {
	if p.CACertFile == "" {
		return nil
	}
	return &TLS{CertFile: p.CACertFile, Key: p.CAKey}
}

// Postgres is the listener for PostgreSQL clients.
type Postgres struct {
	Listen string `yaml:"listen"`
	// PublicURL is the postgres:// URL that handles name. It defaults from Listen.
	PublicURL string `yaml:"public_url"`
	TLS       *TLS   `yaml:"tls"`
}

// Audit says how the log is kept.
type Audit struct {
	// Stdout also writes each record to standard output.
	Stdout bool `yaml:"stdout"`
	// RotateMB is the size at which a new file begins.
	RotateMB int `yaml:"rotate_mb"`
	// Retention is the age at which a file is removed. Zero keeps them all.
	Retention time.Duration `yaml:"retention"`
}

// Approvals says how requests wait for an operator.
type Approvals struct {
	// TTL is how long a request waits for a decision, and a decision for the retry.
	TTL time.Duration `yaml:"ttl"`
	// MaxPending caps the requests that one caller may have waiting.
	MaxPending int      `yaml:"max_pending"`
	Webhook    *Webhook `yaml:"webhook"`
}

// Webhook announces each new approval, signed with Secret.
type Webhook struct {
	URL    string     `yaml:"url"`
	Secret secret.Ref `yaml:"secret"`
	CAFile string     `yaml:"ca_file"`

	RootCAs *x509.CertPool `yaml:"-"`
}

// Caps bounds what the whole fleet does at once.
type Caps struct {
	LeasesPerCaller  int `yaml:"leases_per_caller"`
	MintsPerProvider int `yaml:"mints_per_provider"`
	// QuarantinesPerConsumer bounds those that grants impose, not those of operators.
	QuarantinesPerConsumer int `yaml:"quarantines_per_consumer"`
}

// Telemetry configures logs and traces.
type Telemetry struct {
	// LogLevel is debug, info, warn or error.
	LogLevel string `yaml:"log_level"`
	// OTLPEndpoint receives traces over OTLP/HTTP. Empty turns them off.
	OTLPEndpoint string `yaml:"otlp_endpoint"`
}

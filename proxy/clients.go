package proxy

import (
	"crypto/tls"
	"sync"
	"time"

	"github.com/leasegate/leasegate/broker"
	"github.com/leasegate/leasegate/internal/config"
	"github.com/leasegate/leasegate/proxy/internal/upstream"
	"github.com/leasegate/leasegate/secret"
)

const (
	// pingAfter is how long an upstream's HTTP/2 connection may be silent before it is pinged.
	pingAfter = 10 * time.Second
	// maxWaiting caps a service's requests that have no reply yet, so that a stuck
	// upstream cannot take all the process's memory and descriptors.
	maxWaiting = 10_000
)

// clients holds one upstream client for each service, and replaces it after a reload.
type clients struct {
	mu     sync.RWMutex
	byName map[string]serviceClient
}

type serviceClient struct {
	service *config.Service
	*upstream.Client
}

func (c *clients) of(pass *broker.Pass) *upstream.Client {
	service := pass.Service()
	c.mu.RLock()
	known := c.byName[service.Name]
	c.mu.RUnlock()
	if known.service == service {
		return known.Client
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	if known = c.byName[service.Name]; known.service != service {
		if known.Client != nil {
			go known.Close() // closing a TLS connection may wait for its peer
		}
		known = serviceClient{service, newClient(service, pass.Config().Secrets)}
		c.byName[service.Name] = known
	}
	return known.Client
}

func (c *clients) close() {
	c.mu.RLock()
	defer c.mu.RUnlock()
	for _, client := range c.byName {
		client.Close()
	}
}

func newClient(service *config.Service, secrets secret.Resolver) *upstream.Client {
	trust := &tls.Config{RootCAs: service.RootCAs}
	if service.ClientCert != nil {
		trust.GetClientCertificate = service.ClientCert.Client(secrets)
	}
	return upstream.New(upstream.Options{
		URL:            service.URL,
		TLS:            trust,
		Proxy:          service.Proxy,
		ConnectTimeout: service.Timeouts.Connect,
		HeaderTimeout:  service.Timeouts.Headers,
		PingAfter:      pingAfter,
		MaxWaiting:     maxWaiting,
	})
}

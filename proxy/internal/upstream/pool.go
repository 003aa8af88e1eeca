package upstream

import (
	"slices"
	"sync"
	"time"
)

// pool keeps idle connections, and hands out the most recently used first.
type pool struct {
	mu       sync.Mutex
	idle     []*conn
	sweeping bool
	closed   bool
}

// take returns a connection that is fit for use, or nil.
func (p *pool) take() *conn {
	for {
		c := p.pop()
		if c == nil || c.isQuiet() {
			return c
		}
		c.socket.Close()
	}
}

func (p *pool) pop() *conn {
	p.mu.Lock()
	defer p.mu.Unlock()
	last := len(p.idle) - 1
	if last < 0 {
		return nil
	}
	c := p.idle[last]
	p.idle = slices.Delete(p.idle, last, last+1)
	return c
}

func (p *pool) put(c *conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed || len(p.idle) == maxIdleConns {
		c.socket.Close()
		return
	}
	c.aging = false
	p.idle = append(p.idle, c)
	if !p.sweeping {
		p.sweeping = true
		time.AfterFunc(idleTimeout/2, p.sweep)
	}
}

// sweep closes the connections that have been idle since the sweep before.
func (p *pool) sweep() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.idle = slices.DeleteFunc(p.idle, func(c *conn) bool {
		if c.aging {
			c.socket.Close()
			return true
		}
		c.aging = true
		return false
	})
	if p.sweeping = len(p.idle) > 0; p.sweeping {
		time.AfterFunc(idleTimeout/2, p.sweep)
	}
}

func (p *pool) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, c := range p.idle {
		c.socket.Close()
	}
	p.idle, p.closed = nil, true
}

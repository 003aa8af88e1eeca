package redistest

import (
	"io"
	"net"
	"sync"
	"testing"
)

// Relay passes TCP connections to a server, and stands for the network between them.
type Relay struct {
	Addr string

	mu      sync.Mutex
	changed *sync.Cond
	target  string
	cut     bool
	mute    bool
	conns   map[net.Conn]struct{}
}

// StartRelay listens on loopback, and relays to target.
func StartRelay(t testing.TB, target string) *Relay {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	r := &Relay{Addr: listener.Addr().String(), target: target, conns: map[net.Conn]struct{}{}}
	r.changed = sync.NewCond(&r.mu)
	t.Cleanup(func() {
		_ = listener.Close()
		r.Drop()
		r.Heal()
	})
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go r.serve(client)
		}
	}()
	return r
}

// URL returns the relay's address as a redis:// URL.
func (r *Relay) URL() string { return "redis://" + r.Addr + "/0" }

// Cut holds back all bytes, both ways, and closes nothing: a partition.
func (r *Relay) Cut() { r.change(func() { r.cut = true }) }

// LoseReply closes the next connection on which the server answers, before the answer arrives.
func (r *Relay) LoseReply() { r.change(func() { r.mute = true }) }

// Heal undoes Cut. What was held back arrives late.
func (r *Relay) Heal() { r.change(func() { r.cut = false }) }

// Point sends new connections to another server. Those that are open stay where they are.
func (r *Relay) Point(target string) { r.change(func() { r.target = target }) }

// Drop closes every open connection.
func (r *Relay) Drop() {
	r.change(func() {
		for conn := range r.conns {
			_ = conn.Close()
		}
	})
}

func (r *Relay) change(apply func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	apply()
	r.changed.Broadcast()
}

func (r *Relay) serve(client net.Conn) {
	defer client.Close()
	var target string
	r.change(func() { r.conns[client], target = struct{}{}, r.target })
	defer r.change(func() { delete(r.conns, client) })
	server, err := net.Dial("tcp", target)
	if err != nil {
		return
	}
	go func() {
		defer server.Close()
		_, _ = io.Copy(link{r, server, false}, client)
	}()
	_, _ = io.Copy(link{r, client, true}, server)
}

// link is one direction of a connection.
type link struct {
	relay   *Relay
	to      net.Conn
	replies bool
}

func (l link) Write(data []byte) (int, error) {
	l.relay.mu.Lock()
	for l.relay.cut {
		l.relay.changed.Wait()
	}
	lost := l.replies && l.relay.mute
	if lost {
		l.relay.mute = false
	}
	l.relay.mu.Unlock()
	if lost {
		return 0, net.ErrClosed
	}
	return l.to.Write(data)
}

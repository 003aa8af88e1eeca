// Package launch runs a command with leases in its environment.
//
// The command gets no secret of its parent's, and its leases are renewed while it
// runs and released when it ends.
package launch

import (
	"context"
	"fmt"
	"os/exec"

	"github.com/leasegate/leasegate/crp"
)

// Job is the leases that a command is to have.
type Job struct {
	Gateway *crp.Client
	// GatewayCAFile, unless empty, is a CA that the command trusts too.
	GatewayCAFile string
	// Params is what is asked of each of the Services.
	Params   crp.UseParams
	Services []string
	// Proxied sends the command's HTTP through the forward proxy.
	Proxied bool
	// Warn hears of a lease that ends early, or cannot be released.
	Warn func(error)
}

// Run adds the leases to the child's Env, runs it, and returns its exit status.
func (j Job) Run(ctx context.Context, child *exec.Cmd) (status int, err error) {
	var handles []crp.Handle
	for _, j.Params.Service = range j.Services {
		held, err := j.Gateway.Hold(ctx, j.Params)
		if err != nil {
			return 0, err
		}
		defer j.watch(held)()
		handles = append(handles, held.Handle)
	}
	env := &environment{variables: child.Env, gateway: j.Gateway, gatewayCAFile: j.GatewayCAFile}
	defer env.removeFiles()
	env.addHandles(handles)
	if err = env.addDatabase(handles); err == nil && j.Proxied {
		err = env.addProxy(ctx, handles)
	}
	if err != nil {
		return 0, err
	}
	child.Env = env.variables
	return standIn(child)
}

// watch warns if the lease ends early, and returns the function that releases it.
// The command runs on without it, so that it can wind up in its own way.
func (j Job) watch(held *crp.Held) (release func()) {
	warn := func(err error) { j.Warn(fmt.Errorf("%s: %w", held.Handle.Service, err)) }
	finished, released := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(released)
		select {
		case <-held.Done():
			warn(held.Err())
		case <-finished:
		}
		if err := held.Close(); err != nil {
			warn(fmt.Errorf("the lease is left to expire, as releasing it failed: %w", err))
		}
	}()
	return func() {
		close(finished)
		<-released
	}
}

package express

import (
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"testing"
	"testing/synctest"
	"time"
)

// inFakeTime runs a test against a server that has its real patience.
func inFakeTime(t *testing.T, handler http.HandlerFunc, test func(*client)) {
	synctest.Test(t, func(t *testing.T) {
		c := adopted(t, New(newGeneral(handler)))
		ok(t, c.SetDeadline(time.Now().Add(24*time.Hour)))
		test(c)
	})
}

func (c *client) expectEndAfter(want time.Duration) {
	c.Helper()
	began := time.Now()
	_, _ = io.Copy(io.Discard, c.replies)
	if got := time.Since(began); got != want {
		c.Errorf("closed after %v, want %v", got, want)
	}
}

func TestSilenceEndsAConnection(t *testing.T) {
	general := newGeneral(echo)
	forHead := patience + general.ReadHeaderTimeout
	inFakeTime(t, echo, func(c *client) { c.expectEndAfter(forHead) })
	inFakeTime(t, echo, func(c *client) {
		c.send(get).expect("express")
		c.expectEndAfter(general.IdleTimeout)
	})
	inFakeTime(t, echo, func(c *client) {
		c.send(post).send("\r\n").expect("express")
		c.send(post).expectEndAfter(forHead)
	})
}

func TestSilenceEndsAHandshake(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := New(newGeneral(echo))
		defer s.Close()
		near, far := net.Pipe()
		s.Adopt(tls.Server(far, new(tls.Config)))
		c := newClient(t, near)
		ok(t, c.SetDeadline(time.Now().Add(24*time.Hour)))
		c.expectEndAfter(s.general.ReadHeaderTimeout)
	})
}

func TestALateRequestIsTheGeneralServers(t *testing.T) {
	inFakeTime(t, echo, func(c *client) {
		time.Sleep(2 * patience)
		c.send(get).expect("general")
	})
	inFakeTime(t, echo, func(c *client) {
		for _, b := range get {
			time.Sleep(patience / 3)
			c.send(string(b))
		}
		c.expect("general")
	})
}

func TestAHandlerOutlastsEveryTimeout(t *testing.T) {
	inFakeTime(t, func(w http.ResponseWriter, r *http.Request) {
		select {
		case <-r.Context().Done():
		case <-time.After(10 * time.Hour):
			fmt.Fprint(w, serverOf(w))
		}
	}, func(c *client) { c.send(get).expect("express") })
}

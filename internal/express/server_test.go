package express

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/leasegate/leasegate/internal/netconn"
)

func TestAConnectionIsHandedOverForGood(t *testing.T) {
	addr := start(t, echo)
	for _, request := range []string{
		post + "Transfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
		post + "Upgrade: websocket\r\n\r\n",
		"CONNECT / HTTP/1.1\r\nHost: h\r\n\r\n",
		post + "A: " + strings.Repeat("a", maxRequestBytes) + "\r\n\r\n",
	} {
		c := dial(t, addr)
		c.send(get).expect("express")
		c.send(post + "Content-Length: 2\r\n\r\n").send("a").send("b").expect("expressab")
		c.send(request).expect("general")
		c.send(get).expect("general")
	}
}

func TestASlowRequestIsNotAwaited(t *testing.T) {
	begun := make(chan string)
	c := dial(t, serve(t, New(newGeneral(func(w http.ResponseWriter, r *http.Request) {
		begun <- serverOf(w)
		echo(w, r)
	})), listen(t)))
	if c.send(post + "Content-Length: 2\r\n\r\na"); <-begun != "general" {
		t.Fatal("the handler got a request that had not arrived")
	}
	c.send("b").expect("generalab")
}

func TestALowerLimitOnHeadsHolds(t *testing.T) {
	general := newGeneral(echo)
	general.MaxHeaderBytes = 1 << 10
	c := dial(t, serve(t, patient(general), listen(t))).send(post + "A: " + strings.Repeat("a", 8<<10) + "\r\n\r\n")
	if reply, _ := c.reply(); reply.StatusCode != http.StatusRequestHeaderFieldsTooLarge {
		t.Errorf("got %s", reply.Status)
	}
}

func TestARewoundConnectionCanBeHalfClosed(t *testing.T) {
	c := dial(t, start(t, echo)).send(get)
	ok(t, (&Rewound{Conn: c.Conn}).CloseWrite())
	c.expect("express")
	c.expectEnd()
}

func TestALargeRequestLeavesNoLargeBuffer(t *testing.T) {
	c := adopted(t, patient(newGeneral(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, cap(w.(*response).conn.in.unread) > usualBytes)
	})))
	c.send(post + "Content-Length: 40000\r\n\r\n" + strings.Repeat("a", 40000)).reply()
	c.send(get).expect("false")
}

func TestADerivedContextNeedsNoGoroutine(t *testing.T) {
	dial(t, start(t, func(w http.ResponseWriter, r *http.Request) {
		derived, cancel := context.WithCancel(r.Context())
		defer cancel()
		r.Context().(*requestContext).cancel()
		fmt.Fprint(w, derived.Err())
	})).send(get).expect(context.Canceled.Error())
}

func TestAPlainRequestCannotSwitchProtocols(t *testing.T) {
	addr := start(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusSwitchingProtocols) })
	dial(t, addr).send(get).expectEnd()
}

func TestTheContextEndsWhenTheCallerGoes(t *testing.T) {
	begun, ended := make(chan string), make(chan error)
	c := dial(t, start(t, func(w http.ResponseWriter, r *http.Request) {
		derived, cancel := context.WithTimeout(r.Context(), 30*time.Second)
		defer cancel()
		begun <- serverOf(w)
		<-derived.Done()
		ended <- derived.Err()
	}))
	if c.send(get); <-begun != "express" {
		t.Error("the request was handed over")
	}
	c.Close()
	if err := <-ended; !errors.Is(err, context.Canceled) {
		t.Error(err)
	}
}

func TestTheContextEndsWithTheHandlerAndLosesNoBytes(t *testing.T) {
	contexts, resume := make(chan context.Context), make(chan struct{})
	c := dial(t, start(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/watched" && r.Context().Err() != nil {
			t.Error("the context began ended")
		}
		contexts <- r.Context()
		<-resume
		echo(w, r)
	}))
	const watched = "GET /watched HTTP/1.1\r\nHost: h\r\n\r\n"
	c.send(watched)
	for _, early := range []string{watched, get, ""} {
		ctx := <-contexts
		c.send(early)
		resume <- struct{}{}
		if c.expect("express"); ctx.Err() == nil {
			t.Error("the context outlives its handler")
		}
	}
	c.send(watched)
	<-contexts
	resume <- struct{}{}
	c.expect("express")
}

func TestAReadDeadlineInThePastEndsTheContext(t *testing.T) {
	handler := func(w http.ResponseWriter, r *http.Request) {
		control := http.NewResponseController(w)
		_ = control.SetReadDeadline(time.Now().Add(time.Hour))
		_ = control.SetReadDeadline(time.Time{})
		fmt.Fprint(w, r.Context().Err())
		go func() { _ = control.SetReadDeadline(netconn.LongAgo) }()
		<-r.Context().Done()
	}
	for _, addr := range []string{serve(t, newGeneral(handler), listen(t)), start(t, handler)} {
		dial(t, addr).send(get).expect("<nil>")
	}
}

func TestRequestsSentAheadDoNotPileUp(t *testing.T) {
	c := adopted(t, patient(newGeneral(func(w http.ResponseWriter, r *http.Request) {
		ctx := r.Context().(*requestContext)
		ctx.watch()
		<-ctx.watching
		fmt.Fprint(w, len(ctx.in.unread) <= maxRequestBytes)
	})))
	go func() { _, _ = io.WriteString(c, strings.Repeat(get, 100_000)) }()
	for range 8 {
		c.expect("true")
	}
}

func TestARequestMayComeAByteAtATime(t *testing.T) {
	c := adopted(t, patient(newGeneral(echo)))
	for _, b := range post + "Content-Length: 2\r\n\r\nab" {
		c.send(string(b))
	}
	c.expect("expressab")
}

func TestAPanicCostsOnlyItsConnection(t *testing.T) {
	logged := make(lines, 3)
	general := newGeneral(func(_ http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost {
			panic(http.ErrAbortHandler)
		}
		panic("in the handler")
	})
	general.ErrorLog.SetOutput(logged)
	addr := serve(t, patient(general), listen(t))
	dial(t, addr).send(post + "\r\n").expectEnd()
	dial(t, addr).send(get).expectEnd()

	faulty := &tls.Config{GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { panic("in the handshake") }}
	addr = serve(t, patient(general), tls.NewListener(listen(t), faulty))
	if err := tls.Client(dial(t, addr), &tls.Config{ServerName: "h"}).Handshake(); !errors.Is(err, io.EOF) {
		t.Errorf("the handshake: %v", err)
	}
	for _, want := range []string{"in the handler", "in the handshake"} {
		if got := <-logged; !strings.Contains(got, want) {
			t.Errorf("logged %.200q, want %q", got, want)
		}
	}
}

func TestABodyOutlivesItsRequestUnchanged(t *testing.T) {
	bodies := make(chan io.Reader, 2)
	c := dial(t, start(t, func(_ http.ResponseWriter, r *http.Request) { bodies <- r.Body }))
	c.send(post + "Content-Length: 5\r\n\r\nfirst").expect("")
	c.send(post + "Content-Length: 5\r\n\r\nother").expect("")
	if late, _ := io.ReadAll(<-bodies); string(late) != "first" {
		t.Errorf("a late reader got %q", late)
	}
}

func TestAWriteDeadlineHoldsForOneReply(t *testing.T) {
	failures := make(chan error, 1)
	addr := start(t, func(w http.ResponseWriter, r *http.Request) {
		control := http.NewResponseController(w)
		switch r.URL.Path {
		case "/before":
			_ = control.SetWriteDeadline(netconn.LongAgo)
			if control.Flush() != nil {
				failures <- r.Context().Err()
			}
		case "/long":
			_ = control.SetWriteDeadline(netconn.LongAgo)
			if _, err := w.Write(make([]byte, 64<<10)); err != nil {
				failures <- r.Context().Err()
			}
		case "/after":
			w.Header().Set("Content-Length", "0")
			_ = control.Flush()
			_ = control.SetWriteDeadline(netconn.LongAgo)
		}
	})
	for _, path := range []string{"/before", "/long"} {
		dial(t, addr).send("GET " + path + " HTTP/1.1\r\nHost: h\r\n\r\n").expectEnd()
		if <-failures == nil {
			t.Errorf("%s: a failed write left the context alive", path)
		}
	}
	c := dial(t, addr)
	c.send("GET /after HTTP/1.1\r\nHost: h\r\n\r\n").expect("")
	c.send(get).expect("")
}

func TestRequestsKnowTheirConnection(t *testing.T) {
	lender := httptest.NewTLSServer(nil) // for its certificate
	defer lender.Close()
	l := tls.NewListener(listen(t), &tls.Config{Certificates: lender.TLS.Certificates, NextProtos: []string{"h2", "http/1.1"}})
	type key struct{}
	general := newGeneral(func(w http.ResponseWriter, r *http.Request) {
		ctx := r.Context()
		fmt.Fprint(w, serverOf(w), " ", r.Proto, " ", r.TLS.HandshakeComplete, ctx.Value(http.LocalAddrContextKey), ctx.Value(key{}) == r.RemoteAddr)
	})
	general.ConnContext = func(ctx context.Context, c net.Conn) context.Context {
		return context.WithValue(ctx, key{}, c.RemoteAddr().String())
	}
	addr := serve(t, patient(general), l)
	for want, c := range map[string]struct{ h2, closes bool }{
		"express HTTP/1.1": {}, "general HTTP/1.1": {closes: true}, "general HTTP/2.0": {h2: true},
	} {
		transport := &http.Transport{ForceAttemptHTTP2: c.h2, DisableKeepAlives: c.closes, TLSClientConfig: lender.Client().Transport.(*http.Transport).TLSClientConfig.Clone()}
		reply, err := (&http.Client{Transport: transport}).Get("https://" + addr)
		ok(t, err)
		got, _ := io.ReadAll(reply.Body)
		reply.Body.Close()
		if want += " true " + addr + " true"; string(got) != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	if reply, _ := dial(t, addr).send(get).reply(); reply.StatusCode != http.StatusBadRequest {
		t.Errorf("a request without TLS got %s", reply.Status)
	}
}

func TestShutdownFinishesWhatHasBegun(t *testing.T) {
	begun, resume := make(chan struct{}), make(chan struct{})
	s := patient(newGeneral(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPut {
			flush(w)
		}
		if r.Method != http.MethodGet {
			begun <- struct{}{}
			<-resume
		}
		echo(w, r)
	}))
	addr := serve(t, s, listen(t))
	idle, busy, streaming := dial(t, addr), dial(t, addr), dial(t, addr)
	idle.send(get).expect("express")
	busy.send(post + "\r\n")
	streaming.send("PUT / HTTP/1.1\r\nHost: h\r\n\r\n")
	<-begun
	<-begun

	hasty, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	if err := s.Shutdown(hasty); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("with a request under way, Shutdown returned %v", err)
	}
	idle.expectEnd()
	close(resume)
	if reply, body := busy.reply(); body != "express" || !reply.Close {
		t.Errorf("got %q, closing %t", body, reply.Close)
	}
	busy.expectEnd()
	streaming.expect("express")
	streaming.expectEnd()
	ok(t, s.Shutdown(t.Context()))
}

func TestNothingBeginsAfterShutdown(t *testing.T) {
	s := patient(newGeneral(echo))
	ok(t, s.Shutdown(t.Context()))
	adopted(t, s).expectEnd()
	near, far := net.Pipe()
	s.handovers.give(far)
	newClient(t, near).expectEnd()

	s = patient(newGeneral(echo))
	c := adopted(t, s)
	s.closing.Store(true) // as when Shutdown has taken it for idle, and is about to close it
	c.send(get).expectEnd()
}

func TestCloseCutsOffARequest(t *testing.T) {
	begun := make(chan struct{})
	s := patient(newGeneral(func(_ http.ResponseWriter, r *http.Request) {
		begun <- struct{}{}
		<-r.Context().Done()
	}))
	addr := serve(t, s, listen(t))
	plain, other := dial(t, addr).send(get), dial(t, addr).send(post+"Connection: close\r\n\r\n")
	<-begun
	<-begun
	ok(t, s.Close())
	plain.expectEnd()
	other.expectEnd()
}

package main

import (
	"bufio"
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"os"
	"strconv"
	"strings"
	"time"
)

const idleStreams = 5000

func streamSuite(l *lab) {
	largeBody(l)

	events := l.serve(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		for range must(strconv.Atoi(r.FormValue("events"))) {
			fmt.Fprintf(w, "data: %d\n\n", time.Now().UnixNano())
			w.(http.Flusher).Flush()
			time.Sleep(5 * time.Millisecond)
		}
		<-r.Context().Done()
	})
	g, client := l.gateway(setup{upstream: events, redis: l.redis()}), l.httpClient()
	url := g.use(asAgent(0)).ProxyBaseURL + route
	direct, bare, through := eventDelay(client, events), eventDelay(client, "http://"+l.bare(events).addr), eventDelay(client, url)
	fmt.Printf("added to a server-sent event: %v (bare: %v)\n", through-direct, bare-direct)

	before := g.mebibytes("VmRSS")
	each(0, idleStreams, connections, func(int) error {
		reply, err := client.Get(url + "?events=1")
		if err == nil {
			l.onStop(func() { reply.Body.Close() })
		}
		return err
	})
	time.Sleep(2 * time.Second)
	fmt.Printf("%d idle streams: %.0f kB each\n", idleStreams, (g.mebibytes("VmRSS")-before)*(1<<20)/1000/idleStreams)
}

func largeBody(l *lab) {
	file := must(os.Create(l.path("large")))
	must(io.CopyN(file, rand.Reader, 1<<30))
	check(file.Close())
	defer os.Remove(file.Name())

	upstream := l.nginx(false)
	bare, g := l.bare(upstream), l.gateway(setup{upstream: upstream, redis: l.redis()})
	url, before := g.use(asAgent(0)).ProxyBaseURL, g.mebibytes("VmRSS")
	download := func(base string) time.Duration {
		return timed(func() { run("curl", "-fsS", "--noproxy", "*", "-o", os.DevNull, base+"/items/large") })
	}
	var bares, ours []time.Duration
	for range *rounds {
		bares, ours = append(bares, download("http://"+bare.addr)), append(ours, download(url))
	}
	fmt.Printf("a body of 1 GiB: %v, %s bare's speed; memory grew by %.0f MiB\n", median(ours), ratio(median(bares), median(ours)), g.mebibytes("VmHWM")-before)
}

// eventDelay is the median time from the upstream's write to the client's read.
func eventDelay(client *http.Client, url string) time.Duration {
	const events = 300
	reply := must(client.Get(url + "?events=" + strconv.Itoa(events)))
	defer reply.Body.Close()
	var delays []time.Duration
	for lines := bufio.NewScanner(reply.Body); len(delays) < events && lines.Scan(); {
		if sent, ok := strings.CutPrefix(lines.Text(), "data: "); ok {
			delays = append(delays, time.Since(time.Unix(0, must(strconv.ParseInt(sent, 10, 64)))))
		}
	}
	return median(delays)
}

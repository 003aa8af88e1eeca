// Command bench measures the gateway beside a bare proxy, in one run on loopback,
// and prints ratios. What is measured gets one core; load, upstream and Redis
// share another. It needs Linux, two cores, wrk, nginx and redis-server.
package main

import (
	"cmp"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"
)

var (
	rounds   = flag.Int("rounds", 3, "interleaved runs, of which the median counts")
	duration = flag.Duration("duration", 3*time.Second, "length of each run")
	leases   = flag.Int("leases", 1_000_000, "live leases that the suite scale ends with")
	agents   = flag.Int("agents", 100_000, "agents that the suite agents ends with")
	soakFor  = flag.Duration("soak", 20*time.Minute, "length of the suite soak")
	only     = flag.String("only", "", "run only the rows whose name matches this pattern, beside the first")
	binary   = flag.String("binary", "", "the leasegate to measure, instead of building one")
)

var suites = map[string]func(*lab){
	"proxy": proxySuite, "tls": tlsSuite, "start": startSuite, "streams": streamSuite, "postgres": postgresSuite,
	"mints": mintSuite, "revoke": revokeSuite, "scale": scaleSuite, "agents": agentSuite, "wide": wideSuite, "soak": soakSuite,
}

func main() {
	log.SetFlags(0)
	flag.Usage = func() {
		log.Print("usage: go run ./internal/bench [flags] [proxy|tls|start|streams|postgres|mints|revoke|scale|agents|wide|soak]...")
		flag.PrintDefaults()
	}
	flag.Parse()
	names := flag.Args()
	if len(names) == 0 {
		names = []string{"proxy"}
	}
	if slices.ContainsFunc(names, func(name string) bool { return suites[name] == nil }) {
		flag.Usage()
		os.Exit(2)
	}

	l := newLab()
	defer l.close()
	interrupted := make(chan os.Signal, 1)
	signal.Notify(interrupted, os.Interrupt, syscall.SIGTERM)
	go func() {
		<-interrupted
		l.close()
		os.Exit(1)
	}()
	l.build()
	for _, name := range names {
		fmt.Printf("\n== %s\n", name)
		suites[name](l)
		l.stopAll()
	}
}

// must and check panic, so that main's deferred close stops what was started.
func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func median[T cmp.Ordered](values []T) T { return slices.Sorted(slices.Values(values))[len(values)/2] }

func timed(work func()) time.Duration {
	began := time.Now()
	work()
	return time.Since(began)
}

func ratio[T time.Duration | float64](a, b T) string {
	return fmt.Sprintf("%.2f ×", float64(a)/float64(b))
}

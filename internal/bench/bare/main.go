// Command bare is what benchmarks compare the gateway with: gorilla/mux in front
// of httputil.ReverseProxy, setting one header and checking nothing. With -tcp it
// is a plain TCP relay instead.
package main

import (
	"crypto/tls"
	"crypto/x509"
	"flag"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"strings"
	"sync"

	"github.com/gorilla/mux"
)

type buffers struct{ sync.Pool }

func (b *buffers) Get() []byte    { return b.Pool.Get().(*[32 << 10]byte)[:] }
func (b *buffers) Put(buf []byte) { b.Pool.Put((*[32 << 10]byte)(buf)) }

func main() {
	listen, upstream := flag.String("listen", "", "address"), flag.String("upstream", "", "URL, or address with -tcp")
	pem := flag.String("tls", "", "file with a certificate and its key, served and trusted")
	tcp := flag.Bool("tcp", false, "relay TCP")
	flag.Parse()
	if *tcp {
		log.Fatal(relay(*listen, *upstream))
	}
	log.Fatal(serve(*listen, *upstream, *pem))
}

func serve(listen, upstream, pem string) error {
	target, err := url.Parse(upstream)
	if err != nil {
		return err
	}
	bearer := "Bearer " + strings.Repeat("t", 800)
	transport := &http.Transport{MaxIdleConns: 512, MaxIdleConnsPerHost: 512, DisableCompression: true}
	router := mux.NewRouter()
	router.PathPrefix("/").Handler(&httputil.ReverseProxy{
		Transport: transport, BufferPool: &buffers{sync.Pool{New: func() any { return new([32 << 10]byte) }}},
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(target)
			r.Out.Header.Set("Authorization", bearer)
		},
	})
	if pem == "" {
		return http.ListenAndServe(listen, router)
	}
	trusted, err := os.ReadFile(pem)
	if err != nil {
		return err
	}
	transport.TLSClientConfig = &tls.Config{RootCAs: x509.NewCertPool()}
	transport.TLSClientConfig.RootCAs.AppendCertsFromPEM(trusted)
	return http.ListenAndServeTLS(listen, pem, pem, router)
}

func relay(listen, upstream string) error {
	listener, err := net.Listen("tcp", listen)
	for err == nil {
		var client, server net.Conn
		if client, err = listener.Accept(); err != nil {
			break
		}
		if server, err = net.Dial("tcp", upstream); err != nil {
			break
		}
		for _, pair := range [][2]net.Conn{{client, server}, {server, client}} {
			go func() {
				_, _ = io.Copy(pair[0], pair[1])
				pair[0].Close()
			}()
		}
	}
	return err
}

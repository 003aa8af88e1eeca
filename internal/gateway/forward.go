package gateway

import (
	"net/http"

	"github.com/gorilla/mux"

	"github.com/leasegate/leasegate/crp"
	"github.com/leasegate/leasegate/internal/config"
	"github.com/leasegate/leasegate/proxy"
)

// startForward serves the forward proxy, if there is one.
func (g *Gateway) startForward(cfg *config.Config) error {
	settings := cfg.ForwardProxy
	if settings == nil {
		return nil
	}
	l, err := g.listen("forward", settings.Listen, settings.TLS, cfg.Secrets, &settings.PublicURL)
	if err != nil {
		return err
	}
	if g.forward, err = proxy.NewForward(g.proxy, cfg, g.newHTTPServer); err != nil {
		return err
	}
	if warning := cfg.ProxyCAWarning(); warning != "" {
		g.log.Warn(warning)
	}
	g.serve(l, g.forward, func() error { return g.forward.Serve(l.secured()) })
	return nil
}

func (g *Gateway) mountProxyCA(router *mux.Router) {
	if g.forward != nil {
		router.Path(crp.ProxyCAPath).Methods(http.MethodGet, http.MethodHead).HandlerFunc(g.forward.ServeCA)
	}
}

package gateway

import (
	"net/http"

	"github.com/gorilla/mux"

	"github.com/leasegate/leasegate/internal/admin"
	"github.com/leasegate/leasegate/internal/config"
	"github.com/leasegate/leasegate/internal/console"
)

// listenAdmin comes before the broker, which names the listener in every approvalUrl.
// It returns nil if the configuration has none.
func (g *Gateway) listenAdmin(cfg *config.Config) (*listener, error) {
	if cfg.Admin == nil {
		return nil, nil
	}
	return g.listen("admin", cfg.Admin.Listen, cfg.Admin.TLS, cfg.Secrets, &cfg.Admin.PublicURL)
}

func (g *Gateway) adminRouter() http.Handler {
	router := mux.NewRouter().SkipClean(true).UseEncodedPath()
	page := console.New(g.broker, g.audit)
	page.Mount(router)
	g.admin = admin.New(admin.Options{
		Broker: g.broker, Audit: g.audit,
		Session: page.Identify, Recent: g.metrics.Recent, Ready: g.Ready,
	})
	g.admin.Mount(router)
	g.mountHealth(router)
	g.metrics.Watch(g.broker, g.Ready)
	router.Path("/metrics").Handler(g.metrics.Handler())
	return router
}

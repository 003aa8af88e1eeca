package endpoint

import (
	"net/http"
	"net/url"
	"strconv"

	"github.com/gorilla/mux"

	"github.com/leasegate/leasegate/broker"
	"github.com/leasegate/leasegate/crp"
	"github.com/leasegate/leasegate/internal/httpjson"
)

type registryHandler func(w http.ResponseWriter, r *http.Request, registry *broker.Registry, id string)

func (e *Endpoint) withRegistry(handle registryHandler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		p, err := e.identify(r)
		if err != nil {
			e.turnAway(w, r, err)
			return
		}
		registry, err := e.broker.RegistryFor(p)
		if err != nil {
			httpjson.Problem(w, err)
			return
		}
		id, _ := url.PathUnescape(mux.Vars(r)["id"]) // the server has refused broken escapes
		handle(w, r, registry, id)
	}
}

func listAgents(w http.ResponseWriter, r *http.Request, registry *broker.Registry, _ string) {
	query := r.URL.Query()
	limit, err := strconv.Atoi(query.Get("limit"))
	if query.Has("limit") && (err != nil || limit <= 0) {
		httpjson.Problem(w, httpjson.Invalid("limit: must be a positive number"))
		return
	}
	page, err := registry.List(r.Context(), query.Get("cursor"), limit)
	httpjson.Respond(w, page, err)
}

func showAgent(w http.ResponseWriter, r *http.Request, registry *broker.Registry, id string) {
	agent, err := registry.Get(r.Context(), id)
	httpjson.Respond(w, agent, err)
}

func putAgent(w http.ResponseWriter, r *http.Request, registry *broker.Registry, id string) {
	var agent crp.Agent
	asked, err := httpjson.Read[crp.Registration](w, r)
	if err == nil {
		agent, err = registry.Put(r.Context(), id, asked)
	}
	httpjson.Respond(w, agent, err)
}

func retireAgent(w http.ResponseWriter, r *http.Request, registry *broker.Registry, id string) {
	retirement, err := registry.Retire(r.Context(), id)
	httpjson.Respond(w, retirement, err)
}

package admin

import (
	"net/url"
	"strconv"

	"github.com/gorilla/mux"

	"github.com/leasegate/leasegate/broker"
	"github.com/leasegate/leasegate/internal/httpjson"
)

func (c call) segment(name string) string { return mux.Vars(c.Request)[name] }

func (c call) query(name string) string { return c.URL.Query().Get(name) }

// limit is zero if the call names none.
func (c call) limit() (int, error) {
	limit, err := strconv.Atoi(c.query("limit"))
	if c.query("limit") != "" && (err != nil || limit <= 0) {
		return 0, httpjson.Invalid("limit: must be a positive number")
	}
	return limit, nil
}

func (c call) leaseFilter() broker.LeaseFilter {
	return broker.LeaseFilter{Agent: c.query("identity"), Consumer: c.query("consumer"), Subject: c.query("subject"), Service: c.query("service")}
}

func queryOf(f broker.LeaseFilter) url.Values {
	return url.Values{"identity": {f.Agent}, "consumer": {f.Consumer}, "subject": {f.Subject}, "service": {f.Service}}
}

package proxy

import (
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/leasegate/leasegate/internal/config"
	"github.com/leasegate/leasegate/lease"
	"github.com/leasegate/leasegate/proxy/internal/amount"
	"github.com/leasegate/leasegate/proxy/internal/override"
)

const (
	// maxQueryKeys and maxQueryKeyBytes bound what a caller can put in an audit record.
	maxQueryKeys     = 32
	maxQueryKeyBytes = 64
	// maxValuedBody is the largest body that a transaction's value is read from.
	maxValuedBody = 1 << 20
)

func (x *exchange) queryKeys() (keys []string) {
	if x.r.URL.RawQuery == "" {
		return nil
	}
	for param := range strings.SplitSeq(x.r.URL.RawQuery, "&") {
		key := paramName(param)
		if key == "" || len(key) > maxQueryKeyBytes || x.isPrivate(key) || slices.Contains(keys, key) {
			continue
		}
		if keys = append(keys, key); len(keys) == maxQueryKeys {
			break
		}
	}
	return keys
}

// form returns the kind of form that a server might take the body for.
func (x *exchange) form() (form override.Form, isForm bool) {
	if x.upload == nil || x.r.Method != http.MethodPost {
		return form, false
	}
	return override.FormOf(mediaType(x.r.Header))
}

// withFormOverrides adds the methods that a form asks the request to be taken for.
// One that is too large to read first is guarded instead, and may ask for none.
func (x *exchange) withFormOverrides(methods override.Methods, form override.Form) override.Methods {
	// A body of no stated type or length may be half of a conversation, so it is not waited for.
	if x.upload.isSmall() || mediaType(x.r.Header) != "" && !x.upload.expectsContinue() {
		if body, whole := x.upload.readAhead(smallBody); whole {
			return methods.InBody(form, body)
		}
	}
	x.upload.guardForm(form)
	return methods
}

var sessionToken = regexp.MustCompile(lease.SessionPrefix + `[\w-]+`)

// findSessionToken finds one however an SDK has dressed it, as after "Bearer" or inside a signature.
func findSessionToken(text string) string {
	if !strings.Contains(text, lease.SessionPrefix) {
		return ""
	}
	for _, token := range sessionToken.FindAllString(text, -1) {
		if _, wellFormed := lease.SessionKey(token); wellFormed {
			return token
		}
	}
	return ""
}

// SessionToken looks where the service takes its credential, and wherever else SDKs put an API key.
func (x *exchange) SessionToken(service *config.Service) string {
	place := service.Credential.Place()
	var places []string
	if place.Query != "" {
		places = x.r.URL.Query()[place.Query]
	}
	for name, values := range x.r.Header {
		if name == place.Header || isCallersCredential(name) {
			places = append(places, values...)
		}
	}
	if user, password, ok := x.r.BasicAuth(); ok {
		places = append(places, password, user)
	}
	return findSessionToken(strings.Join(places, " "))
}

// TransactionValue reads the value only from a request that no server could read another from.
func (x *exchange) TransactionValue(service *config.Service) (float64, error) {
	where, header := service.TransactionValue, x.r.Header
	if where == nil {
		return 0, errors.New("the service does not say where a request states its value")
	}
	if where.Header != "" {
		return x.valueInHeader(http.CanonicalHeaderKey(where.Header))
	}
	if len(header["Content-Type"]) > 1 || header["Content-Encoding"] != nil || isHopByHop("Content-Type", header["Connection"]) {
		return 0, errors.New("the body is encoded, or its type is in doubt")
	}
	body, whole := x.upload.readAhead(maxValuedBody)
	if !whole {
		return 0, fmt.Errorf("the body is incomplete or over %d bytes", maxValuedBody)
	}

	// Many frameworks merge the query with the body, so the value may be in only one of them.
	query, kind := x.r.URL.RawQuery, mediaType(header)
	isForm := kind == "application/x-www-form-urlencoded"
	switch {
	case where.JSON != "" && isJSON(kind):
		if member, _, _ := strings.Cut(where.JSON, "."); amount.NamedInForm(query, member) {
			return 0, amount.ErrAmbiguous
		}
		return amount.InJSON(body, where.JSON)
	case where.Form != "" && isForm:
		if amount.NamedInForm(query, where.Form) {
			return 0, amount.ErrAmbiguous
		}
		return amount.InForm(string(body), where.Form)
	case where.Query != "" && (len(body) == 0 || isForm || isJSON(kind)):
		if isForm && amount.NamedInForm(string(body), where.Query) || isJSON(kind) && amount.NamedInJSON(body, where.Query) {
			return 0, amount.ErrAmbiguous
		}
		return amount.InForm(query, where.Query)
	}
	return 0, errors.New("the request has no body of the type that states its value")
}

func (x *exchange) valueInHeader(wanted string) (float64, error) {
	var stated []string
	for name, values := range x.r.Header {
		if hyphenated(name) == hyphenated(wanted) {
			stated = append(stated, values...)
		}
	}
	switch {
	case x.r.Header[wanted] == nil || isHopByHop(wanted, x.r.Header["Connection"]):
		return 0, amount.ErrMissing
	case len(stated) > 1:
		return 0, amount.ErrAmbiguous
	}
	return amount.Parse(stated[0])
}

package oauth

import (
	"bytes"
	"encoding/json"
	"io"
	"math"
	"net/http"
	"net/url"
)

// transport sits beneath x/oauth2 and holds all that providers differ on.
type transport struct {
	base   http.RoundTripper
	client *Client
	prover *prover // nil without DPoP
}

func (t *transport) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	request.Header.Set("Accept", "application/json")
	if t.client.AuthStyle == BasicRaw {
		request.SetBasicAuth(t.client.ClientID, t.client.ClientSecret.Reveal())
	}
	if t.prover != nil {
		if err := t.prover.prove(request, ""); err != nil {
			return nil, err
		}
	}
	response, err := t.base.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil && response.StatusCode/100 == 2 { // a refusal's status says enough without its body
		return nil, err
	}
	response.Header.Set("Content-Type", "application/json")
	response.Body = io.NopCloser(bytes.NewReader(normalize(body)))
	return response, nil
}

// normalize turns a reply into the JSON that x/oauth2 expects. Providers mislabel
// JSON, answer with a form, and write a lifetime as "3599" or 3599.0.
func normalize(body []byte) []byte {
	fields := map[string]json.RawMessage{}
	if json.Unmarshal(body, &fields) != nil {
		form, _ := url.ParseQuery(string(bytes.TrimSpace(body)))
		for name := range form {
			fields[name], _ = json.Marshal(form.Get(name))
		}
	}
	for _, name := range []string{"expires_in", "refresh_in"} {
		var number json.Number
		if json.Unmarshal(fields[name], &number) != nil {
			delete(fields, name) // an unreadable lifetime is an unknown one
			continue
		}
		seconds, _ := number.Float64()
		fields[name], _ = json.Marshal(wholeSeconds(seconds))
	}
	normal, _ := json.Marshal(fields)
	return normal
}

// wholeSeconds rounds down, except to zero, which would mean "unknown".
func wholeSeconds(seconds float64) int32 {
	if 0 < seconds && seconds < 1 {
		return 1
	}
	return int32(math.Floor(min(max(seconds, -1), math.MaxInt32)))
}

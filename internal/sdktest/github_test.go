package sdktest

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-github/v75/github"
)

func gitHubAPI() http.Handler {
	api := http.NewServeMux()
	issues := func(w http.ResponseWriter, r *http.Request) {
		page, _ := strconv.Atoi(r.FormValue("page"))
		if page = max(page, 1); page < 3 {
			w.Header().Set("Link", fmt.Sprintf(`<http://%[1]s/repositories/123456789/issues?page=%[2]d>; rel="next", `+
				`<http://%[1]s/repositories/123456789/issues?page=3>; rel="last"`, r.Host, page+1))
		}
		replyJSON(w, http.StatusOK, `[{"number": %d}]`, page)
	}
	api.HandleFunc("GET /repos/example/widgets/issues", issues)
	api.HandleFunc("GET /repositories/123456789/issues", issues)
	api.HandleFunc("GET /repos/example/widgets/issues/7", func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, "http://"+r.Host+"/repositories/123456789/issues/7", http.StatusMovedPermanently)
	})
	api.HandleFunc("GET /repositories/123456789/issues/7", func(w http.ResponseWriter, _ *http.Request) {
		replyJSON(w, http.StatusOK, `{"number": 7}`)
	})
	api.HandleFunc("POST /repos/example/widgets/issues", func(w http.ResponseWriter, _ *http.Request) {
		replyJSON(w, http.StatusUnprocessableEntity, `{"message": "Validation Failed", "errors": [{"field": "title", "code": "missing_field"}]}`)
	})
	return api
}

// serveGitHubExample runs the example configuration, with only GitHub's addresses changed.
func serveGitHubExample(t *testing.T) *gateway {
	installations := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		replyJSON(w, http.StatusCreated, `{"token": %q, "expires_at": %q}`, apiKey, time.Now().Add(time.Hour).Format(time.RFC3339))
	}))
	t.Cleanup(installations.Close)
	example, err := os.ReadFile(root + "/configs/providers/github.yaml")
	must(t, err)
	config := strings.NewReplacer(
		"https://api.github.com", upstream(t, "Authorization", "Bearer "+apiKey, gitHubAPI()),
		"type: github_app", "type: github_app\n      api_url: "+installations.URL,
	).Replace(string(example))
	if strings.Contains(config, "https://") || !strings.Contains(config, installations.URL) {
		t.Fatal("the example would reach beyond loopback")
	}
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	must(t, err)
	return serve(t, config, map[string]string{
		"secrets/github-app.pem": string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})),
	})
}

func TestGitHub(t *testing.T) {
	t.Parallel()
	lease := serveGitHubExample(t).use(t, `{"service": "api.github.com", "identityScope": "agent-1", "scopes": ["issues:write"]}`)
	client := github.NewClient(nil).WithAuthToken(placeholder)
	var err error
	client.BaseURL, err = url.Parse(lease.ProxyBaseURL + "/")
	must(t, err)

	t.Run("paging by number", func(t *testing.T) {
		var numbers []int
		for page := 1; page != 0; {
			issues, reply, err := client.Issues.ListByRepo(t.Context(), "example", "widgets", &github.IssueListByRepoOptions{ListOptions: github.ListOptions{Page: page}})
			must(t, err)
			numbers, page = append(numbers, issues[0].GetNumber()), reply.NextPage
		}
		same(t, "issues", fmt.Sprint(numbers), "[1 2 3]")
	})
	t.Run("paging by Link", func(t *testing.T) {
		var numbers []int
		nextLink := regexp.MustCompile(`<([^>]+)>; rel="next"`)
		for next := []string{"", "repos/example/widgets/issues"}; next != nil; {
			req, err := client.NewRequest(http.MethodGet, next[1], nil)
			must(t, err)
			var issues []*github.Issue
			reply, err := client.Do(t.Context(), req, &issues)
			must(t, err)
			numbers, next = append(numbers, issues[0].GetNumber()), nextLink.FindStringSubmatch(reply.Header.Get("Link"))
		}
		same(t, "issues", fmt.Sprint(numbers), "[1 2 3]")
	})
	t.Run("a redirect", func(t *testing.T) {
		issue, _, err := client.Issues.Get(t.Context(), "example", "widgets", 7)
		must(t, err)
		same(t, "issue", issue.GetNumber(), 7)
	})
	t.Run("errors", func(t *testing.T) {
		_, _, err := client.Issues.Create(t.Context(), "example", "widgets", &github.IssueRequest{})
		if failure, ok := errors.AsType[*github.ErrorResponse](err); !ok || len(failure.Errors) != 1 || failure.Errors[0].Field != "title" {
			t.Errorf("the upstream's error came as %v", err)
		}
		_, _, err = client.Repositories.GetByID(t.Context(), 42)
		failure, ok := errors.AsType[*github.ErrorResponse](err)
		if !ok {
			t.Fatalf("the gateway's refusal came as %v", err)
		}
		mentions(t, "the refusal", failure.Response.Header.Get("Proxy-Status"), "route_not_allowed")
	})
}

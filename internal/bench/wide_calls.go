package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/leasegate/leasegate/credat"
	"github.com/leasegate/leasegate/credat/credattest"
)

const mcpRevision = "2025-11-25"

var credatAgent = credattest.New(credattest.ES256)

func bearer(token string) http.Header { return http.Header{"Authorization": {"Bearer " + token}} }

// send makes a request that is written as "METHOD PATH BODY". Any refusal ends the benchmark.
func (s *site) send(base string, header http.Header, text string) (http.Header, []byte) {
	parts := append(strings.SplitN(text, " ", 3), "")
	request := must(http.NewRequest(parts[0], "http://"+base+parts[1], strings.NewReader(parts[2])))
	request.Header = header
	header.Set("Content-Type", "application/json")
	header.Set("Accept", "application/json, text/event-stream")
	reply := must(s.client.HTTP.Do(request))
	defer reply.Body.Close()
	body := must(io.ReadAll(reply.Body))
	if reply.StatusCode >= http.StatusMultipleChoices {
		panic(fmt.Sprintf("%s %s answered %s: %s", parts[0], parts[1], reply.Status, body))
	}
	return reply.Header, body
}

func (s *site) rpc(header http.Header, method, params string) (http.Header, []byte) {
	header, body := s.send(s.addr, header, fmt.Sprintf(`POST /mcp {"jsonrpc":"2.0","id":1,"method":%q,"params":%s}`, method, params))
	if !bytes.Contains(body, []byte(`"result":`)) || bytes.Contains(body, []byte(`"isError":true`)) {
		panic(fmt.Sprintf("%s answered %s", method, body))
	}
	return header, body
}

func (s *site) tool(header http.Header, name, arguments string) []byte {
	header.Set("MCP-Protocol-Version", mcpRevision)
	_, body := s.rpc(header, "tools/call", fmt.Sprintf(`{"name":%q,"arguments":%s}`, name, arguments))
	return body
}

func decode[T any](text []byte) (value T) {
	check(json.Unmarshal(text, &value))
	return value
}

func (s *site) callMethod(call string) {
	name, params, _ := strings.Cut(call, " ")
	s.rpc(bearer(token), "crp/"+name, params)
}

func (s *site) callTool(call string) {
	name, arguments, _ := strings.Cut(call, " ")
	s.tool(bearer(token), "crp_"+name, arguments)
}

func (s *site) callRegistry(request string) { s.send(s.addr+"/api/v1", bearer(token), request) }

func (s *site) callOperator(request string) {
	s.send(s.admin+"/api/v1", bearer(operatorToken), request)
}

func (s *site) ping(token string) { s.rpc(bearer(token), "ping", "{}") }

func answer(challenge []byte, delegation string) string {
	return `{"presentation":` + string(must(json.Marshal(credatAgent.Present(decode[credat.Challenge](challenge), delegation)))) + "}"
}

func (s *site) credatOverHTTP(delegation string) {
	_, challenge := s.send(s.addr, http.Header{}, "POST /credat/challenge")
	s.send(s.addr, http.Header{}, "POST /credat/authenticate "+answer(challenge, delegation))
}

func (s *site) credatAsTools(delegation string) {
	opened, _ := s.rpc(http.Header{}, "initialize", `{"protocolVersion":"`+mcpRevision+`","capabilities":{},"clientInfo":{"name":"bench","version":"1"}}`)
	session := http.Header{credat.SessionHeader: opened.Values(credat.SessionHeader)}
	challenge := decode[struct{ Result mcp.CallToolResult }](s.tool(session, "credat_challenge", "{}")).Result.Content[0].(*mcp.TextContent)
	s.tool(session, "credat_authenticate", answer([]byte(challenge.Text), delegation))
}

func (s *site) openTunnel(leaseID string) {
	transport := s.client.HTTP.Transport.(*http.Transport).Clone()
	transport.Proxy, transport.DisableKeepAlives = http.ProxyURL(&url.URL{Scheme: "http", Host: s.forward, User: url.UserPassword("lease", leaseID)}), true
	check(get(&http.Client{Transport: transport}, s.upstream+route))
}

// newSession returns the headers that the console's page sends.
func (s *site) newSession(token string) http.Header {
	header, body := s.send(s.admin, bearer(token), "POST /auth/session")
	cookie, _, _ := strings.Cut(header.Get("Set-Cookie"), ";")
	return http.Header{"Cookie": {cookie}, "X-Page-Key": {decode[struct{ PageKey string }](body).PageKey}}
}

func (s *site) signIn(token string) { s.send(s.admin, s.newSession(token), "DELETE /auth/session") }

var asset = regexp.MustCompile(`"(?:/assets|\.)(/\w+\.\w+)"`)

// loadFiles fetches a page, and all that it links to or imports.
func (s *site) loadFiles(page string) {
	for files, i := []string{page}, 0; i < len(files); i++ {
		_, body := s.send(s.admin, http.Header{}, "GET "+files[i])
		for _, link := range asset.FindAllSubmatch(body, -1) {
			if file := "/assets" + string(link[1]); !slices.Contains(files, file) {
				files = append(files, file)
			}
		}
	}
}

func (s *site) showPage(paths string) {
	s.send(s.admin, s.session, "GET /auth/session")
	for path := range strings.FieldsSeq(paths) {
		s.send(s.admin+"/api/v1", s.session, "GET "+path)
	}
}

// leasegate is told where the gateway is, so that only the commands that need the configuration load it.
func (s *site) leasegate(args ...string) *exec.Cmd {
	command := exec.Command(*binary, append([]string{"--config", s.config}, args...)...)
	command.Dir, command.Env = s.lab.dir, []string{
		"PATH=" + os.Getenv("PATH"), "LEASEGATE_URL=" + s.client.URL, "LEASEGATE_TOKEN=" + token,
		"LEASEGATE_ADMIN_URL=http://" + s.admin, "LEASEGATE_ADMIN_TOKEN=" + operatorToken,
	}
	return command
}

func (s *site) command(line string) {
	var complaints strings.Builder
	command := s.leasegate(strings.Fields(line)...)
	command.Stdin, command.Stderr = strings.NewReader("a-secret-to-set"), &complaints
	if err := command.Run(); err != nil {
		panic(fmt.Errorf("leasegate %s: %w\n%s", line, err, &complaints))
	}
}

func (s *site) relay(tool string) {
	session := must(mcp.NewClient(&mcp.Implementation{Name: "bench"}, nil).Connect(ctx, &mcp.CommandTransport{Command: s.leasegate("mcp")}, nil))
	if must(session.CallTool(ctx, &mcp.CallToolParams{Name: tool})).IsError {
		panic("the relay refused " + tool)
	}
	check(session.Close())
}

func (s *site) restart(string) {
	check(syscall.Kill(s.pid, syscall.SIGTERM))
	await(func() string { return "the gateway did not stop" }, func() bool { return strings.Contains(s.proc("status"), "zombie") })
	s.process = s.lab.start(measured, s.addr, *binary, "serve", "--config", s.config)
	await(func() string { return "the gateway is not ready" }, func() bool { return get(s.client.HTTP, s.client.URL+"/readyz") == nil })
}

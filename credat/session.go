package credat

import (
	"context"
	"crypto/rand"
	"net/http"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

const (
	// SessionHeader carries the ID of an MCP session.
	SessionHeader = "Mcp-Session-Id"

	versionHeader = "Mcp-Protocol-Version"
	// firstSessionless is the MCP revision that did away with sessions over HTTP.
	firstSessionless = "2026-07-28"

	tokenPrefix = "credat_"
)

// Session names what a login is attached to: a session token, an MCP session or a
// connection. It is a hash, safe to store and to log. The empty Session has no login.
type Session string

func tokenSession(token string) Session { return Session(digest("token " + token)) }
func idSession(id string) Session       { return Session(digest("id " + id)) }

// NewSessionID returns a value for [SessionHeader], which a stateless MCP server sets
// on its answer to initialize. Every replica knows it again, and a client cannot make
// one up. A stateful server needs none: the SDK's own IDs serve.
func (a *Auth) NewSessionID(ctx context.Context) (string, error) {
	keys, err := a.keys(ctx)
	if err != nil {
		return "", err
	}
	return stamp(keys.Session, random(randomBytes)), nil
}

// HeaderSession returns the session that an HTTP request names: by a session token as
// its bearer, or else by its MCP session ID.
func HeaderSession(header http.Header) Session {
	if session := bearerSession(header); session != "" {
		return session
	}
	if id := sessionID(header); id != "" {
		return idSession(id)
	}
	return ""
}

// RequestSession returns the session of an MCP request, on any transport.
func (a *Auth) RequestSession(req mcp.Request) Session {
	if header := headerOf(req); header != nil {
		return HeaderSession(header)
	}
	return a.ConnectionSession(req.GetSession().(*mcp.ServerSession))
}

// ConnectionSession returns the session of a stdio, SSE or stateful HTTP connection.
func (a *Auth) ConnectionSession(conn *mcp.ServerSession) Session {
	if id := conn.ID(); id != "" {
		return idSession(id)
	}
	session, known := a.connections.LoadOrStore(conn, idSession(rand.Text()))
	if !known {
		go func() {
			_ = conn.Wait() // however it ends
			a.connections.Delete(conn)
		}()
	}
	return session.(Session)
}

// toolSession returns the session that the two tools attach a login to. It is never one
// that the client chose, which others might guess or share.
func (a *Auth) toolSession(ctx context.Context, req *mcp.CallToolRequest) (Session, error) {
	header := headerOf(req)
	if header == nil || req.Session.ID() != "" {
		return a.ConnectionSession(req.Session), nil
	}
	keys, err := a.keys(ctx)
	if err != nil {
		return "", err
	}
	id := sessionID(header)
	if unstamp(keys.Session, id, randomBytes) == nil {
		// A tool could return a token instead, but that would put a bearer in a model's context.
		return "", refuse(NotAuthenticated, "this connection has no MCP session to attach a login to; use POST %s and POST %s, "+
			"then send the sessionToken as the bearer", ChallengePath, AuthenticatePath)
	}
	return idSession(id), nil
}

// headerOf is nil unless the request came by streamable HTTP.
func headerOf(req mcp.Request) http.Header {
	if extra := req.GetExtra(); extra != nil {
		return extra.Header
	}
	return nil
}

func sessionID(header http.Header) string {
	if header.Get(versionHeader) >= firstSessionless {
		return ""
	}
	return header.Get(SessionHeader)
}

func bearerSession(header http.Header) Session {
	scheme, token, _ := strings.Cut(header.Get("Authorization"), " ")
	if token = strings.TrimSpace(token); strings.EqualFold(scheme, "Bearer") && strings.HasPrefix(token, tokenPrefix) {
		return tokenSession(token)
	}
	return ""
}

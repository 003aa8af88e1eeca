package credat

import (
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
func (a *Auth) NewSessionID() string { return a.stamper.stamp("session", random(randomBytes)) }

// HeaderSession returns the session that an HTTP request names: by a session token as
// its bearer, or else by an ID from [Auth.NewSessionID].
func (a *Auth) HeaderSession(header http.Header) Session {
	if session := bearerSession(header); session != "" {
		return session
	}
	return a.issuedSession(header)
}

// RequestSession returns the session of an MCP request, on any transport.
func (a *Auth) RequestSession(req mcp.Request) Session {
	if extra := req.GetExtra(); extra != nil {
		if session := bearerSession(extra.Header); session != "" {
			return session
		}
	}
	return a.transportSession(req)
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

// transportSession returns the session that the two tools attach a login to.
func (a *Auth) transportSession(req mcp.Request) Session {
	conn := req.GetSession().(*mcp.ServerSession)
	if extra := req.GetExtra(); extra != nil && extra.Header != nil && conn.ID() == "" {
		return a.issuedSession(extra.Header) // stateless HTTP
	}
	return a.ConnectionSession(conn)
}

func (a *Auth) issuedSession(header http.Header) Session {
	id := header.Get(SessionHeader)
	if header.Get(versionHeader) >= firstSessionless || a.stamper.open("session", id, randomBytes) == nil {
		return ""
	}
	return idSession(id)
}

func bearerSession(header http.Header) Session {
	scheme, token, _ := strings.Cut(header.Get("Authorization"), " ")
	if token = strings.TrimSpace(token); strings.EqualFold(scheme, "Bearer") && strings.HasPrefix(token, tokenPrefix) {
		return tokenSession(token)
	}
	return ""
}

export const session = { operator: null, issuers: [] };

// A session takes its cookie and this key. Unlike a cookie, storage is not shared with the host's other ports.
export const keepPageKey = (key) => localStorage.setItem("pageKey", key);

export const may = (...roles) => roles.some((role) => session.operator.roles.includes(role));

export function withQuery(path, query = {}) {
  const given = new URLSearchParams(Object.entries(query).filter(([, value]) => value)).toString();
  return given ? `${path}?${given}` : path;
}

export async function request(method, url, { body, headers } = {}) {
  let response;
  try {
    response = await fetch(url, {
      method,
      body: body && JSON.stringify(body),
      headers: { "Content-Type": "application/json", "X-Page-Key": localStorage.getItem("pageKey") ?? "", ...headers },
    });
  } catch {
    throw new Error("the gateway cannot be reached");
  }
  const content = await response.json().catch(() => ({}));
  if (response.ok) return content;
  throw Object.assign(new Error(content.detail ?? `the gateway answered ${response.status}`), { status: response.status });
}

export async function send(method, path, body) {
  try {
    return await request(method, `/api/v1${path}`, { body });
  } catch (error) {
    if (error.status === 401) dispatchEvent(new Event("signedout"));
    throw error;
  }
}

export const get = (path, query) => send("GET", withQuery(path, query));

export async function loadSession() {
  const [, fromSingleSignOn] = location.hash.match(/^#key=(\w+)$/) ?? [];
  if (fromSingleSignOn) {
    keepPageKey(fromSingleSignOn);
    history.replaceState(null, "", location.pathname);
  }
  Object.assign(session, { operator: null }, await request("GET", "/auth/session"));
}

// go moves to another page of the console, and redraw loads this one afresh.
export function go(url) {
  history.pushState(null, "", url);
  redraw();
}
export const redraw = () => dispatchEvent(new Event("redraw"));

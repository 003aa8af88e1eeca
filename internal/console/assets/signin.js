import { keepPageKey, request, session, withQuery } from "./api.js";
import { fill, h, onSubmit } from "./dom.js";
import { field, input, notice, sentence } from "./parts.js";

const failures = new Map([
  ["stale", "That sign-in has lapsed, or began in another browser. Try again."],
  ["stranger", "The gateway did not accept you as an operator. Its audit log says why."],
  ["issuer", "Signing in through the identity provider failed. The gateway's audit log says why."],
]);
const unknownToken = "No operator has that token.";

export function signIn(done, trouble) {
  document.title = "Sign in · Leasegate";
  const failure = trouble ?? failures.get(new URLSearchParams(location.search).get("failed"));
  const problem = h("div", failure && notice(failure));

  async function submit({ token }) {
    try {
      const { pageKey } = await request("POST", "/auth/session", { headers: { Authorization: `Bearer ${token.trim()}` } });
      keepPageKey(pageKey);
      done();
    } catch (error) {
      fill(problem, notice(error.status === 401 ? unknownToken : sentence(error.message)));
    }
  }
  const through = (operator) =>
    h("a.button", { href: withQuery("/auth/oidc", { operator, next: location.pathname }) }, `Single sign-on: ${operator}`);

  return h("main.gate", h("form.card", { onsubmit: onSubmit(submit) },
    h("img", { src: "/assets/logo.svg", alt: "" }),
    h("h1", "Sign in to Leasegate"),
    problem,
    field("Operator token", input("token", "", { type: "password", required: true, pattern: "[ -~]+" })),
    h("button.button.primary", "Sign in"),
    session.issuers.length > 0 && [h("p.faint", "or"), session.issuers.map(through)]));
}

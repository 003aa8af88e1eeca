import { quarantine, release } from "./actions.js";
import { get, go, may, withQuery } from "./api.js";
import { h, onSubmit } from "./dom.js";
import { agentLink, badge, button, chips, empty, field, fleetWide, heading, input, live, none, pager, stacked, table, when } from "./parts.js";

const auditLink = (identity) => may("viewer") && h("a.button", { href: withQuery("/audit", { identity }) }, "Audit");

const nameForm = (verb, tone, handle) => h("form.filters", { role: "search", onsubmit: onSubmit(({ name }) => handle(name)) },
  field("Any agent, registered or not", input("name", "", { required: true })), h(`button.button.${tone}`, verb));

export async function agents(query) {
  const [page, { quarantines }] = await Promise.all([get("/agents", { cursor: query.cursor }), get("/quarantines")]);
  const barred = new Set(quarantines.map((q) => q.agent));
  return [
    heading("Agents", fleetWide(), "The registry. An agent can hold leases without being in it."),
    nameForm("Show its leases", "plain", (identity) => go(withQuery("/leases", { identity }))),
    h("div.card", table({
      Agent: (a) => agentLink(a.id),
      Status: (a) => (barred.has(a.id) ? badge("Quarantined", "bad") : badge("Active", "good")),
      "Bound to": (a) => a.consumer && stacked(a.consumer, a.subject),
      Attributes: (a) => chips(Object.entries(a.attributes ?? {}).map(([name, value]) => `${name}=${value}`)),
      Expires: (a) => (a.expiresAt ? when(a.expiresAt) : none("never")),
      Actions: (a) => [
        auditLink(a.id),
        may("revoker") && (barred.has(a.id) ? button("Release", () => release(a.id)) : button("Quarantine", () => quarantine(a.id), "wary")),
      ],
    }, page.agents, empty("No agent is registered", ["A consumer that manages agents registers them, as with ", h("code", "leasegate agent put"), "."]))),
    pager(query, page.cursor),
  ];
}

export const quarantines = async () => [
  heading("Quarantines", fleetWide(), "These agents hold no lease, and get none until they are released."),
  may("revoker") && nameForm("Quarantine", "wary", quarantine),
  await live(() => get("/quarantines"), ({ quarantines }) => h("div.card", table({
    Agent: (q) => h("strong", q.agent),
    Since: (q) => when(q.since),
    "Imposed by": (q) => (q.operator ? stacked(q.operator, "operator") : stacked(q.grant, "grant")),
    Reason: (q) => q.reason,
    Actions: (q) => [auditLink(q.agent), may("revoker") && button("Release", () => release(q.agent))],
  }, quarantines, empty("No agent is quarantined")))),
];

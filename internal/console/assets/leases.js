import { quarantine, revoke } from "./actions.js";
import { get, go, may, withQuery } from "./api.js";
import { h, onSubmit } from "./dom.js";
import {
  agentLink, badge, button, card, chips, claims, empty, facts, field, fingerprintInput, fleetWide, heading, input, leaseLink, limits,
  none, number, pager, stacked, table, when,
} from "./parts.js";

// rowsOf puts a tree in reading order. A row's guides are the lines that lead to it.
function rowsOf(leases) {
  const children = Map.groupBy(leases.slice(1), (l) => l.parent);
  const walk = (lease, guides) => {
    const below = children.get(lease.fingerprint) ?? [];
    const passing = guides.map((guide) => (guide === "fork" || guide === "pass" ? "pass" : "gap"));
    return [{ ...lease, guides }, ...below.flatMap((child, i) => walk(child, [...passing, i < below.length - 1 ? "fork" : "last"]))];
  };
  return walk(leases[0], []);
}

const treeTable = (rows, whenEmpty) => h("div.trees", table({
  Lease: (l) => h("div.branch",
    l.guides.map((guide) => h(`span.guide.${guide}`)),
    l.guides.length > 0 && h("span.unseen", `delegated from ${l.parent}: `),
    leaseLink(l.fingerprint), l.mark && badge(l.mark, "accent")),
  Service: (l) => l.service,
  Identity: (l) => agentLink(l.identity),
  Caller: (l) => stacked(l.consumer, l.subject),
  Allows: (l) => stacked(chips(l.scopes) || none(l.routes ? "some routes" : "all routes"), limits(l.limits)),
  Expires: (l) => when(l.expiresAt),
  Actions: (l) => may("revoker") && button("Revoke", () => revoke({ fingerprint: l.fingerprint }), "wary"),
}, rows, whenEmpty));

const filters = { identity: "Identity", service: "Service", consumer: "Consumer", subject: "Subject" };

function search({ fingerprint, ...picks }) {
  go(fingerprint ? `/leases/${fingerprint}` : withQuery("/leases", picks));
}

export async function leases(query) {
  const picks = Object.fromEntries(Object.keys(filters).filter((name) => query[name]).map((name) => [name, query[name]]));
  const { trees, cursor } = await get("/trees", { ...picks, cursor: query.cursor });
  const rows = trees.flatMap(({ leases: [top, ...below], count }) =>
    rowsOf([{ ...top, mark: count > below.length + 1 && `${number(count - below.length - 1)} more within` }, ...below]));
  const revocable = ["identity", "service", "consumer", "consumer,subject"].includes(Object.keys(picks).join());

  return [
    heading("Leases", fleetWide(), "Live leases by fingerprint, each with those delegated from it.", may("revoker") && [
      revocable && button("Revoke all", () => revoke(picks), "wary"),
      picks.identity && button("Quarantine agent", () => quarantine(picks.identity), "wary"),
    ]),
    h("form.filters", { role: "search", onsubmit: onSubmit(search) },
      Object.entries(filters).map(([name, label]) => field(label, input(name, picks[name]))),
      field("Fingerprint", fingerprintInput("fingerprint")),
      h("button.button", "Search")),
    h("div.card", treeTable(rows, cursor ? empty("None so far", "The next page looks further.") : empty("No live lease matches"))),
    pager(query, cursor),
  ];
}

const shownDescendants = 500;

export async function lease(fingerprint) {
  const l = await get(`/leases/${fingerprint}`);
  const below = l.descendants.toSorted((a, b) => a.depth - b.depth).slice(0, shownDescendants);
  return [
    heading(`Lease ${l.fingerprint}`, fleetWide(), "This is its fingerprint. Only its holder has the ID.",
      may("viewer") && h("a.button", { href: withQuery("/audit", { lease: l.fingerprint }) }, "Audit"),
      may("revoker") && button("Revoke", () => revoke({ fingerprint: l.fingerprint }), "danger")),
    h("div.pair",
      card("Verified by the gateway", badge("Verified", "good"), facts({
        ...terms(l),
        Used: l.limits?.uses && number(l.used ?? 0),
        "Approved by": l.approvedBy,
        Created: when(l.createdAt),
        Expires: when(l.expiresAt),
      })),
      claims(l.context)),
    card("Delegation", below.length < l.descendants.length && none(`${below.length} of ${number(l.descendants.length)} descendants`),
      treeTable(rowsOf([...l.ancestors, { ...l, mark: "This lease" }, ...below]))),
  ];
}

// terms describes what a lease allows, or what an approval would.
export const terms = (l) => ({
  Service: h("strong", l.service),
  Identity: l.identity ?? none("the credential's own"),
  Consumer: l.consumer,
  Subject: l.subject,
  "Caller is": l.self,
  "For user": l.user,
  Scopes: chips(l.scopes) || none("none defined"),
  Routes: l.routes && (chips(l.routes) || none("none")),
  Limits: limits(l.limits) || none("none"),
});

import { toast } from "./actions.js";
import { get, may, redraw, send } from "./api.js";
import { h } from "./dom.js";
import { terms } from "./leases.js";
import {
  badge, button, card, chips, claims, empty, facts, fleetWide, heading, leaseLink, live, notice, number, sentence, stacked, table, when,
} from "./parts.js";

const shownApprovals = 200;

export const approvals = async () => [
  heading("Approvals", fleetWide(), "Requests that wait for an operator, oldest first. Nothing is minted before a decision."),
  await live(() => get("/approvals"), ({ approvals }) => [
    h("div.card", table({
      Identity: (a) => a.identity && h("strong", a.identity),
      Service: (a) => a.service,
      Scopes: (a) => chips(a.scopes),
      Caller: (a) => stacked(a.consumer, a.subject),
      Asked: (a) => when(a.requestedAt),
      Lapses: (a) => when(a.expiresAt),
      Actions: (a) => h("a.button.primary", { href: `/approvals/${a.id}` }, "Review"),
    }, approvals.slice(0, shownApprovals), empty("Nothing is waiting", "A grant with the effect require_approval sends requests here."))),
    approvals.length > shownApprovals && h("p.faint", `${number(approvals.length - shownApprovals)} more wait behind these.`),
  ]),
];

async function decide(id, verb) {
  await send("POST", `/approvals/${id}/${verb}`).catch((error) => toast(sentence(error.message), "bad"));
  redraw();
}

const exactly = (seconds) => [[Math.floor(seconds / 3600), "h"], [Math.floor(seconds / 60) % 60, "min"], [seconds % 60, "s"]]
  .filter(([amount]) => amount).flat().join(" ");

function standing(a) {
  if (a.state === "approved") return notice(`Approved by ${a.decidedBy}. The caller gets one lease when it asks again.`, "good");
  if (a.state === "denied") return notice(`Denied by ${a.decidedBy}.`);
  return !may("approver") && notice("Deciding needs the role approver.", "warn");
}

export async function approval(id) {
  const a = await get(`/approvals/${id}`).catch((error) => (error.status === 404 ? null : Promise.reject(error)));
  if (!a) return [heading("Approval"), h("div.card", empty("This request no longer waits", "It has lapsed, or its approval has been used."))];
  return [
    heading("Approval", fleetWide(), "An approval yields one lease, on exactly the verified terms.", a.state === "pending" && may("approver") && [
      button("Deny", () => decide(a.id, "deny"), "wary"),
      button("Approve", () => decide(a.id, "approve"), "primary"),
    ]),
    standing(a),
    h("div.pair",
      card("Verified by the gateway", badge("Verified", "good"), facts({
        ...terms(a),
        Lifetime: exactly(a.lifetime),
        Renews: leaseLink(a.renews),
        "Delegated from": leaseLink(a.parent),
        "Held by grant": a.grant,
        Asked: when(a.requestedAt),
        Lapses: when(a.expiresAt),
        ID: h("span.mono", a.id),
      })),
      claims(a.context)),
  ];
}

import { get, go, withQuery } from "./api.js";
import { h, onSubmit } from "./dom.js";
import { badge, count, empty, field, fingerprintInput, heading, input, pager, select, stacked, table, thisReplica } from "./parts.js";

const events = ["grant", "renew", "release", "revoke", "refusal", "mint", "request", "outcome", "approval", "quarantine", "agent", "login", "config", "log"];
const tones = { grant: "good", mint: "accent", refusal: "bad", revoke: "warn", quarantine: "warn", approval: "warn" };

const summary = (r) => [
  r.decision, r.method, r.path, r.status, r.micros && `${(r.micros / 1000).toFixed(1)} ms`, r.reason,
  r.affectedCount && `${count(r.affectedCount, "lease")} ended`, r.count && `× ${r.count}`,
].filter(Boolean).join(" · ");

function moment(iso) {
  const time = new Date(iso);
  const day = time.toDateString() === new Date().toDateString() ? undefined : "medium";
  return h("time", { datetime: iso, title: iso }, time.toLocaleString(undefined, { dateStyle: day, timeStyle: "medium", hourCycle: "h23" }));
}

const narrowing = (name, value) => value && h("a", { href: withQuery("/audit", { [name]: value }) }, value);

export async function audit(query) {
  const { records, cursor } = await get("/audit", query);
  const nothing = cursor ? empty("None so far", ["The search has reached ", moment(cursor), ". Older goes on from there."]) : empty("No record matches");
  return [
    heading("Audit", thisReplica(), ["Newest first, and not verified here: ", h("code", "leasegate audit verify"), " does that. Each replica keeps its own log."]),
    h("form.filters", { role: "search", onsubmit: onSubmit((asked) => go(withQuery("/audit", asked))) },
      field("Any text", input("text", query.text)),
      field("Event", select("event", [["", "All"], ...events.map((event) => [event, event])], query.event)),
      field("Identity", input("identity", query.identity)),
      field("Service", input("service", query.service)),
      field("Lease fingerprint", fingerprintInput("lease", query.lease)),
      h("button.button", "Search")),
    h("div.card.dense", table({
      Time: (r) => moment(r.time),
      Event: (r) => badge(r.event, r.decision === "failed" ? "bad" : tones[r.event]),
      Who: (r) => (r.operator ? stacked(`operator ${r.operator}`, narrowing("identity", r.identity)) : narrowing("identity", r.identity ?? r.self) ?? r.consumer),
      Service: (r) => narrowing("service", r.service),
      Lease: (r) => r.lease && h("span.mono", narrowing("lease", r.lease)),
      What: (r) => h("details", h("summary", summary(r) || "record"), h("pre", JSON.stringify(r, null, 2))),
    }, records, nothing)),
    pager(query, cursor, ["Newest", "Older"]),
  ];
}

import { get, withQuery } from "./api.js";
import { h } from "./dom.js";
import { badge, chips, count, empty, fleetWide, heading, live, notice, number, stacked, table, thisReplica, when } from "./parts.js";

function provider({ brokered, health }) {
  if (!brokered) return badge("Static, no provider");
  if (!health.mints && !health.failures) return badge("Not asked yet");
  if (!health.lastFailure || Date.parse(health.lastSuccess) > Date.parse(health.lastFailure)) {
    return stacked(badge("Healthy", "good"), ["minted ", when(health.lastSuccess)]);
  }
  return [badge("Failing", "bad"), h("small", when(health.lastFailure), `: ${health.problem}`), health.hint && h("small", health.hint)];
}

export const services = async () => [
  heading("Services", thisReplica(), "As this replica has them configured, and how its own mints have gone since it started."),
  await live(() => get("/services"), ({ services }) => h("div.card", table({
    Service: (s) => stacked(h("a", { href: withQuery("/leases", { service: s.name }) }, s.name), s.description),
    Upstream: (s) => stacked(s.host ?? "database", s.classification),
    Credential: (s) => h("span.mono", s.credential),
    Scopes: (s) => chips(s.scopes),
    Provider: provider,
    Mints: ({ brokered, health }) => brokered && stacked(number(health.mints), health.failures > 0 && count(health.failures, "failure")),
  }, services, empty("No service is configured")))),
];

function replicaTable({ replicas, answering }) {
  const hashes = new Set(replicas.map((r) => r.configHash));
  const own = replicas.find((r) => r.id === answering)?.configHash;
  return [
    hashes.size > 1 && notice(`${hashes.size} configurations are live at once. That is expected only during a rollout.`, "warn"),
    h("div.card", table({
      Replica: (r) => stacked([r.host, " ", r.id === answering && thisReplica()], h("span.mono", r.id)),
      Configuration: (r) => [h("span.mono", { title: r.configHash }, r.configHash.slice(0, 16)), " ", own && r.configHash !== own && badge("Differs", "warn")],
      Version: (r) => r.version,
      "Master key ID": (r) => h("span.mono", r.keyId),
      "Audit chain": (r) => h("span.mono", r.auditChain),
      Started: (r) => when(r.startedAt),
      "Heard from": (r) => when(r.seenAt),
    }, replicas.toSorted((a, b) => a.id.localeCompare(b.id)), empty("No replica has reported yet"))),
  ];
}

export const replicas = async () => [
  heading("Replicas", fleetWide(), "The gateways that share this store. Equal hashes mean equal configurations."),
  await live(() => get("/replicas"), replicaTable),
];

// The pieces that pages are made of.
import { withQuery } from "./api.js";
import { fill, h } from "./dom.js";

export const number = (n) => n.toLocaleString("en");
export const count = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;
export const sentence = (text) => `${text[0].toUpperCase()}${text.slice(1)}.`;

function span(seconds) {
  const [size, unit] = [[86400, "d"], [3600, "h"], [60, "min"]].find(([size]) => seconds >= 2 * size) ?? [1, "s"];
  return `${Math.round(seconds / size)} ${unit}`;
}

function tell(time) {
  const ahead = (Date.parse(time.dateTime) - Date.now()) / 1000;
  return fill(time, Math.abs(ahead) < 1 ? "just now" : ahead > 0 ? `in ${span(ahead)}` : `${span(-ahead)} ago`);
}
export const when = (iso) => tell(h("time.relative", { datetime: iso, title: new Date(iso).toLocaleString() }));
setInterval(() => document.querySelectorAll("time.relative").forEach(tell), 1000);

export const badge = (text, tone = "plain") => h(`span.badge.${tone}`, text);
export const fleetWide = () => h("span.reach.fleet", { title: "From the store that all replicas share" }, "Whole fleet");
export const thisReplica = () => h("span.reach.replica", { title: "Only what the replica that answers has seen" }, "This replica");
export const none = (text = "—") => h("span.faint", text);
export const chips = (texts) => texts?.length > 0 && h("span.chips", texts.map((text) => h("code.chip", text)));
export const stacked = (first, second) => [first, second && h("small", second)];
export const button = (label, onclick, tone = "plain") => h(`button.button.${tone}`, { type: "button", onclick }, label);
export const notice = (text, tone = "bad") => h(`p.notice.${tone}`, { role: "alert" }, text);
export const empty = (title, advice) => h("div.empty", h("strong", title), advice && h("p", advice));
export const field = (label, control) => h("label.field", h("span", label), control);
export const input = (name, value, more) => h("input", { name, value, autocomplete: "off", spellcheck: "false", ...more });
export const fingerprintInput = (name, value) => input(name, value, { pattern: "[0-9a-f]{16}", title: "16 hexadecimal digits" });
export const select = (name, options, chosen) =>
  h("select", { name }, options.map(([value, label]) => h("option", { value, selected: value === chosen }, label)));

export const leaseLink = (fingerprint) => fingerprint && h("a.mono", { href: `/leases/${encodeURIComponent(fingerprint)}` }, fingerprint);
export const agentLink = (identity) => identity && h("a", { href: withQuery("/leases", { identity }) }, identity);

export function limits({ uses, ratePerMinute, concurrency } = {}) {
  return [uses && count(uses, "use"), ratePerMinute && `${number(ratePerMinute)} a minute`, concurrency && `${concurrency} at once`].filter(Boolean).join(", ");
}

export function heading(title, reach, about, ...actions) {
  document.title = `${title} · Leasegate`;
  return h("header.heading", h("div", h("div.title", h("h1", { tabindex: -1 }, title), reach), h("p", about)), h("div.actions", actions));
}

export const card = (title, aside, ...body) => h("section.card", h("header", h("h2", title), aside), body);

// table takes its columns as {heading: (row) => cell}. The column named Actions has no visible heading.
export function table(columns, rows, whenEmpty) {
  if (!rows.length) return whenEmpty;
  const named = Object.entries(columns);
  return h("div.scroll", h("table",
    h("thead", h("tr", named.map(([name]) => h("th", { scope: "col" }, name === "Actions" ? h("span.unseen", name) : name)))),
    h("tbody", rows.map((row) => h("tr", named.map(([name, cell]) => (name === "Actions" ? h("td.end", cell(row)) : h("td", cell(row) || none()))))))));
}

export const facts = (pairs) => h("dl.facts", Object.entries(pairs).map(([name, value]) => value && [h("dt", name), h("dd", value)]));

export function claims(context) {
  const shown = Object.entries(context ?? {}).map(([name, value]) => [h("dt", name), h("dd", typeof value === "string" ? value : JSON.stringify(value))]);
  return h("section.card.claimed", h("header", h("h2", "Claimed by the caller"), badge("Not verified", "warn")),
    shown.length ? h("dl.facts", shown) : empty("Nothing"),
    h("footer", "The caller can write anything here, and can change it after an approval."));
}

// pager links to the next page of the listing on show. The browser's Back returns to the one before.
export function pager(query, cursor, [first, next] = ["First page", "Next page"]) {
  const link = (label, cursor) => h("a.button", { href: withQuery(location.pathname, { ...query, cursor }) }, label);
  return (query.cursor || cursor) && h("nav.pager", { "aria-label": "Pages" }, query.cursor && link(first), cursor && link(next, cursor));
}

// repeat runs a task now and then, for as long as a node is on the page and the page is in view.
export function repeat(node, seconds, task) {
  setTimeout(async () => {
    if (!node.isConnected) return;
    if (!document.hidden) await task();
    repeat(node, seconds, task);
  }, seconds * 1000);
}

// live keeps a part of the page up to date, except under the keyboard's focus or a selection.
export async function live(load, draw) {
  let data = await load();
  const [warning, content] = [h("div"), h("div.stack", draw(data))];
  repeat(content, 3, async () => {
    try {
      const fresh = await load();
      fill(warning);
      const busy = content.contains(document.activeElement) || document.querySelector("dialog") || !getSelection().isCollapsed;
      if (!busy && JSON.stringify(fresh) !== JSON.stringify(data)) fill(content, draw((data = fresh)));
    } catch (error) {
      fill(warning, notice(`This may be out of date: ${error.message}.`, "warn"));
    }
  });
  return [warning, content];
}

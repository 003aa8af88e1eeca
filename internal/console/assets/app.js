// The frame round the pages, and the moves between them.
import { agents, quarantines } from "./agents.js";
import { go, loadSession, may, request, session } from "./api.js";
import { approval, approvals } from "./approvals.js";
import { audit } from "./audit.js";
import { fill, h, svg } from "./dom.js";
import { replicas, services } from "./fleet.js";
import { lease, leases } from "./leases.js";
import { overview } from "./overview.js";
import { button, heading, notice, sentence } from "./parts.js";
import { signIn } from "./signin.js";

const sections = [
  { path: "/", name: "Overview", list: overview, icon: "M3 12h4l3-8 4 16 3-8h4" },
  { path: "/services", name: "Services", list: services, icon: "M12 3l8 4.5v9L12 21l-8-4.5v-9zM4 7.5l8 4.5 8-4.5M12 12v9" },
  { path: "/agents", name: "Agents", list: agents, icon: "M5 8h14v11H5zM12 8V4M9.5 13v1.5M14.5 13v1.5M2 12v3M22 12v3" },
  { path: "/leases", name: "Leases", list: leases, one: lease, role: "revoker", icon: "M4 4h7v4H4zM7 8v10h6M7 12h6M13 10h7v4h-7zM13 17h7v3h-7z" },
  { path: "/approvals", name: "Approvals", list: approvals, one: approval, role: "approver", icon: "M12 3a9 9 0 1 0 0 18 9 9 0 0 0 0-18M8 12.5l3 2.5 5-6" },
  { path: "/quarantines", name: "Quarantines", list: quarantines, role: "revoker", icon: "M12 3a9 9 0 1 0 0 18 9 9 0 0 0 0-18M5.7 5.7l12.6 12.6" },
  { path: "/audit", name: "Audit", list: audit, icon: "M5 3h14v18H5zM9 8h6M9 12h6M9 16h3" },
  { path: "/replicas", name: "Replicas", list: replicas, icon: "M4 4h16v6H4zM4 14h16v6H4zM8 7h.01M8 17h.01" },
];
const open = () => sections.filter(({ role }) => may("viewer", role));

const main = h("main");

function frame() {
  const link = ({ path, name, icon }) => h("a", { href: path }, svg("svg", { viewBox: "0 0 24 24", "aria-hidden": "true" }, svg("path", { d: icon })), name);
  const signOut = () => request("DELETE", "/auth/session").then(start, (error) => main.prepend(notice(`You are still signed in: ${error.message}.`)));
  return [
    h("button.button.skip", { type: "button", onclick: focusPage }, "Skip to content"),
    h("aside",
      h("div.brand", h("img", { src: "/assets/logo.svg", alt: "" }), "Leasegate"),
      h("nav", { "aria-label": "Sections" }, open().map(link)),
      h("div.operator", h("strong", session.operator.name), h("small", session.operator.roles.join(" · ")), button("Sign out", signOut))),
    main,
    h("div.toasts", { role: "status" }),
  ];
}

const focusPage = () => main.querySelector("h1")?.focus({ preventScroll: true });

let latest = 0;

async function draw() {
  if (!session.operator) return;
  if (location.pathname === "/" && !may("viewer") && open().length) history.replaceState(null, "", open()[0].path);
  const [, first, id] = location.pathname.split("/");
  const section = sections.find(({ path }) => path === `/${first}`);
  for (const link of document.querySelectorAll("aside nav a")) link.ariaCurrent = link.pathname === section.path ? "page" : null;

  const turn = ++latest;
  main.ariaBusy = "true";
  const drawing = id ? section.one(id) : section.list(Object.fromEntries(new URLSearchParams(location.search)));
  const page = await drawing.catch((error) => [heading(section.name), notice(sentence(error.message))]);
  if (turn !== latest) return;
  fill(main, page).ariaBusy = null;
  scrollTo(0, 0);
  focusPage();
}

async function start() {
  const trouble = await loadSession().catch((error) => sentence(error.message));
  fill(document.body, session.operator ? frame() : signIn(start, trouble));
  document.querySelector(".gate input")?.focus();
  await draw();
}

addEventListener("redraw", draw);
addEventListener("popstate", draw);
addEventListener("signedout", () => session.operator && start());
addEventListener("click", (event) => {
  const link = event.target.closest("a[href]");
  if (!link || !session.operator || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  go(link.href);
});
addEventListener("keydown", (event) => {
  const search = main.querySelector("[role=search] input");
  if (event.key !== "/" || !search || event.target.closest("input, select, dialog")) return;
  event.preventDefault();
  search.focus();
});
start();

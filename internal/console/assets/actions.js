// What an operator can do. Each asks first, and says what will happen.
import { get, go, redraw, send, withQuery } from "./api.js";
import { fill, h, onSubmit } from "./dom.js";
import { button, count, field, input, notice, number, select, sentence, table } from "./parts.js";

export function toast(text, tone = "good") {
  const shown = h(`p.notice.${tone}`, text);
  document.querySelector(".toasts")?.append(shown);
  setTimeout(() => shown.remove(), 8000);
}

// ask opens a dialog. Its button works only once `consequences` has been shown, or has failed to load:
// an operator must be able to stop an agent even then.
async function ask({ title, about, consequences, fields, verb, tone = "danger", act, after = redraw }) {
  const [shown, problem] = [h("div", consequences && h("p.faint", "Looking for what will end…")), h("div")];
  const confirm = h(`button.button.${tone}`, { disabled: true }, verb);
  const cancel = button("Cancel", () => dialog.close());

  async function submit(values) {
    confirm.disabled = true;
    try {
      toast(await act(values));
      dialog.close();
      after();
    } catch (error) {
      fill(problem, notice(sentence(error.message)));
      confirm.disabled = false;
    }
  }
  const dialog = h("dialog", { "aria-labelledby": "question", onclose: () => dialog.remove() },
    h("form", { onsubmit: onSubmit(submit) },
      h("h2", { id: "question" }, title), h("p", about), shown, fields && h("div.fields", fields), problem, h("div.actions", cancel, confirm)));
  document.body.append(dialog);
  dialog.showModal();
  cancel.focus();
  fill(shown, await consequences?.catch((error) => notice(`What will end cannot be shown: ${error.message}.`, "warn")));
  confirm.disabled = false;
}

async function whatWillEnd(picks) {
  const { leases, count: all, partial } = await get("/revocations/preview", picks);
  return h("div.preview",
    h("strong", all || partial ? `${partial ? "At least " : ""}${count(all, "lease")} will end` : "It has no live lease now"),
    table({
      Lease: (l) => h("span.mono", l.fingerprint),
      Service: (l) => l.service,
      Identity: (l) => l.identity,
      Origin: (l) => (l.depth ? `delegated, depth ${l.depth}` : "granted"),
    }, leases),
    all > leases.length && h("small", `and ${number(all - leases.length)} more`));
}

const reasons = [
  ["manual_revocation", "Manual revocation"], ["credential_compromised", "Credential compromised"],
  ["policy_violation", "Policy violation"], ["rotation", "Rotation"],
];

// revoke takes what the API does: a fingerprint, an identity, a service, or a consumer and perhaps a subject.
export const revoke = (picks) => ask({
  title: picks.fingerprint ? `Revoke ${picks.fingerprint}?` : `Revoke every lease of ${Object.values(picks).join(" / ")}?`,
  about: "Revoking takes effect at once on every replica, takes delegated leases with it, and cannot be undone. New leases can still be had.",
  consequences: whatWillEnd(picks),
  fields: [field("Reason", select("reason", reasons)), field("Note for the audit log", input("detail"))],
  verb: "Revoke",
  act: async (why) => `${count((await send("POST", "/revocations", { ...picks, ...why })).affectedLeases.length, "lease")} revoked.`,
  after: () => (location.pathname === "/leases" ? redraw() : go("/leases")),
});

export const quarantine = (agent) => ask({
  title: `Quarantine ${agent}?`,
  about: "Its leases, and those delegated from them, end at once on every replica. It gets no new one until it is released.",
  consequences: whatWillEnd({ identity: agent }),
  fields: [field("Reason", input("reason"))],
  verb: "Quarantine",
  act: async ({ reason }) => `${agent} is quarantined. ${count((await send("POST", "/quarantines", { agent, reason })).affectedLeases.length, "lease")} ended.`,
  after: () => go("/quarantines"),
});

export const release = (agent) => ask({
  title: `Release ${agent}?`,
  about: "It can ask for new leases again. Those that it had stay revoked.",
  verb: "Release",
  tone: "primary",
  act: () => send("DELETE", withQuery("/quarantines", { agent })).then(() => `${agent} is released.`),
});

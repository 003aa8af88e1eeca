import { get } from "./api.js";
import { fill, h } from "./dom.js";
import { fleetWide, heading, live, notice, number, repeat, select, thisReplica } from "./parts.js";
import { plot, short } from "./plot.js";

const total = (seconds, of) => seconds.reduce((sum, second) => sum + of(second), 0);

const counted = (name, key, tone) => plot({
  name, tone, series: [key],
  summary(seconds) {
    const all = total(seconds, (second) => second[key]);
    return [number(all), `in all, ${short(all / seconds.length)} a second`];
  },
  reading: (second) => [number(second[key]), "in the second"],
});

const latency = () => plot({
  name: "Latency, upstream included", tone: "violet", series: ["meanMillis", "maxMillis"],
  summary(seconds) {
    const mean = total(seconds, (s) => s.meanMillis * s.requests) / Math.max(total(seconds, (s) => s.requests), 1);
    return [`${short(mean)} ms`, `mean, ${short(Math.max(...seconds.map((s) => s.maxMillis)))} ms slowest`];
  },
  reading: (second) => [`${short(second.meanMillis)} ms`, `mean, ${short(second.maxMillis)} ms slowest`],
});

function tiles(o) {
  const tile = (href, name, value, about, tone) =>
    h(`a.card.tile.${value && tone ? tone : "plain"}`, { href }, h("span", name), h("strong", number(value)), h("small", about));
  return [
    o.notReady && notice(`This replica is not ready: ${o.notReady}.`),
    h("div.tiles",
      tile("/leases", "Leases", o.leases, "live now"),
      tile("/agents", "Agents", o.agents, "in the registry"),
      tile("/approvals", "Approvals", o.approvals, "waiting for a decision", "warn"),
      tile("/quarantines", "Quarantines", o.quarantines, "in force", "bad"),
      tile("/replicas", "Replicas", o.replicas, "heard from lately")),
  ];
}

export async function overview() {
  const plots = [counted("Requests", "requests", "blue"), counted("Refusals", "refusals", "red"), counted("Mints", "mints", "green"), latency()];
  const [grid, source] = [h("div.plots", plots.map(({ node }) => node)), h("span.faint")];
  const period = select("period", [[60, "Last minute"], [300, "Last 5 minutes"]], 60);
  period.ariaLabel = "Period";

  async function update() {
    try {
      const { replica, seconds } = await get("/activity");
      for (const { draw } of plots) draw(seconds.slice(-period.value));
      fill(source, `${replica.host} · ${replica.id}`);
    } catch (error) {
      fill(source, `Paused: ${error.message}.`);
    }
  }
  period.addEventListener("change", update);
  const [census] = await Promise.all([live(() => get("/overview"), tiles), update()]);
  repeat(grid, 1, update);

  return [
    heading("Overview", null, "What agents hold, and what they are doing with it."),
    h("div.title", h("h2", "Holdings"), fleetWide()), census,
    h("div.title", h("h2", "Traffic"), thisReplica(), source, period), grid,
  ];
}

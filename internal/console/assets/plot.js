import { fill, h, svg } from "./dom.js";

const height = 100;

// ceiling rounds up to a number whose half is round too.
function ceiling(value) {
  const power = 10 ** Math.floor(Math.log10(Math.max(value, 2)));
  return [2, 4, 6, 8, 10].find((step) => step * power >= value) * power;
}

export const short = (value) => value.toLocaleString("en", { notation: "compact", maximumSignificantDigits: value < 10 ? 2 : 3 });

// plot draws one or two series of a list of seconds. The first is filled in.
// `summary` is the headline, and `reading` describes the second under the pointer.
export function plot({ name, tone, series, summary, reading }) {
  const [headline, axis, times] = [h("p.headline"), h("div.axis"), h("div.times")];
  const [shapes, cursor] = [svg("g"), svg("line.cursor", { y1: 0, y2: height })];
  const picture = svg("svg", { preserveAspectRatio: "none", role: "img", onpointermove: point, onpointerleave: point }, shapes, cursor);
  let seconds = [];
  let pointed = null;

  function point(event) {
    const box = picture.getBoundingClientRect();
    const share = Math.min(Math.max((event.clientX - box.left) / box.width, 0), 1);
    pointed = event.type === "pointerleave" ? null : share;
    caption();
  }

  function caption() {
    const at = Math.round(pointed * (seconds.length - 1));
    const [value, unit] = pointed === null ? summary(seconds) : reading(seconds[at]);
    const moment = pointed !== null && ` at ${new Date(seconds[at].time * 1000).toLocaleTimeString()}`;
    fill(headline, h("strong", value), " ", unit, moment);
    picture.setAttribute("aria-label", `${name}: ${headline.textContent}`);
    cursor.setAttribute("transform", `translate(${at})`);
    cursor.classList.toggle("shown", pointed !== null);
  }

  function draw(latest) {
    seconds = latest;
    const width = seconds.length - 1;
    const top = ceiling(Math.max(...seconds.flatMap((second) => series.map((key) => second[key]))));
    const line = (key) => seconds.map((second, x) => `${x},${(height * (1 - second[key] / top)).toFixed(1)}`).join(" ");
    picture.setAttribute("viewBox", `0 0 ${width} ${height}`);
    fill(shapes,
      [0, height / 2, height].map((y) => svg("line.rule", { x1: 0, x2: width, y1: y, y2: y })),
      svg("polygon", { points: `0,${height} ${line(series[0])} ${width},${height}` }),
      series.map((key, i) => svg(i ? "polyline.second" : "polyline", { points: line(key) })));
    fill(axis, [top, top / 2, 0].map((value) => h("span", short(value))));
    fill(times, [`${seconds.length / 60} min ago`, "now"].map((label) => h("span", label)));
    caption();
  }

  return { draw, node: h(`section.card.plot.${tone}`, h("h3", name), headline, h("div.canvas", axis, picture, times)) };
}

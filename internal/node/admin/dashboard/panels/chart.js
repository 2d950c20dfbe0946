// Requests a second over the last hour or day.

import { compact, count, rate, span as duration } from "../format.js";
import { card, choice, element, title, withProperties } from "../view.js";

const [width, height] = [600, 100];
const lengths = { hour: 3_600_000, day: 86_400_000 };
const series = ["refused", "admitted"];

const svg = (tag, className = "") => {
  const e = document.createElementNS("http://www.w3.org/2000/svg", tag);
  e.setAttribute("class", className);
  return e;
};
const paths = Object.fromEntries(["unknown", "attack", "grid", ...series.flatMap((s) => [`area ${s}`, `line ${s}`])].map((name) => [name, svg("path", name)]));
const plot = svg("svg");
plot.append(...Object.values(paths));
plot.setAttribute("viewBox", `0 0 ${width} ${height}`);
plot.setAttribute("preserveAspectRatio", "none");
plot.role = "img";
paths.grid.setAttribute("d", [0, height / 2, height].map((y) => `M0 ${y}H${width}`).join(""));

const spans = choice("span", "Span", { hour: "Hour", day: "Day" });
const [scale, times, legend] = ["scale", "times", "legend"].map((name) => element("div", name));
const node = card("history", "full", [title("Requests a second"), legend, spans.node], element("div", "chart", scale, plot, times));

const clock = (at) => new Date(at).toLocaleTimeString([], { hour: "2-digit", minute: "2-digit", hourCycle: "h23" });
const labels = (texts) => texts.map((text) => element("span", "", text));
const key = (tone, text) => element("span", `entry ${tone}`, text);

// join adds a point that is too short for a steady rate to the one before it.
function join(points, shortest) {
  const [before, last] = points.slice(-2);
  if (!last || last.seconds >= shortest) return points;
  const added = Object.fromEntries(["seconds", ...series].map((field) => [field, before[field] + last[field]]));
  return [...points.slice(0, -2), { ...before, ...added, under_attack: before.under_attack || last.under_attack }];
}

function draw(history, length) {
  const points = join(history.points, 2).map((p) => ({ ...p, from: Date.parse(p.start), to: Date.parse(p.start) + 1000 * p.seconds }));
  const perSecond = (p, name) => p[name] / Math.max(p.seconds, 1);
  const now = points.at(-1).to;
  const peak = Math.max(1, ...points.flatMap((p) => series.map((name) => perSecond(p, name))));
  const decade = 10 ** Math.floor(Math.log10(peak));
  const top = [1, 2, 3, 4, 6, 8, 10].find((step) => step * decade >= peak) * decade;
  const x = (at) => Math.max(0, width * (1 - (now - at) / length)).toFixed(2);
  const band = (from, to) => `M${x(from)} 0H${x(to)}V${height}H${x(from)}Z`;
  for (const name of series) {
    const y = (p) => (height * (1 - perSecond(p, name) / top)).toFixed(2);
    const line = `M${x(points[0].from)} ${y(points[0])}${points.map((p) => `L${x((p.from + p.to) / 2)} ${y(p)}`).join("")}H${width}`;
    paths[`line ${name}`].setAttribute("d", line);
    paths[`area ${name}`].setAttribute("d", `${line}V${height}H${x(points[0].from)}Z`);
  }
  paths.attack.setAttribute("d", points.filter((p) => p.under_attack).map((p) => band(p.from, p.to)).join(""));
  const young = now - points[0].from < length - 1000 * history.step_seconds;
  paths.unknown.setAttribute("d", young ? band(now - length, points[0].from) : "");
  scale.replaceChildren(...labels([top, top / 2, 0].map(compact)));
  times.replaceChildren(...labels([...[4, 3, 2, 1].map((quarters) => clock(now - (quarters * length) / 4)), "now"]));
  legend.replaceChildren(
    ...[
      key("admitted", `${rate(perSecond(points.at(-1), "admitted"))} admitted`),
      key("refused", `${rate(perSecond(points.at(-1), "refused"))} refused`),
      points.some((p) => p.under_attack) && key("attack", "attack state"),
      young && key("unknown", `before the start, at ${clock(points[0].from)}`),
      element("span", "", `means of ${duration(history.step_seconds)}`),
    ].filter(Boolean),
  );
  withProperties(plot, { ariaLabel: `Admitted and refused requests a second. The peak is ${count(peak)}.` });
}

export default {
  node,
  async update({ get }) {
    const span = spans.read();
    draw(await get("history", { span }), lengths[span]);
  },
};

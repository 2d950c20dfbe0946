// Every cause of a refusal: rules, protect, lists and manual bans.

import { count, rate } from "../format.js";
import { card, cell, detail, fill, number, row, table, tag, title } from "../view.js";

// Rates come from the change between two readings, which must be this far apart, and no further.
const [shortest, longest] = [500, 15_000];
const list = table("Cause", "A second", "Total");
const totals = title("Refusals", " ");
const node = card("refusals", "half", [totals], list);

let previous = { at: -Infinity, counts: new Map() };
let rates = new Map();

function causesOf(p) {
  const others = [["deny lists", p.deny_lists], ["manual bans", p.manual_bans]].filter(([, c]) => c.refused + c.would_refuse > 0);
  return [
    ...others.map(([name, c]) => ({ ...c, name, shadow: c.refused === 0 })),
    ...p.rules,
    ...(p.protect ? [{ ...p.protect, name: "protect" }] : []),
  ].map((c) => ({ ...c, policy: p.name, id: JSON.stringify([p.name, c.name]), total: c.shadow ? c.would_refuse : c.refused }));
}

function measure(causes) {
  const at = performance.now();
  if (at - previous.at < shortest) return;
  const measured = causes.filter((c) => at - previous.at < longest && previous.counts.get(c.id) <= c.total);
  rates = new Map(measured.map((c) => [c.id, (1000 * (c.total - previous.counts.get(c.id))) / (at - previous.at)]));
  previous = { at, counts: new Map(causes.map((c) => [c.id, c.total])) };
}

const causeRow = (c, several) =>
  row(
    cell(
      c.name,
      tag(c.shadow && "shadow: all were served"),
      tag(c.adapted_rate && `now ${c.adapted_rate}`, "refused"),
      tag(c.saturated && "saturated", "refused"),
      detail(several && c.policy, [c.algorithm, c.rate].filter(Boolean).join(" "), c.action !== "reject" && c.action, c.when && `when ${c.when}`),
    ),
    number(rates.has(c.id) ? rate(rates.get(c.id)) : "–"),
    number(count(c.total)),
  );

export default {
  node,
  update({ status, several }) {
    const causes = status.policies.flatMap(causesOf);
    measure(causes);
    totals.lastChild.textContent = `${count(status.refused)} refused and ${count(status.admitted)} admitted since the start`;
    fill(list, causes.map((c) => causeRow(c, several)), "No rules.");
  },
};
